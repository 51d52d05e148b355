import asyncio
import gc
import json
import math
from contextvars import ContextVar

import pytest
from pydantic import BaseModel

from greenroom import InvalidInput, Runtime
from greenroom.signals.signal import Signal
from greenroom.testing import SignalRecorder, wait_until_idle
from tests.actors.support import Gate, Puppet, begun


async def data_of(subscription):
    subscription.close()
    return [signal.data async for signal in subscription]


async def test_functions_coroutines_and_iterators_all_hear_in_order(rt):
    plain, awaited = [], []

    async def slowly(signal):
        await asyncio.sleep(0)
        awaited.append(signal.data)

    rt.bus.subscribe("n", lambda signal: plain.append(signal.data))
    rt.bus.subscribe("n", slowly)
    stream = rt.bus.subscribe("n")
    gc.collect()
    for n in range(200):
        rt.bus.publish("n", n)
    await wait_until_idle()
    assert plain == awaited == await data_of(stream) == list(range(200))


async def test_several_patterns_share_one_queue_and_close_together(rt):
    stream = rt.bus.subscribe(["a", "b.*"])
    for n, signal_type in enumerate(["b.x", "c", "a", "b.y"]):
        rt.bus.publish(signal_type, n)
    assert await data_of(stream) == [0, 2, 3]
    assert rt.statistics().subscriptions == 0


async def test_a_subscription_may_name_a_channel_and_a_tenant(rt):
    filters = [{}, {"channel": "ops"}, {"tenant": "a"}, {"channel": "ops", "tenant": "a"}]
    streams = [rt.bus.subscribe("n", **each) for each in filters]
    for n, (tenant, channel) in enumerate([("a", "ops"), ("a", None), ("b", "ops"), ("b", "x")]):
        rt.bus.publish("n", n, tenant=tenant, channel=channel)
    assert [await data_of(each) for each in streams] == [[0, 1, 2, 3], [0, 2], [0, 1], [0]]


@pytest.mark.parametrize(
    ("overflow", "kept", "dropped"),
    [("drop_oldest", [3, 4], 3), ("drop_newest", [0, 1], 3), ("close", [0, 1], 1)],
)
async def test_a_full_queue_follows_its_policy_and_counts(rt, overflow, kept, dropped):
    stream = rt.bus.subscribe("n", max_queue=2, overflow=overflow)
    for n in range(5):
        rt.bus.publish("n", n)
    assert (stream.closed, stream.dropped) == (overflow == "close", dropped)
    assert await data_of(stream) == kept


async def raise_later(signal):
    raise KeyError


@pytest.mark.parametrize("handler", [lambda _: 1 / 0, raise_later])
async def test_a_raising_or_stuck_subscriber_harms_nobody(rt, handler):
    calls, gate = [], Gate()
    rt.bus.subscribe("agent.state_changed", lambda signal: calls.append(1) or handler(signal))
    rt.bus.subscribe("**", gate.wait, max_queue=1)
    recorder = SignalRecorder(rt.bus, "agent.state_changed")
    agent = await rt.spawn(Puppet)
    for n in range(3):
        await agent.ask(n)
    await wait_until_idle()
    assert len(calls) == len(recorder.signals) == len(agent.state.seen) == 3
    gate.open()


async def test_no_handler_runs_inside_the_publishing_call_so_all_see_one_order(rt):
    rt.bus.subscribe("first", lambda _: rt.bus.publish("nested"))
    recorder = SignalRecorder(rt.bus)
    rt.bus.publish("first")
    rt.bus.publish("second")
    assert recorder.types == []
    await wait_until_idle()
    assert recorder.types == ["first", "second", "nested"]


async def test_a_handler_sees_its_own_context_and_not_the_publishers(rt):
    who, heard = ContextVar("who"), []
    who.set("subscriber")
    rt.bus.subscribe("n", lambda _: heard.append(who.get()))
    who.set("publisher")
    rt.bus.publish("n")
    await wait_until_idle()
    assert heard == ["subscriber"]


async def test_another_thread_and_loop_can_subscribe_publish_and_iterate(rt):
    async def elsewhere():
        with rt.bus.subscribe("n") as stream:
            for n in range(3):
                rt.bus.publish("n", n)
            return [(await anext(stream)).data for _ in range(3)]

    assert await asyncio.to_thread(asyncio.run, elsewhere()) == [0, 1, 2]


async def test_the_last_subscriber_to_leave_takes_its_topic_with_it(rt):
    first, second = rt.bus.subscribe("my.*"), rt.bus.subscribe("my.*")
    first.close()
    first.close()
    assert rt.bus.wants("my.news")
    second.close()
    assert not rt.bus.wants("my.news")


async def test_a_payload_cannot_change_after_it_is_published(rt):
    class Order(BaseModel):
        paid: bool = False

    stream, rows, order = rt.bus.subscribe("n"), {"rows": [1]}, Order()
    rt.bus.publish("n", rows)
    rt.bus.publish("n", order)
    rows["rows"].append(2)
    order.paid = True
    assert await data_of(stream) == [{"rows": [1]}, Order()]


async def test_a_signal_is_a_cloudevent(rt):
    stream = rt.bus.subscribe("**")
    rt.bus.publish("order/paid", {"sum": math.nan}, tenant="acme", source="till 3")
    rt.bus.publish("order/paid")
    event = json.loads(json.dumps((await anext(stream)).to_cloudevent(), allow_nan=False))
    assert event.pop("id") != (await anext(stream)).id
    assert event == {
        "specversion": "1.0",
        "type": "order.paid",
        "source": "till%203",
        "time": "2027-01-15T08:00:00+00:00",
        "datacontenttype": "application/json",
        "data": {"sum": None},
        "tenant": "acme",
    }


def test_a_cloudevents_sequence_sorts_as_text():
    numbers = [9, 10, 999_999_999, 1_000_000_000, 10_000_000_001]
    signals = [Signal("run.started", None, "run", "id", 0, sequence=n) for n in numbers]
    texts = [signal.to_cloudevent()["sequence"] for signal in signals]
    assert [int(text) for text in sorted(texts)] == numbers


@pytest.mark.parametrize(
    "misuse",
    [
        lambda bus: bus.publish("directive.stop"),
        lambda bus: bus.publish("order.*"),
        lambda bus: bus.publish("n", tenant=None),
        lambda bus: bus.subscribe("n", "print"),
        lambda bus: bus.subscribe("n", tenant=""),
        lambda bus: bus.subscribe("n", channel=["a"]),
        lambda bus: bus.subscribe("n", max_queue=0),
        lambda bus: bus.subscribe("n", overflow="block"),
        lambda bus: aiter(bus.subscribe("n", print)),
    ],
)
async def test_misuse_is_refused_at_the_call(rt, misuse):
    with pytest.raises(InvalidInput):
        misuse(rt.bus)


async def test_two_runtimes_never_hear_each_other(rt, signals):
    async with Runtime() as other:
        other.bus.publish("n")
        await other.spawn(Puppet)
    await wait_until_idle()
    assert signals.types == []


async def test_shutdown_delivers_what_is_queued_and_ends_iterators():
    heard = []
    async with Runtime() as rt:
        rt.bus.subscribe("n", heard.append)
        stream = rt.bus.subscribe("n")
        rt.bus.publish("n", 1)
    assert [signal.data for signal in heard] == [signal.data async for signal in stream] == [1]
    assert [signal async for signal in rt.bus.subscribe("n")] == []


async def test_shutdown_cancels_a_stuck_handler_even_of_a_closed_subscription(rt, clock):
    gate = Gate()
    with rt.bus.subscribe("n", gate.wait):
        rt.bus.publish("n")
    closing = await begun(rt.bus.close())
    assert not closing.done()
    await clock.advance(5)
    assert closing.done()
    assert gate.cancelled
