"""Bounds, fairness, stopping, and sends from elsewhere."""

import asyncio
from contextvars import ContextVar

import pytest

from greenroom import (
    AgentDied,
    Emit,
    MailboxFull,
    Perform,
    Refused,
    Schedule,
    Subscribe,
    Tell,
    TimedOut,
    WouldDeadlock,
)
from greenroom.testing import wait_until_idle
from tests.actors.support import Gate, Puppet, SlowJournal, begun, puppet, seen

request_id = ContextVar("request_id", default=None)


async def current_request():
    return request_id.get()


async def test_a_full_mailbox_refuses_clearly_yet_takes_results_and_timers(rt, clock):
    journal = SlowJournal()
    agent = await rt.spawn(puppet(mailbox_size=2), id="p")
    await agent.ask([Schedule(1, "timer"), Perform(clock.sleep, (2,), then=str)])
    agent._actor.journal = journal
    agent.tell(0)
    await wait_until_idle()
    agent.tell(1)
    agent.tell(2)
    with pytest.raises(MailboxFull, match=r"'p' already has 2 messages.*mailbox_size"):
        agent.tell(3)
    with pytest.raises(MailboxFull):
        await agent.ask(3)
    await clock.advance(2)
    agent._actor.journal = None
    journal.writes[0].set_result(None)
    assert await seen(agent) == [0, 1, 2, "timer", "None"]


async def test_a_flooded_agent_lets_its_neighbour_run(rt):
    flooded, neighbour = await rt.spawn(Puppet), await rt.spawn(Puppet)
    for n in range(1_000):
        flooded.tell(n)
    neighbour.tell("first")
    await neighbour.ask("second")
    assert len(flooded.state.seen) < 300


async def test_a_loop_of_asks_lets_other_tasks_run(rt):
    agent, other = await rt.spawn(Puppet), asyncio.ensure_future(asyncio.sleep(0))
    for _ in range(200):
        await agent.ask([])
    assert other.done()


async def test_an_idle_agent_owns_no_task(rt):
    before = asyncio.all_tasks()
    (await rt.spawn(Puppet)).tell(1)
    await wait_until_idle()
    assert asyncio.all_tasks() == before


async def test_a_stop_waits_for_queued_mail_and_refuses_later_mail(rt, signals):
    agent = await rt.spawn(Puppet, id="p")
    for n in range(200):
        agent.tell(n)
    await agent.stop()
    assert agent.state.seen == tuple(range(200))
    with pytest.raises(AgentDied, match="'p' stopped"):
        agent.tell("private")
    letter = (await signals.wait_for("dead_letter")).data
    assert (letter.agent_id, letter.message_type) == ("p", "str")
    assert "private" not in repr(letter)


async def test_an_immediate_stop_jumps_ten_thousand_messages(rt, signals):
    agent = await rt.spawn(Puppet)
    for n in range(10_000):
        agent.tell(n)
    assert (await agent.stop(now=True)).reason == "killed"
    assert await seen(agent) == []
    assert len(signals.matching("dead_letter")) == 10_000


async def test_a_refused_tell_becomes_a_dead_letter(rt, signals):
    (await rt.spawn(Puppet)).tell(Refused("not today"))
    assert (await signals.wait_for("dead_letter")).data.reason == "refused: not today"


async def test_a_time_out_reports_status_and_queue_length(rt, clock):
    agent = await rt.spawn(Puppet, journal=SlowJournal())
    agent.tell(1)
    agent.tell(2)
    asking = await begun(agent.ask(3, timeout=2))
    await clock.advance(2)
    with pytest.raises(TimedOut, match="within 2 s; it is running, with 2 messages waiting"):
        await asking
    await agent.stop(now=True)


async def test_an_answered_ask_leaves_no_timer(rt, clock):
    agent = await rt.spawn(Puppet)
    agent.tell(1)
    await agent.ask(2, timeout=2)
    assert clock.pending_timers == 0


@pytest.mark.parametrize(
    "wait",
    [
        lambda ref: ref.ask(1),
        lambda ref: ref.wait(),
        lambda ref: ref.stop(),
        lambda ref: asyncio.gather(ref.ask(1)),
        lambda ref: asyncio.to_thread(asyncio.run, ref.wait()),
    ],
)
async def test_an_agent_that_waits_on_itself_is_refused_at_once(rt, signals, wait):
    agent = await rt.spawn(Puppet)

    async def work():
        await wait(agent)

    await agent.ask([Perform(work)])
    [error] = (await signals.wait_for("agent.state_changed")).data.state.seen
    assert isinstance(error, WouldDeadlock)


async def test_a_blocking_call_on_the_loop_is_refused_with_advice(rt):
    with pytest.raises(WouldDeadlock, match="Await the async form"):
        (await rt.spawn(Puppet)).pykka.ask(1)


async def test_a_blocking_call_from_a_performed_function_works(rt, signals):
    agent, other = await rt.spawn(Puppet), await rt.spawn(Puppet)
    await agent.ask([Perform(other.pykka.ask, (1,), then=lambda outcome: outcome.state.seen)])
    assert (await signals.wait_for("agent.state_changed", 2)).data.state.seen == ((1,),)


async def test_a_cancelled_error_in_cmd_crashes_that_agent_only(rt):
    agent, neighbour = await rt.spawn(Puppet), await rt.spawn(Puppet)
    with pytest.raises(AgentDied, match="crashed: CancelledError"):
        await agent.ask(asyncio.CancelledError())
    assert (await neighbour.ask(1)).state.seen == (1,)


async def test_order_holds_for_each_sender_across_threads_and_loops(rt):
    agent = await rt.spawn(Puppet)

    async def send(sender):
        for n in range(100):
            if n % 10 == 9:
                assert (sender, n) in (await agent.ask((sender, n), timeout=5)).state.seen
            else:
                agent.tell((sender, n))

    await asyncio.gather(send(0), *(asyncio.to_thread(asyncio.run, send(n)) for n in (1, 2, 3)))
    for sender in range(4):
        assert [n for who, n in agent.state.seen if who == sender] == list(range(100))


async def test_every_ask_from_another_loop_ends_when_the_agent_is_killed(rt, signals):
    agent = await rt.spawn(Puppet)

    async def ask_until_dead():
        while True:
            await agent.ask([Emit("my.asked")])

    askers = [asyncio.to_thread(asyncio.run, ask_until_dead()) for _ in range(3)]
    asking = asyncio.gather(*askers, return_exceptions=True)
    await signals.wait_for("my.asked", 20)
    await agent.stop(now=True)
    assert [type(error) for error in await asking] == [AgentDied] * 3


async def test_context_variables_travel_with_each_message_and_not_with_the_agent(rt, clock):
    look = [Perform(current_request, then=str)]
    listener = puppet(subscriptions=[Subscribe("my.look", lambda _: look)])
    request_id.set("spawner")
    agent, relay = await rt.spawn(listener, id="p"), await rt.spawn(Puppet)
    routes = {"direct": look, "timer": [Schedule(1, look)], "signal": [Emit("my.look")]}
    for name, directives in routes.items():
        request_id.set(name)
        agent.tell(directives)
    request_id.set("relayed")
    relay.tell([Tell("p", look)])
    request_id.set("clock")
    await clock.advance(1)
    assert sorted(await seen(agent)) == ["direct", "relayed", "signal", "timer"]


async def test_a_step_cannot_change_the_askers_context(rt):
    def cmd(self, state, action):
        request_id.set("leaked")
        return state, []

    await (await rt.spawn(puppet(cmd=cmd))).ask(1)
    assert request_id.get() is None


async def test_a_stop_cancels_effects_and_abandons_one_that_will_not_end(rt, clock):
    polite, stubborn = Gate(), Gate()

    async def hold_on():
        try:
            await Gate().wait()
        finally:
            await stubborn.wait()

    agent = await rt.spawn(Puppet, shutdown_timeout=2)
    await agent.ask([Perform(polite.wait), Perform(hold_on)])
    await wait_until_idle()
    stopping = await begun(agent.stop())
    assert polite.cancelled
    assert not stopping.done()
    await clock.advance(2)
    assert stopping.done()
    stubborn.open()
