import asyncio
import threading

import pytest

from greenroom import GreenroomError, InvalidInput, ModelError, NotFound, Refused
from greenroom.cluster.link import Link
from greenroom.cluster.wire import LinkLost
from greenroom.testing import wait_until_idle
from tests.cluster.one_process import Process

LEASE = 8.0


class Desk:
    def __init__(self):
        self.heard, self.holds = [], []

    async def open(self):
        pass

    async def echo(self, _, value):
        self.heard.append(value)
        return value

    async def refuse(self, _, plainly):
        raise NotFound("no such thing") if plainly else ModelError("odd", "cannot be unpickled")

    async def hold(self, caller, name):
        self.holds.append(name)
        try:
            caller.emit(name)
            await caller.hold()
        finally:
            self.holds.remove(name)


@pytest.fixture
async def far(clock):
    return Process(Desk, clock, LEASE)


@pytest.fixture
async def link(far, clock):
    link = Link(clock, "the desk")
    link.start(far)
    await wait_until_idle()
    yield link
    await link.close()


async def test_calls_made_together_cross_in_one_batch_and_in_order(link, far):
    replies = await asyncio.gather(*(link.call("echo", n) for n in range(500)))
    assert replies == far.server._service.heard == list(range(500))
    assert [len(batch) for batch in far.posted] == [500]


async def test_an_error_arrives_as_itself_or_else_as_text(link):
    with pytest.raises(NotFound, match="no such thing"):
        await link.call("refuse", True)
    with pytest.raises(GreenroomError, match="ModelError: cannot be unpickled"):
        await link.call("refuse", False)


async def test_a_value_that_cannot_be_sent_fails_alone(link):
    calls = link.call("echo", threading.Lock()), link.call("echo", 1)
    bad, good = await asyncio.gather(*calls, return_exceptions=True)
    assert (type(bad), good) == (InvalidInput, 1)


async def test_a_restart_fails_plain_calls_and_repeats_standing_ones_in_order(link, far, clock):
    plain = link.begin("hold", "plain")
    standing = [link.keep("hold", name) for name in "abc"]
    await standing[-1].first_item()
    standing[1].cancel()
    far.restart()
    with pytest.raises(LinkLost):
        await plain.result()
    await clock.advance(1)
    assert far.server._service.holds == ["a", "c"]


async def test_a_peer_keeps_its_holds_for_as_long_as_it_lives(link, far, clock):
    await link.keep("hold", "a").first_item()
    for _ in range(40):
        await clock.advance(1)
    assert len(far.posted) == 1
    assert far.server._service.holds == ["a"]


async def test_what_a_silent_peer_holds_comes_back(link, far, clock):
    await link.keep("hold", "a").first_item()
    far.kill()
    await clock.advance(LEASE - 1)
    assert far.server._service.holds == ["a"]
    await clock.advance(LEASE)
    assert far.server._service.holds == []


async def test_closing_ends_every_call(link):
    call = link.keep("hold", "a")
    await link.close()
    for each in (call, link.keep("echo", 1)):
        with pytest.raises(Refused, match="shut down"):
            await each.result()
