"""No side effect starts before its cause is recorded."""

import asyncio
from types import SimpleNamespace

import pytest

from greenroom import AgentDied, Emit, Exit, Reply, Schedule, StoreError
from greenroom.testing import wait_until_idle
from tests.actors.support import Gate, Puppet, SlowJournal, begun, puppet, seen


class Announcer(Puppet):
    def cmd(self, state, action):
        return state.plus(action), [Emit("my.first"), Emit("my.second"), Reply(action)]


async def test_a_slow_journal_holds_up_the_state_the_directives_the_reply_and_the_mail(rt, signals):
    journal = SlowJournal()
    agent = await rt.spawn(Announcer, journal=journal)
    first, second = await begun(agent.ask(1)), await begun(agent.ask(2))
    assert [(step.action, step.state.seen) for step in journal.steps] == [(1, (1,))]
    assert (agent.state.seen, signals.types, first.done()) == ((), ["agent.started"], False)

    journal.writes[0].set_result(None)
    assert (await first).result == 1
    assert await seen(agent) == [1]
    published = [each for each in signals.types if not each.startswith("directive")]
    assert published == ["agent.started", "agent.state_changed", "my.first", "my.second"]
    journal.writes[1].set_result(None)
    assert (await second).state.seen == (1, 2)


def fail_at_once():
    raise OSError("disk full")


async def fail_later():
    fail_at_once()


async def be_cancelled():
    raise asyncio.CancelledError


@pytest.mark.parametrize("fail", [fail_at_once, fail_later, be_cancelled])
async def test_a_step_that_is_not_recorded_has_no_effect(rt, signals, clock, fail):
    journal = SimpleNamespace(append=lambda step: fail() if step.action == "lost" else None)
    agent = await rt.spawn(Announcer, journal=journal)
    with pytest.raises(StoreError, match="could not record a step"):
        await agent.ask("lost")
    agent.tell("kept")
    assert await seen(agent) == []
    assert signals.types == ["agent.started", "agent.crashed"]
    await clock.advance(1)
    assert await seen(agent) == ["kept"]


async def test_a_first_step_that_is_not_recorded_is_taken_again(rt, clock):
    journal = SlowJournal()
    starter = puppet(on_start=lambda _, state: (state.plus("started"), []))
    agent = await rt.spawn(starter, journal=journal)
    journal.writes[0].set_exception(OSError("disk full"))
    await clock.advance(1)
    agent.tell("next")
    assert await seen(agent) == []
    journal.writes[1].set_result(None)
    await wait_until_idle()
    journal.writes[2].set_result(None)
    assert await seen(agent) == ["started", "next"]


async def test_a_step_names_the_directive_that_it_settles(rt, clock):
    steps = []
    agent = await rt.spawn(Puppet, journal=SimpleNamespace(append=steps.append))
    await agent.ask([Schedule(1, "tick")])
    await clock.advance(1)
    assert [step.settles for step in steps] == [None, Schedule(1, "tick")]


async def test_a_stop_waits_for_the_step_being_recorded(rt):
    journal = SlowJournal()
    agent = await rt.spawn(Announcer, journal=journal)
    asking, stopping = await begun(agent.ask(1)), await begun(agent.stop())
    assert not stopping.done()
    journal.writes[0].set_result(None)
    assert ((await asking).result, (await stopping).reason) == (1, "stopped")


async def test_a_kill_drops_the_step_but_leaves_a_shared_write_alone(rt, signals):
    journal = SlowJournal()
    agent = await rt.spawn(Announcer, journal=journal)
    asking = await begun(agent.ask(1))
    await agent.stop(now=True)
    with pytest.raises(AgentDied, match="was killed"):
        await asking
    journal.writes[0].set_result(None)
    assert await seen(agent) == []
    assert not signals.matching("my.*")


async def test_a_kill_cancels_a_write_of_its_own(rt):
    gate = Gate()
    agent = await rt.spawn(Puppet, journal=SimpleNamespace(append=gate.wait))
    agent.tell(1)
    await wait_until_idle()
    await agent.stop(now=True)
    assert gate.cancelled


async def test_an_asker_hears_of_an_agent_that_its_own_journal_stops(rt):
    def stop(step):
        rt._system.agents[agent.tenant, agent.id].terminate(Exit(agent.id, "killed"))

    agent = await rt.spawn(Announcer, journal=SimpleNamespace(append=stop))
    with pytest.raises(AgentDied, match="killed"):
        await agent.ask(1)
