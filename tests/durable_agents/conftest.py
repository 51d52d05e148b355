import asyncio
from contextlib import AsyncExitStack

import pytest

from greenroom import NotFound, Runtime
from tests.durable_agents.cast import Diary, Note

DATABASES = ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)]


class World:
    """Runtimes that share a store and a clock, as processes would."""

    def __init__(self, store, clock, stack):
        self.store, self.clock, self._stack = store, clock, stack
        self._databases = []

    async def start(self, *durable, **options):
        # The lease is long, so that no test depends on how far `until` turns the clock.
        options = {"store": self.store, "clock": self.clock, "lease": 1e6, **options}
        runtime = Runtime(durable=durable or [Diary], **options)
        self._databases += [] if self.store is None else [runtime.store.database]
        return await self._stack.enter_async_context(runtime)

    async def until(self, work):
        """Await `work`, and turn the clock meanwhile, so that runtimes look at the store."""
        task = asyncio.ensure_future(work)
        async with asyncio.timeout(30):
            while not (await asyncio.wait([task], timeout=0.02))[0]:
                if not self._is_in_a_transaction():  # Or a slow thread would make timers fire.
                    await self.clock.advance(0.25)
        return task.result()

    def _is_in_a_transaction(self):
        connected = [each for database in self._databases for each in database._connected.values()]
        return any(each.readers._running or each.writers._running for each in connected)

    async def eventually(self, look):
        async def poll():
            while not (found := await look()):
                await self.clock.sleep(0.25)
            return found

        return await self.until(poll())

    async def ask(self, rt, action, id="d", **options):
        action = Note(text=action) if isinstance(action, str) else action
        receipt = await rt.send("Diary", id, action, **options)
        return await self.until(rt.durable.result(receipt))

    async def notes(self, rt, count=0, id="d", **options):
        """The notes, once there are at least `count`."""

        async def look():
            try:
                state = await rt.durable.state("Diary", id, **options)
            except NotFound:
                return None
            return state if len(state.notes) >= count else None

        return list((await self.eventually(look)).notes)


def _store(request):
    if request.param == "sqlite":
        return str(request.getfixturevalue("tmp_path") / "store.db")
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture(params=["memory", *DATABASES])
def any_store(request):
    return _store(request)


@pytest.fixture(params=DATABASES)
def database(request):
    return _store(request)


@pytest.fixture
async def world(any_store, clock):
    async with AsyncExitStack() as stack:
        yield World(any_store, clock, stack)


@pytest.fixture
async def shared(database, clock):
    async with AsyncExitStack() as stack:
        yield World(database, clock, stack)
