import asyncio
import json
import math
import sys
import threading
from dataclasses import dataclass

import pytest

from greenroom import (
    Agent,
    AgentDied,
    CancelSchedule,
    Conflict,
    Directive,
    Emit,
    Error,
    ErrorPolicy,
    Exit,
    InvalidInput,
    LimitReached,
    Monitor,
    NotFound,
    Perform,
    Reply,
    Schedule,
    Stop,
    Tell,
    TimedOut,
    WouldDeadlock,
)
from greenroom.testing import wait_until_idle
from tests.actors.support import Gate, Puppet, Seen, puppet, seen


@dataclass(frozen=True)
class SendMail(Directive):
    to: str


class Strict(Agent[Seen, int]):
    def cmd(self, state, action):
        return state.plus(action), [Schedule(0, "not a number")]


async def test_emit_publishes_with_the_agents_id_tenant_and_channels(rt, signals, clock):
    agent = await rt.spawn(Puppet, id="p", tenant="acme", channels=["ops"])
    await agent.ask([Emit("order/paid", {"id": 7}), Emit("order.sent", channel="post")])
    sent = await signals.wait_for("order.sent")
    [paid] = signals.matching("order.paid")
    assert (paid.data, paid.source, paid.tenant) == ({"id": 7}, "p", "acme")
    assert (paid.channels, sent.channels, paid.timestamp) == (("ops",), ("post",), clock.now())


@pytest.mark.parametrize(
    "directive",
    [
        *map(Emit, ["directive.stop", "agent/stopped", "dead_letter", "run.finished", "a.*", ""]),
        Emit("fine", channel=""),
        *(Schedule(delay, 1) for delay in (-1, math.inf, math.nan, "soon")),
        Reply(error="no"),
    ],
)
async def test_a_malformed_directive_fails_and_the_agent_goes_on(rt, directive):
    agent = await rt.spawn(Puppet)
    await agent.ask([directive])
    assert [type(error) for error in await seen(agent)] == [InvalidInput]


async def test_reply_gives_the_ask_its_result_or_its_error(rt):
    agent = await rt.spawn(Puppet)
    assert (await agent.ask([Reply(5), Reply(6)])).result == 5
    with pytest.raises(NotFound, match="no such order"):
        await agent.ask([Reply(error=NotFound("no such order"))])


async def test_tell_reaches_only_an_agent_of_the_same_tenant(rt, signals):
    sender, ours = await rt.spawn(Puppet), await rt.spawn(Puppet, id="ours")
    theirs = await rt.spawn(Puppet, id="theirs", tenant="other")
    await sender.ask([Tell("ours", "hello"), Tell("theirs", "hello")])
    assert (await seen(ours), await seen(theirs)) == (["hello"], [])
    assert isinstance(sender.state.seen[0], NotFound)
    assert signals.matching("dead_letter")[0].data.agent_id == "theirs"


async def test_the_sender_hears_that_its_tell_was_of_the_wrong_type(rt):
    sender = await rt.spawn(Puppet)
    await rt.spawn(Strict, id="strict")
    await sender.ask([Tell("strict", "words")])
    assert "takes int" in str(await seen(sender))


async def test_schedule_delivers_at_its_time_unless_replaced_or_cancelled(rt, clock):
    agent = await rt.spawn(Puppet)
    await agent.ask([Schedule(2, "plain"), Schedule(1, "old", key="k"), Schedule(1, "x", key="x")])
    await agent.ask([Schedule(3, "new", key="k"), CancelSchedule("x"), CancelSchedule("absent")])
    await clock.advance(1.5)
    assert await seen(agent) == []
    await clock.advance(1.5)
    assert await seen(agent) == ["plain", "new"]


async def test_reusing_a_key_replaces_a_timer_that_is_already_in_the_mailbox(rt, clock):
    agent = await rt.spawn(Puppet)
    await agent.ask([Schedule(1, "old", key="k")])
    agent._actor.mailbox.hold()
    agent.tell([Schedule(1, "new", key="k")])
    await clock.advance(1)
    agent._actor.mailbox.release()
    await clock.advance(1)
    assert await seen(agent) == ["new"]


async def test_perform_runs_off_the_actor_and_its_result_is_an_action(rt):
    agent, gate = await rt.spawn(Puppet), Gate()
    await agent.ask([Perform(gate.wait, ("late",), then=str.upper), Perform(gate.wait)])
    await agent.ask("meanwhile")
    gate.open()
    assert await seen(agent) == ["meanwhile", "LATE"]


async def test_a_plain_function_is_performed_in_a_thread(rt, signals):
    await (await rt.spawn(Puppet)).ask([Perform(threading.get_ident)])
    [thread] = (await signals.wait_for("agent.state_changed")).data.state.seen
    assert thread != threading.get_ident()


async def cancelled_from_within():
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: next(iter(())), RuntimeError),
        (sys.exit, RuntimeError),
        (cancelled_from_within, RuntimeError),
    ],
)
async def test_however_a_performed_function_fails_the_agent_hears(rt, signals, function, kind):
    await (await rt.spawn(Puppet)).ask([Perform(function)])
    [error] = (await signals.wait_for("agent.state_changed")).data.state.seen
    assert type(error) is kind


async def test_perform_is_cancelled_at_its_time_out(rt, clock):
    agent, gate = await rt.spawn(Puppet), Gate()
    await agent.ask([Perform(gate.wait, timeout=3)])
    await clock.advance(3)
    assert gate.cancelled
    assert isinstance(agent.state.seen[0], TimedOut)


async def test_a_result_of_the_wrong_type_is_a_failed_directive(rt, signals, clock):
    await (await rt.spawn(Strict)).ask(1)
    await clock.advance(0)
    [error] = signals.matching("agent.error")
    assert "Schedule failed: InvalidInput: this agent takes int" in error.data.message


async def test_a_monitor_receives_the_exit_and_at_once_if_there_is_no_such_agent(rt):
    watcher, watched = await rt.spawn(Puppet, id="me"), await rt.spawn(Puppet, id="w")
    await rt.spawn(Puppet, id="theirs", tenant="other")
    await watcher.ask([Monitor("w"), Monitor("theirs", then=lambda exit: exit.reason)])
    await watched.ask([Stop("done")])
    assert await seen(watcher) == ["not_found", Exit("w", "stopped", "done")]
    await watcher.ask([Monitor("me")])
    assert isinstance((await seen(watcher))[-1], WouldDeadlock)


async def test_stop_comes_after_the_steps_other_directives_and_before_the_reply(rt, signals):
    agent = await rt.spawn(Puppet, id="p")
    outcome = await agent.ask([Stop("done"), Emit("my.last"), Reply("bye")])
    assert (outcome.result, agent.is_alive()) == ("bye", False)
    assert (await signals.wait_for("agent.stopped")).data == Exit("p", "stopped", "done")
    assert signals.types[-4:] == ["my.last", "directive.reply", "directive.stop", "agent.stopped"]
    with pytest.raises(AgentDied, match="'p' stopped: done"):
        await agent.ask(1)


@pytest.mark.parametrize(
    ("policy", "survives"),
    [(ErrorPolicy.report(), 5), (ErrorPolicy.stop(), 0), (ErrorPolicy.stop_after(3), 2)],
)
async def test_the_error_policy_says_how_many_errors_stop_an_agent(rt, signals, policy, survives):
    agent = await rt.spawn(puppet(error_policy=policy))
    alive = []
    while agent.is_alive() and len(alive) < 5:
        await agent.ask([Error("bad row")])
        alive.append(agent.is_alive())
    await wait_until_idle()
    assert alive.count(True) == survives
    assert [s.data.message for s in signals.matching("agent.error")] == ["bad row"] * len(alive)


async def test_a_failed_directive_neither_rolls_back_nor_skips_the_rest(rt, signals):
    class Failing(Agent[Seen, int]):
        error_policy = ErrorPolicy.stop()

        def cmd(self, state, action):
            return state.plus(action), [SendMail("nobody"), Emit("my.next")]

    agent = await rt.spawn(Failing)
    await agent.ask(1)
    assert "'directive.send_mail' has no executor" in (await agent.wait()).detail
    assert agent.state.seen == (1,)
    assert signals.matching("my.next")


async def test_a_failure_in_an_agents_last_step_is_still_reported(rt, signals):
    await (await rt.spawn(Puppet)).ask([SendMail("nobody"), Stop()])
    assert "SendMail failed" in (await signals.wait_for("agent.error")).data.message


async def test_outstanding_directives_are_capped(rt, clock):
    agent = await rt.spawn(puppet(max_outstanding=2))
    await agent.ask([Schedule(1, n) for n in range(3)])
    await clock.advance(1)
    error, *delivered = await seen(agent)
    assert (type(error), delivered) == (LimitReached, [0, 1])


async def send(mail, agent):
    return f"{agent.scope.tenant} wrote to {mail.to}"


@pytest.mark.parametrize("executor", [send, lambda mail, agent: send(mail, agent)])
async def test_a_user_adds_a_kind_with_its_one_executor(rt, executor):
    rt.add_executor(SendMail, executor)
    agent = await rt.spawn(Puppet, tenant="acme")
    await agent.ask([SendMail("sales")])
    assert await seen(agent) == ["acme wrote to sales"]
    with pytest.raises(Conflict, match="already has an executor"):
        rt.add_executor(SendMail, executor)
    with pytest.raises(InvalidInput, match="subclass of Directive"):
        rt.add_executor(dict, executor)


async def test_a_class_does_not_reach_an_executor_by_sharing_a_name(rt):
    agent = await rt.spawn(Puppet)
    await agent.ask([type("Stop", (Directive,), {"reason": ""})()])
    assert "for another class" in str(await seen(agent))
    assert agent.is_alive()


async def test_observers_of_a_directive_get_its_content_only_on_request(rt, signals):
    await (await rt.spawn(Puppet, id="p")).ask([Reply("private")])
    signal = await signals.wait_for("directive.reply")
    assert signal.to_cloudevent()["data"] == {"kind": "reply", "agent_id": "p"}
    assert "private" not in repr(signal) + json.dumps(signal.to_cloudevent())
    assert signal.data.reveal() == Reply("private")


async def test_plain_functions_that_wait_for_each_other_are_all_performed(rt, signals):
    everyone = threading.Barrier(64)  # More than any default pool has threads.
    ref = await rt.spawn(Puppet)
    await ref.ask([Perform(everyone.wait) for _ in range(64)])
    await signals.wait_for("agent.state_changed")
    assert isinstance(ref.state.seen[0], int)


async def test_a_failure_from_before_a_reset_is_reported_but_not_to_the_fresh_agent(
    rt, clock, signals
):
    ref = await rt.spawn(Puppet, reset_on_restart=True)
    ref.tell([Tell("nobody", 1)])
    ref.tell(RuntimeError("boom"))
    await clock.advance(1)
    assert await seen(ref) == []
    assert "Tell failed" in (await signals.wait_for("agent.error")).data.message
