from contextlib import AsyncExitStack

import pytest

from tests.web.rig import running


@pytest.fixture
async def serve(tmp_path):
    async with AsyncExitStack() as stack:

        async def start(script=lambda _: "Noted.", **options):
            return await stack.enter_async_context(running(tmp_path, script, **options))

        yield start
