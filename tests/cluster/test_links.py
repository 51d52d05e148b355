import asyncio
import threading

import pytest

from greenroom import GreenroomError, InvalidInput, ModelError, NotFound, Refused, TimedOut
from greenroom.cluster.link import Link
from greenroom.cluster.wire import LinkLost
from greenroom.testing import wait_until_idle
from tests.cluster.one_process import Process

LEASE, TIMEOUT = 8.0, 60.0


class Missing(NotFound):
    def __init__(self, name):
        super().__init__(f"there is no {name}")


class Desk:
    def __init__(self):
        self.heard, self.holds = [], []

    async def open(self):
        pass

    async def echo(self, _, value):
        self.heard.append(value)
        return value

    async def fail(self, _):
        raise self.error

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
    link = Link(clock, "the desk", timeout=TIMEOUT)
    link.start(far)
    await wait_until_idle()
    yield link
    await link.close()


async def test_calls_made_together_cross_in_one_batch_and_in_order(link, far):
    replies = await asyncio.gather(*(link.call("echo", n) for n in range(500)))
    assert replies == far.server._service.heard == list(range(500))
    assert [len(batch) for batch in far.posted] == [500]


@pytest.mark.parametrize(
    "error",
    [
        NotFound("no such thing"),
        Missing("desk"),
        ModelError("odd", "it is odd", retryable=True),
        FileNotFoundError(2, "No such file", "a.md"),
    ],
)
async def test_an_error_arrives_as_itself(link, far, error):
    far.server._service.error = error
    with pytest.raises(type(error)) as raised:
        await link.call("fail")
    assert (str(raised.value), vars(raised.value)) == (str(error), vars(error))


async def test_an_error_that_cannot_be_pickled_arrives_as_text(link, far):
    far.server._service.error = KeyError(threading.Lock())
    with pytest.raises(GreenroomError, match="KeyError: <unlocked"):
        await link.call("fail")


async def test_a_bug_says_where_it_was_raised(link, far):
    far.server._service.error = KeyError("x")
    with pytest.raises(KeyError, match=r"test_links\.py.*in fail"):
        await link.call("fail")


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


async def test_a_question_outlasts_a_short_loss_but_not_the_time_out(link, far, clock):
    far.kill()
    await wait_until_idle()
    question = link.ask("echo", 1)
    await clock.advance(TIMEOUT - 1)
    far.mend()
    await clock.advance(1)
    assert await question.result() == 1

    far.kill()
    await wait_until_idle()
    question, standing = link.ask("echo", 2), link.keep("echo", 3)
    await clock.advance(TIMEOUT + 1)
    with pytest.raises(TimedOut, match="the desk has not answered for 60 s"):
        await question.result()
    far.mend()
    await clock.advance(1)
    assert await standing.result() == 3


async def test_closing_ends_every_call(link):
    call = link.keep("hold", "a")
    await link.close()
    for each in (call, link.keep("echo", 1)):
        with pytest.raises(Refused, match="shut down"):
            await each.result()
