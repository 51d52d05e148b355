"""Actions, hooks, requests and state broadcasts."""

import asyncio
import gc
import weakref
from typing import Generic, TypeVar

import pytest

from greenroom import (
    Action,
    Agent,
    AgentDied,
    Emit,
    InvalidInput,
    LimitReached,
    Perform,
    Refused,
    Reply,
    Request,
    Schedule,
    Spawn,
    State,
    Stop,
    Subscribe,
    TimedOut,
)
from greenroom.testing import SignalRecorder, wait_until_idle
from tests.actors.support import Gate, Puppet, Seen, begun, crash, puppet, seen

T = TypeVar("T")


class Tally(State):
    count: int = 0


class Counter(Agent[Tally, int]):
    def cmd(self, state, action):
        if action < 0:
            raise Refused("only upwards")
        return state.evolve(count=state.count + action), [Emit("tally.bumped", {"by": action})]


class Question(Request):
    pass


class Desk(Puppet):
    max_outstanding = 2


def test_an_agent_is_tested_without_a_runtime():
    assert Counter().cmd(Tally(), 2) == (Tally(count=2), [Emit("tally.bumped", {"by": 2})])


async def test_an_ask_follows_earlier_tells_and_returns_the_outcome(rt):
    counter = await rt.spawn(Counter, state={"count": 10})
    counter.tell(1)
    outcome = await counter.ask(2)
    assert outcome.state == counter.state == Tally(count=13)
    assert (outcome.result, outcome.directives) == (None, [Emit("tally.bumped", {"by": 2})])


async def test_invalid_input_is_a_refusal_and_not_a_crash(rt, signals):
    counter = await rt.spawn(Counter)
    with pytest.raises(InvalidInput, match="takes int, and was sent str"):
        counter.tell("many")
    with pytest.raises(InvalidInput, match="takes int"):
        await counter.ask("many")
    with pytest.raises(Refused, match="only upwards"):
        await counter.ask(-1)
    with pytest.raises(InvalidInput, match="timeout"):
        await counter.ask(1, timeout=-1)
    assert (await counter.ask(1)).state.count == 1
    await wait_until_idle()
    assert not signals.matching("agent.crashed")


async def test_declared_types_are_found_through_a_generic_base(rt):
    class Base(Agent[Tally, T], Generic[T]):
        def cmd(self, state, action):
            return state, [Reply(action)]

    class Derived(Base[Tally]):
        pass

    agent = await rt.spawn(Derived)
    assert (await agent.ask({"count": 3})).result == Tally(count=3)


def test_a_state_type_must_derive_from_state():
    with pytest.raises(InvalidInput, match="must derive from State"):

        class Wrong(Agent[dict, int]):
            pass


@pytest.mark.parametrize("result", [None, Seen(), (Tally(), []), (Seen(), ["stop"])])
async def test_a_malformed_result_is_a_crash_that_says_what_was_wanted(rt, result):
    agent = await rt.spawn(puppet(cmd=lambda *_: result))
    with pytest.raises(AgentDied, match=r"must return \(Seen, \[directives\]\)|not a Directive"):
        await agent.ask(1)


async def test_hooks_wrap_cmd_and_may_change_its_state_and_directives(rt):
    class Hooked(Puppet):
        def on_start(self, state):
            return state.plus("start"), []

        def on_before_cmd(self, state, action):
            return state.plus("before"), [Emit("my.before")]

        def on_after_cmd(self, state, action, directives):
            return state.plus("after"), [*directives, Emit("my.after", channel="audit")]

    audit = SignalRecorder(rt.bus, channel="audit")
    agent = await rt.spawn(Hooked)
    outcome = await agent.ask([Emit("my.during")])
    assert await seen(agent) == ["start", "before", "after"]
    assert [each.type for each in outcome.directives] == ["my.before", "my.during", "my.after"]
    assert audit.types == ["my.after"]


async def test_a_changed_state_is_broadcast_on_each_of_the_agents_channels(rt, clock):
    heard = {name: SignalRecorder(rt.bus, "agent/state_changed", channel=name) for name in "abc"}
    agent = await rt.spawn(puppet(channels="a"), id="p", channels=["a", "b"])
    await agent.ask(1)
    await wait_until_idle()
    assert [len(recorder.signals) for recorder in heard.values()] == [1, 1, 0]
    changed = heard["a"].signals[0].data
    assert (changed.agent_id, changed.state.seen, changed.timestamp) == ("p", (1,), clock.now())


async def test_an_equal_state_is_not_broadcast(rt, signals):
    await (await rt.spawn(Counter)).ask(0)
    await wait_until_idle()
    assert signals.types == ["agent.started", "directive.emit", "tally.bumped"]


async def test_a_state_that_cannot_be_compared_counts_as_changed(rt, signals):
    class Array:
        def __eq__(self, other):
            raise ValueError("the truth of an array is ambiguous")

    agent = await rt.spawn(puppet(cmd=lambda *_: (Seen(seen=(Array(),)), [])))
    await agent.ask(1)
    await agent.ask(2)
    await signals.wait_for("agent.state_changed", 2)


async def test_the_server_stamps_the_time_on_an_action(rt, clock):
    agent = await rt.spawn(Puppet)
    await clock.advance(7)
    assert (await agent.ask(Action(at=1))).state.seen[0].at == clock.now()


async def test_a_request_is_answered_by_a_later_step_even_after_a_restart(rt, clock):
    desk = await rt.spawn(Desk)
    asking = await begun(desk.ask(Question()))
    await crash(desk)
    await clock.advance(1)
    assert not asking.done()
    desk.tell([Reply("yes", to=desk.state.seen[0].reply_to), Stop()])
    assert (await asking).result == "yes"
    assert clock.pending_timers == 0


async def test_a_request_may_be_answered_in_its_own_step(rt, clock):
    agent = await rt.spawn(puppet(cmd=lambda _, state, ask: (state, [Reply(1, to=ask.reply_to)])))
    assert (await agent.ask(Question())).result == 1
    assert clock.pending_timers == 0


async def test_a_request_ends_at_its_time_out_or_when_the_agent_stops(rt, clock):
    desk = await rt.spawn(Desk)
    first = await begun(desk.ask(Question()))
    await clock.advance(60)
    with pytest.raises(TimedOut, match="no Reply within 60"):
        await first
    second = await begun(desk.ask(Question()))
    await desk.stop()
    with pytest.raises(AgentDied, match="stopped"):
        await second


async def test_open_requests_are_capped_and_an_asker_that_leaves_frees_its_place(rt):
    desk = await rt.spawn(Desk)
    askers = [await begun(desk.ask(Question())) for _ in range(2)]
    with pytest.raises(LimitReached, match="2 requests"):
        await desk.ask(Question())
    askers[0].cancel()
    askers[0] = await begun(desk.ask(Question()))
    assert len(desk.state.seen) == 3
    await desk.stop()
    await asyncio.gather(*askers, return_exceptions=True)


async def test_two_agents_of_one_class_share_no_state(rt):
    shared = Counter()
    first, second = await rt.spawn(shared), await rt.spawn(shared)
    outcomes = await asyncio.gather(first.ask(1), second.ask(20), first.ask(2))
    assert [outcome.state.count for outcome in outcomes] == [1, 20, 3]


async def test_stopped_agents_are_collected_while_the_runtime_lives_on(rt, clock):
    agents = [puppet(subscriptions=[Subscribe("news")])(), Puppet()]
    ref = await rt.spawn(agents[0])
    await ref.ask([Spawn(agents[1]), Schedule(99, "tick"), Perform(Gate().wait)])
    await crash(ref)
    await clock.advance(1)
    await ref.stop()
    await wait_until_idle()
    alive = [weakref.ref(agent) for agent in agents]
    del agents, ref
    gc.collect()
    assert [agent() for agent in alive] == [None, None]
