from contextlib import AsyncExitStack

import pytest

from tests.org.helpers import open_orchestrator


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def store(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / "greenroom.db"


@pytest.fixture
async def start(store, clock):
    """Each call is another process on the same database. `org.leave()` shuts one down."""
    async with AsyncExitStack() as stacks:

        async def start(scripts=(), **options):
            stack = await stacks.enter_async_context(AsyncExitStack())
            return await open_orchestrator(
                stack, scripts, **{"store": store, "clock": clock, **options}
            )

        yield start
