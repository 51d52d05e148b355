from contextlib import AsyncExitStack

import pytest

from greenroom import Definition, Runtime
from greenroom.testing import ScriptedModel
from tests.runs.cast import CAST


@pytest.fixture
async def stage(clock):
    """Opens a runtime on a scripted model, and checks afterwards that nothing is left running."""
    async with AsyncExitStack() as stack:

        async def open_runtime(scripts, *more: Definition, **options):
            model = stack.enter_context(ScriptedModel(scripts))
            definitions = {each.name: each for each in (*CAST, *more)}.values()
            rt = Runtime(model=model, definitions=definitions, clock=clock, **options)
            await stack.enter_async_context(rt)
            return rt, model

        yield open_runtime
    assert clock.pending_timers == 0
