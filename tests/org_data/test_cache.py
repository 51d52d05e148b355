import asyncio
import threading

import pytest

from greenroom.store import Database
from greenroom.teams.org.context import Check, ContextLoader
from greenroom.teams.org.context.cache import Cache
from greenroom.teams.org.data import MemoryOrgData, SqlOrgData, import_files

SCOPES = ["resources"]


def watched(data, clock=None):
    """A loader, and the thread of each time that it has computed."""
    threads = []

    def note(_):
        threads.append(threading.current_thread())
        return ()

    return ContextLoader(data, extra_checks=[Check("noted", (), note)], clock=clock), threads


def employ(data, organization, name):
    return import_files(data, organization, [("people.csv", f"name,title\n{name},Cook".encode())])


async def test_context_is_computed_off_the_loop_once_for_each_version_and_day(tmp_path, clock):
    async with Database(tmp_path / "store.db") as database:
        loader, threads = watched(SqlOrgData(database), clock)
        await employ(loader.data, "acme", "Ann")
        for _ in range(2):
            await asyncio.gather(*(loader.briefing("acme", SCOPES) for _ in range(3)))
            await loader.summary("acme")
            await loader.health_signals("acme")
        assert len(threads) == 3
        await clock.advance(86_400)
        await loader.briefing("acme", SCOPES)
    assert len(threads) == 4
    assert threading.current_thread() not in threads


async def test_what_is_kept_never_outlives_a_change_or_reaches_another_reader(tmp_path):
    async with Database(tmp_path / "store.db") as ours, Database(tmp_path / "store.db") as theirs:
        loader = ContextLoader(SqlOrgData(ours))
        for name in ("Ann", "Bob"):
            await employ(SqlOrgData(theirs), "acme", name)
            assert name in (await loader.briefing("acme", SCOPES)).text
        assert "Bob" not in (await loader.briefing("acme", ["roles"])).text
        assert "Bob" not in (await loader.briefing("globex", SCOPES)).text
        await theirs.erase_tenant("acme")
        assert "Bob" not in (await loader.briefing("acme", SCOPES)).text


async def test_a_source_with_no_version_is_read_every_time():
    loader, threads = watched(MemoryOrgData())
    for _ in range(2):
        await loader.summary("acme")
    assert len(threads) == 2


async def test_a_cache_is_bounded_and_keeps_no_failure():
    cache, made = Cache(2), []

    async def get(key):
        async def make():
            made.append(key)
            return 1 / key

        return await cache.get(key, make)

    for key in (1, 2, 1, 3, 1, 2):
        await get(key)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            await get(0)
    assert made == [1, 2, 3, 2, 0, 0]


async def test_a_caller_that_leaves_does_not_cancel_what_another_waits_for():
    cache, ready = Cache(1), asyncio.Event()
    leaver, stayer = (asyncio.create_task(cache.get("key", ready.wait)) for _ in range(2))
    await asyncio.sleep(0)
    leaver.cancel()
    ready.set()
    assert await stayer is True
