"""Signals that become an agent's actions."""

import pytest

from greenroom import Emit, InvalidInput, Refused, Schedule, Subscribe, Tell
from greenroom.signals.signal import MAX_HOPS
from greenroom.testing import wait_until_idle
from tests.actors.support import Puppet, crash, puppet, seen


def listener(pattern, then=lambda signal: signal.data, *, channel=None, **attributes):
    return puppet(subscriptions=[Subscribe(pattern, then, channel=channel)], **attributes)


async def test_a_signal_becomes_an_action_unless_it_is_skipped(rt):
    mapped, raw = await rt.spawn(listener("order.*")), await rt.spawn(listener("order.*", None))
    await (await rt.spawn(Puppet)).ask([Emit("order.paid", 7), Emit("order.void"), Emit("bill", 8)])
    assert await seen(mapped) == [7]
    assert [signal.type for signal in await seen(raw)] == ["order.paid", "order.void"]


async def test_an_agent_hears_only_its_own_tenant_and_channel(rt):
    agent = await rt.spawn(listener("n", channel="ops"), id="p", tenant="acme")
    stranger = await rt.spawn(Puppet, id="p", tenant="other", channels=["ops"])
    await stranger.ask([Emit("n", "other tenant")])
    rt.bus.publish("n", "other channel", tenant="acme", channel="sales")
    rt.bus.publish("n", "ours", tenant="acme", channel="ops")
    assert await seen(agent) == ["ours"]


async def test_a_subscription_lasts_through_a_restart_and_ends_with_the_agent(rt, clock):
    agent = await rt.spawn(listener("n"))
    await crash(agent)
    rt.bus.publish("n", 1)
    await clock.advance(1)
    assert await seen(agent) == [1]
    await agent.stop()
    assert not rt.bus.wants("n")


async def test_signals_that_feed_on_each_other_end_at_the_hop_limit(rt, signals):
    await rt.spawn(listener("ping", lambda _: [Emit("pong")]))
    await rt.spawn(listener("pong", lambda _: [Emit("ping")]))
    rt.bus.publish("ping")
    await wait_until_idle()
    assert len(signals.matching("ping") + signals.matching("pong")) == MAX_HOPS + 1
    [letter] = signals.matching("dead_letter")
    assert "16 signals in a row" in letter.data.reason


async def test_a_loop_through_a_timer_is_not_a_storm(rt, signals, clock):
    await rt.spawn(listener("tick", lambda _: [Schedule(1, [Emit("tick")])]))
    rt.bus.publish("tick")
    await clock.advance(40)
    assert len(signals.matching("tick")) == 41


async def test_a_signal_that_finds_the_mailbox_full_is_a_dead_letter(rt, signals):
    agent = await rt.spawn(listener("n", mailbox_size=1))
    rt.bus.publish("n", 1)
    rt.bus.publish("n", 2)
    assert await seen(agent) == [1]
    assert len(signals.matching("dead_letter")) == 1


@pytest.mark.parametrize("reaction", [Refused("no"), [Tell("nobody", 1)]])
async def test_a_dead_letter_never_causes_another(rt, signals, reaction):
    await rt.spawn(listener("dead_letter", lambda _: reaction))
    (await rt.spawn(Puppet)).tell(Refused("no"))
    await wait_until_idle()
    assert len(signals.matching("dead_letter")) == 1


def test_a_bad_pattern_is_refused_where_it_is_written():
    with pytest.raises(InvalidInput, match="whole segment"):
        Subscribe("order*")
