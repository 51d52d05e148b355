"""Runtimes that share a database, one after another or at once."""

import asyncio
import shutil
import sqlite3
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from greenroom import (
    AgentDied,
    Definition,
    Directive,
    NotFound,
    Perform,
    Receipt,
    RunAgent,
    Schedule,
    State,
    StoreError,
    tool,
)
from greenroom.durable.recovery import AgentRecovery
from greenroom.store.agents.sql import SqlAgentRows
from greenroom.store.database import commits
from greenroom.testing import ScriptedModel, SignalRecorder, VirtualClock, call
from tests.durable_agents.cast import Close, Diary, Note, Question, Remind, diary, scripted
from tests.durable_agents.conftest import World


@dataclass(frozen=True)
class Ring(Directive):
    pass


class Advice(State):
    drink: str


async def charge(card):
    await asyncio.Event().wait()


async def test_two_processes_send_to_one_owner(shared):
    one = await shared.start()
    await shared.ask(one, "first")
    two = await shared.start()  # Only now, or its first poll could claim the agent.
    sent = [(rt, f"{name}{n}") for n in range(5) for name, rt in (("a", one), ("b", two))]
    await asyncio.gather(*(rt.send(Diary, "d", Note(text=text)) for rt, text in sent))
    assert await shared.ask(two, "last") == 12
    notes = await shared.notes(two)
    assert [note for note in notes if note[0] == "b"] == ["b0", "b1", "b2", "b3", "b4"]
    assert (one.lookup("d") is not None, two.lookup("d")) == (True, None)


async def test_shutdown_hands_an_agent_and_its_timer_on_at_once(shared):
    one = await shared.start()
    await shared.ask(one, Remind(text="ring", delay=1000))
    two = await shared.start()
    await one.close()
    await shared.clock.advance(1000)
    assert await shared.notes(two, 1) == ["ring"]


async def test_a_paused_owner_cannot_write_once_another_has_taken_over(shared):
    paused = VirtualClock()
    one = await shared.start(clock=paused, lease=10)
    await one.durable.result(await one.send(Diary, "d", Note(text="a")))
    stale = one.lookup("d")
    await shared.clock.advance(60)
    two = await shared.start()
    assert await shared.ask(two, "b") == 2
    with pytest.raises(StoreError, match="passed to another process"):
        await stale.ask(Note(text="stale"))
    assert not stale.is_alive()
    assert await shared.notes(two) == ["a", "b"]


async def test_effects_that_were_cut_off_are_reported_once_and_not_repeated(shared):
    agent, rung = scripted({"go": [Ring(), Perform(charge, ("4242",))]}), []
    for text in ("go", "second", "third"):
        rt = await shared.start(agent, shutdown_grace=0)
        rt.add_executor(Ring, lambda ring, _: rung.append(ring))
        await shared.ask(rt, text)
        notes = await shared.notes(rt)
        await rt.close()
    cut_off = (
        "OutcomeUnknown: a Perform of charge was cut off, and may or may not have taken effect"
    )
    assert (notes, len(rung)) == ([cut_off, "second", "third"], 1)


async def test_shutdown_lets_an_effect_finish_and_leaves_the_rest_to_the_next_owner(shared):
    release = asyncio.Event()

    async def pay():
        await release.wait()
        return Note(text="paid")

    agent = scripted({"go": [Perform(pay)], "paid": [Schedule(0, Note(text="thanked"))]})
    one = await shared.start(agent, shutdown_grace=500)  # The grace also runs in real time.
    await shared.ask(one, Remind(text="ring", delay=1000))
    await shared.ask(one, "go")
    closing = asyncio.create_task(one.close())
    two = await shared.start(agent, resume=False)
    await two.send(agent, "d", Note(text="late"))
    await two.close()
    await shared.clock.advance(1)
    assert not closing.done()
    release.set()
    await closing
    assert await shared.notes(await shared.start(agent, resume=False)) == []
    await shared.clock.advance(1000)
    assert sorted(await shared.notes(await shared.start(agent), 3)) == ["late", "ring", "thanked"]


async def test_shutdown_waits_no_longer_than_the_grace(shared):
    agent = scripted({"go": [Perform(charge, ("4242",))]})
    rt = await shared.start(agent, shutdown_grace=1000)
    await shared.ask(rt, "go")
    closing = asyncio.create_task(rt.close())
    rt = await shared.start(agent)
    await shared.clock.advance(1000)
    await closing
    assert "OutcomeUnknown" in (await shared.notes(rt, 1))[0]


async def test_an_interrupted_run_is_joined_again_with_its_output_type(shared):
    began, release = asyncio.Event(), asyncio.Event()

    @tool(idempotent=True)
    async def think() -> str:
        began.set()
        await release.wait()
        return "done"

    def took(self, result):
        return Note(text=result.unwrap().drink)

    def cmd(self, state, action):
        if isinstance(action, Close):
            return state, [RunAgent("adviser", "Which?", then=self.took, output_type=Advice)]
        return Diary.cmd(self, state, action)

    agent = diary(cmd=cmd, took=took)
    model = ScriptedModel({"adviser": [call("think"), '{"drink": "tea"}']})
    options = {"model": model, "tools": [think], "definitions": [Definition(name="adviser")]}
    one = await shared.start(agent, **options)
    await shared.ask(one, Close())
    await began.wait()
    await one.close()
    release.set()
    two = await shared.start(agent, **options)
    assert await shared.notes(two, 1) == ["tea"]
    assert (len(await two.list_runs()), len(model.requests)) == (1, 2)


async def test_older_state_is_migrated_and_newer_state_is_refused_untouched(shared):
    def migrate(self, stored, from_version):
        return {"notes": [f"v{from_version} {note}" for note in stored["notes"]]}

    async with AsyncExitStack() as stack:
        old = await World(shared.store, shared.clock, stack).start()
        await shared.ask(old, "a")
    new = await shared.start(diary(state_version=2, migrate=migrate))
    assert await shared.notes(new) == ["v1 a"]
    await shared.ask(new, Remind(text="ring", delay=1000))
    await new.close()

    old = await shared.start()
    await shared.clock.advance(1000)
    for attempt in (old.send(Diary, "d", Close()), old.durable.state(Diary, "d")):
        with pytest.raises(StoreError, match="saved by newer code"):
            await attempt
    new = await shared.start(diary(state_version=2, migrate=migrate))
    assert await shared.notes(new, 2) == ["v1 a", "ring"]
    assert old.lookup("d") is None


async def test_a_missing_migration_is_a_visible_failure(shared):
    old = await shared.start()
    await shared.ask(old, "a")
    await old.close()
    with pytest.raises(AgentDied, match=r"needs a migrate\(\)"):
        await shared.ask(await shared.start(diary(state_version=2)), "b")


async def test_a_process_without_the_class_can_erase_its_tenant(shared):
    owner, other = await shared.start(), await shared.start(diary(name="Other"))
    await shared.ask(owner, "a", tenant="acme")
    agent = owner.lookup("d", tenant="acme")
    await other.erase_tenant("acme")
    await shared.until(agent.wait())
    assert await owner.durable.list(tenant="acme") == []


async def test_a_step_that_the_store_refuses_has_no_effect_until_it_is_stored(tmp_path, clock):
    path, rung = tmp_path / "store.db", []

    def execute(statement):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(statement)

    async with AsyncExitStack() as stack:
        world = World(path, clock, stack)
        rt = await world.start(scripted({"go": [Ring()]}))
        rt.add_executor(Ring, lambda ring, _: rung.append(ring))
        signals = SignalRecorder(rt.bus, "agent.crashed")
        await world.ask(rt, "a")
        execute(
            "CREATE TRIGGER no_room BEFORE UPDATE OF state ON greenroom_agents "
            "BEGIN SELECT RAISE(ABORT, 'no room'); END"
        )
        await rt.send("Diary", "d", Note(text="go"))
        assert "no room" in (await signals.wait_for("agent.crashed")).data.detail
        assert rung == []
        execute("DROP TRIGGER no_room")
        receipt = await rt.send("Diary", "d", Note(text="b"))
        assert await world.notes(rt, 2) == ["a", "b"]
        assert (await rt.durable.result(receipt), len(rung)) == (2, 1)


async def test_the_first_versions_store_still_opens(tmp_path):
    """It holds a note, a timer, a cut-off Perform, a waiting run and an unhandled message."""
    path = shutil.copy(Path(__file__).with_name("version_1.sqlite"), tmp_path)
    model = ScriptedModel({"adviser": ["green"]})
    adviser = Definition(name="adviser", tools=["ask_user_question"])
    async with AsyncExitStack() as stack:
        world = World(path, VirtualClock(1_800_000_000 + 86_400), stack)
        rt = await world.start(model=model, definitions=[adviser])
        assert await rt.durable.result(Receipt("d", "first")) == 1
        [pause] = await rt.list_pauses()
        await (await rt.get_run(pause.run_id)).answer(pause.id, "any")
        notes = sorted(note.partition(": a Perform")[0] for note in await world.notes(rt, 5))
    assert notes == ["OutcomeUnknown", "a", "ring", "tea: green", "unhandled"]


async def test_one_tenants_flood_of_messages_does_not_hold_up_anothers(shared, monkeypatch):
    monkeypatch.setattr(commits, "COST_PER_TRANSACTION", 20)
    rt, stored = await shared.start(), []

    async def send(tenant):
        await rt.send(Diary, "d", Note(text="a"), tenant=tenant)
        stored.append(tenant)

    await asyncio.gather(*map(send, [*["noisy"] * 30, "quiet"]))
    assert stored.index("quiet") == 1


async def test_an_owner_reads_back_neither_its_own_mail_nor_the_results(shared, monkeypatch):
    rt, reads, read = await shared.start(), [], commits.SqlBackend.read
    monkeypatch.setattr(commits.SqlBackend, "read", lambda *args: reads.append(1) or read(*args))
    for count in range(1, 21):
        assert await rt.durable.result(await rt.send(Diary, "d", Note(text="a"))) == count
    assert len(reads) < 20  # The runtime's first polls read too, and may make the owner look once.


async def test_those_who_wait_for_results_from_another_process_share_one_poll(shared, monkeypatch):
    owner, watcher = await shared.start(), await shared.start()
    receipts = [await owner.send(Diary, "d", Question(delay=1e5)) for _ in range(10)]
    await shared.ask(owner, "asked")
    calls, backend = [], watcher.durable._backend

    def counting(name, method):
        def call(rows, *args):
            if rows._heartbeat.owner == backend.owner:
                calls.append(len(args[0]) if name == "progress" else name)
            return method(rows, *args)

        return call

    for name in ("message", "progress"):
        monkeypatch.setattr(SqlAgentRows, name, counting(name, getattr(SqlAgentRows, name)))
    results = asyncio.gather(*map(watcher.durable.result, receipts))
    # Once each has looked for itself, there are only polls, each for all ten.
    await shared.eventually(lambda: asyncio.sleep(0, calls[-5:] == [10] * 5))
    assert not results.done()
    await owner.durable.delete("d")
    with pytest.raises(NotFound):
        await shared.until(results)


async def test_a_poll_during_a_deletion_takes_it_for_no_crash(shared, monkeypatch):
    rt = await shared.start()
    await shared.ask(rt, "first")
    activator = rt.durable._service.activator
    [server], delete = activator.awake.values(), activator.ledger.delete

    async def delete_and_poll(address):
        run_ids = await delete(address)
        await AgentRecovery(activator, None).poll()
        return run_ids

    monkeypatch.setattr(activator.ledger, "delete", delete_and_poll)
    await rt.durable.delete("d")
    assert (await server.ended).reason == "killed"
