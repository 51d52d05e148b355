import time
from contextlib import AsyncExitStack

import pytest

from greenroom import Runtime
from greenroom.testing import ScriptedModel, VirtualClock
from tests.store.conftest import location  # noqa: F401


@pytest.fixture
async def process(location):  # noqa: F811
    """Opens another runtime on the same store, as another process would.

    A frozen one's clock stopped an hour ago, so to the others it has been dead since then.
    """
    async with AsyncExitStack() as stack:

        async def start(scripts=(), *, frozen=False, **options):
            if frozen:
                options["clock"] = VirtualClock(time.time() - 3600)
                options.setdefault("shutdown_grace", 0)
            runtime = Runtime(model=(model := ScriptedModel(scripts)), store=location, **options)
            await stack.enter_async_context(runtime)
            runtime.store.poll_interval = 0.01
            runtime.scripted = model
            return runtime

        yield start
