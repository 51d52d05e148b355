"""How tenants share the database's threads, and what a session's history costs."""

import asyncio
import threading

import pytest

from greenroom import Definition, Runtime
from greenroom.base.fairness import current_tenant
from greenroom.store.database.workers import Workers
from greenroom.store.runs import histories, sql
from greenroom.testing import ScriptedModel

CLERK = Definition(name="clerk")


def submit(workers, tenant, work):
    token = current_tenant.set(tenant)
    try:
        return workers.submit(work)
    finally:
        current_tenant.reset(token)


async def test_a_thread_takes_tenants_in_turn_and_finishes_their_work_before_it_stops():
    workers, gate, done = Workers(1), threading.Event(), []
    workers.submit(gate.wait)
    for name in ["a1", "a2", "a3", "b1", "b2"]:
        submit(workers, name[0], lambda name=name: done.append(name))
    gate.set()
    await workers.stop()
    assert done == ["a1", "b1", "a2", "b2", "a3"]


async def test_one_tenants_slow_reads_leave_a_thread_for_another():
    workers, gate = Workers(3), threading.Event()
    slow = [submit(workers, "noisy", gate.wait) for _ in range(5)]
    assert await submit(workers, "quiet", gate.is_set) is False
    gate.set()
    await asyncio.gather(*slow)
    await workers.stop()


async def test_a_commit_takes_tenants_in_turn_but_passes_no_write_without_one(tmp_path):
    async with Runtime(store=tmp_path / "store.db") as rt:
        applied, write = [], rt.store._backend.write
        await asyncio.gather(
            *(
                write(lambda _, name=name: applied.append(name), tenant=name[:-1] or None)
                for name in ["a1", "a2", "a3", "b1", "-", "a4", "a5", "b2"]
            )
        )
    assert applied == ["a1", "b1", "a2", "a3", "-", "a4", "b2", "a5"]


@pytest.fixture
def decoded(monkeypatch):
    turns, decode = [], sql.decode

    def counting(kind, text):
        turns.extend([text] if text.startswith("[") else [])
        return decode(kind, text)

    monkeypatch.setattr(sql, "decode", counting)
    return turns


def runtime(location):
    model = ScriptedModel(lambda request: " ".join(m.text for m in request.messages[:-1:2]) or "-")
    return Runtime(model=model, store=location)


async def say(rt, text):
    """Return the earlier prompts that the model was shown."""
    return (await rt.run(CLERK, text, session="s", tenant="acme")).output


async def test_a_run_decodes_only_the_turns_that_its_process_has_not_seen(location, decoded):
    async with runtime(location) as here, runtime(location) as elsewhere:
        for text in "abcd":
            await say(here, text)
        await say(elsewhere, "e")
        decoded.clear()
        assert await say(here, "f") == "a b c d e"
        assert len(decoded) == 2


async def test_a_history_that_another_process_erased_and_rebuilt_is_not_remembered(location):
    async with runtime(location) as here, runtime(location) as elsewhere:
        for text in ("secret", "b", "c"):
            await say(here, text)
        await elsewhere.erase_tenant("acme")
        for text in "ab":
            await say(elsewhere, text)
        assert await say(here, "c") == "a b"


def test_the_cache_drops_the_history_that_was_used_longest_ago():
    cache = histories.HistoryCache()
    half = histories.CachedHistory(characters=histories.MAX_CHARACTERS // 2, last_run_id="run")
    for name in "abac":
        cache.put(("acme", name), half)
    assert [cache.get(("acme", name)) is half for name in "abc"] == [True, False, True]
