from contextlib import AsyncExitStack

import pytest

from tests.org.office import open_office


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def store(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / "greenroom.db"


@pytest.fixture
async def start(store, clock):
    """Each call is another process on the same database. `office.leave()` shuts one down."""
    async with AsyncExitStack() as offices:

        async def start(scripts=(), **options):
            stack = await offices.enter_async_context(AsyncExitStack())
            return await open_office(stack, scripts, **{"store": store, "clock": clock, **options})

        yield start
