import asyncio
import json
from email.utils import formatdate

import pytest
from aiohttp import web

from greenroom.base.errors import InvalidInput
from greenroom.models import Endpoint, Retry
from greenroom.models.failures import read_retry_after
from greenroom.models.model import ModelError
from greenroom.models.retry import RateLimitWaits
from greenroom.testing import cut, fail, raw, stall
from greenroom.testing.replies import event
from tests.gateway.rig import DONE, RecordingStream, asking, chunk, until


async def error_of(gateway, request=None, stream=None):
    with pytest.raises(ModelError) as caught:
        await gateway.complete(request or asking(), stream)
    assert (gateway.in_flight, gateway.waiting) == (0, 0)
    return caught.value


@pytest.mark.parametrize(
    "fault",
    [
        fail(408),
        fail(429),
        fail(429, "Too many tokens, please wait"),
        fail(500),
        raw("<h1>Bad gateway</h1>", status=502),
        cut(),
        raw('{"error": {"code": 503, "message": "busy"}}'),
    ],
)
async def test_a_passing_fault_is_retried(connect, fault):
    gateway, _ = await connect([fault, "ok"])
    reply = await gateway.complete(asking())
    assert (reply.message.text, reply.usage.requests) == ("ok", 1)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (fail(400), "bad_request"),
        (fail(401), "unauthorized"),
        (fail(402), "quota_exceeded"),
        (fail(403), "unauthorized"),
        (fail(404), "model_not_found"),
        (fail("quota_exceeded"), "quota_exceeded"),
        (fail(400, "Your credit balance is too low"), "quota_exceeded"),
        (fail("context_overflow"), "context_overflow"),
        (fail(413), "context_overflow"),
        (fail(400, "prompt is too long: 9 tokens > 8 maximum"), "context_overflow"),
        (fail(400, "The input token count (9) exceeds the maximum"), "context_overflow"),
        (fail(500, "Requested tokens exceed context window"), "context_overflow"),
        (raw('{"error": {"type": "exceed_context_size_error"}}', status=400), "context_overflow"),
        (raw({"error": {"message": "over the maximum context length"}}), "context_overflow"),
        (raw(status=307, headers={"location": "/elsewhere"}), "bad_request"),
    ],
)
async def test_what_cannot_succeed_is_asked_once(connect, fault, kind):
    gateway, server = await connect(lambda _: fault)
    error = await error_of(gateway)
    assert (error.kind, error.retryable, len(server.bodies)) == (kind, False, 1)


async def test_retries_happen_in_one_layer_and_end(connect):
    gateway, server = await connect(lambda _: fail(500, "down"))
    error = await error_of(gateway)
    assert (error.kind, error.retryable, len(server.bodies)) == ("server_error", True, 6)
    assert str(error) == "endpoint 'default': after 6 attempts, HTTP 500: down"


async def test_a_huge_error_body_makes_a_short_message(connect):
    gateway, _ = await connect([raw("x" * 1_000_000, status=400)])
    assert len(str(await error_of(gateway))) < 600


async def test_a_server_that_hangs_up_at_once_is_a_failed_connection(open_gateway):
    async with await asyncio.start_server(lambda _, out: out.close(), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        error = await error_of(open_gateway(Endpoint(f"http://127.0.0.1:{port}", model="m")))
    assert (error.kind, error.retryable) == ("connection_failed", True)


@pytest.mark.parametrize(
    "fault",
    [
        cut("half"),
        raw(chunk(content="half")),
        raw(chunk(content="half"), 'data: {"choi'),
        raw(chunk(content="half"), {"error": {"message": "overloaded"}}, DONE),
        raw(chunk("error", content="half"), DONE),
    ],
)
async def test_a_broken_stream_is_reset_and_asked_for_again(connect, fault):
    gateway, _ = await connect([fault, "whole"])
    heard = RecordingStream()
    assert (await gateway.complete(asking(), heard)).message.text == "whole"
    assert heard.events == ["half", None, "whole"]


async def test_a_stalled_stream_is_noticed_at_its_limit(connect, clock):
    gateway, _ = await connect([stall("half"), "whole"], endpoint={"stall_timeout": 10})
    heard = RecordingStream()
    reply = asyncio.create_task(gateway.complete(asking(), heard))
    await until(lambda: heard.events)
    await clock.advance(9)
    assert heard.events == ["half"]
    await clock.advance(1)
    await reply
    assert (heard.events, clock.pending_timers) == (["half", None, "whole"], 0)


async def test_a_slow_stream_lives_while_it_speaks_and_need_not_be_closed(
    open_gateway, clock, stack
):
    chunks = asyncio.Queue()

    async def handle(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        while True:
            await response.write(await chunks.get())

    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True))
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    gateway, heard = open_gateway(Endpoint(url, model="m", stall_timeout=10)), RecordingStream()
    reply = asyncio.create_task(gateway.complete(asking(), heard))
    for count, end in enumerate([b"", b"", DONE.encode()], 1):
        chunks.put_nowait(event(chunk(content="x")) + end)
        await until(lambda count=count: len(heard.events) == count)
        await clock.advance(9)
    assert (await reply).message.text == "xxx"


async def test_a_reply_that_never_comes_times_out(connect, clock):
    gateway, server = await connect([stall()], endpoint={"timeout": 5}, retry=Retry(attempts=1))
    error = asyncio.create_task(error_of(gateway))
    await until(lambda: server.bodies)
    await clock.advance(5)
    assert "timeout=5 s" in str(await error)


async def test_requests_refused_together_share_one_back_off_and_hold_no_permit(connect, clock):
    together = asyncio.Barrier(6)

    async def refuse(request):
        await together.wait()
        return fail(429, retry_after=20)

    gateway, server = await connect([refuse] * 6 + ["ok"] * 7)
    replies = [asyncio.create_task(gateway.complete(asking())) for _ in range(6)]
    await until(lambda: clock.sleepers == 6)
    replies.append(asyncio.create_task(gateway.complete(asking())))
    await clock.advance(19.9)
    assert (len(server.bodies), gateway.in_flight, gateway.waiting) == (6, 0, 7)
    await clock.advance(2.1)
    assert [reply.message.text for reply in await asyncio.gather(*replies)] == ["ok"] * 7


async def test_a_shared_back_off_grows_only_while_the_provider_answers_nobody(clock):
    holds, endpoint = RateLimitWaits(clock, Retry(first_delay=4)), Endpoint("http://127.0.0.1:1")
    for answered, longest in [(False, 4), (False, 8), (False, 16), (True, 4)]:
        if answered:
            holds.answered(endpoint)
        for _ in range(6):
            holds.refused(endpoint, None)
        assert longest / 2 <= holds.remaining(endpoint) <= longest
        await clock.advance(longest)


async def test_a_request_queued_for_a_permit_respects_a_hold_that_began_meanwhile(connect, clock):
    gateway, server = await connect([fail(503, retry_after=5), "ok", "ok"], max_requests=1)
    replies = asyncio.gather(gateway.complete(asking()), gateway.complete(asking()))
    await until(lambda: clock.sleepers == 2)
    assert len(server.bodies) == 1
    await clock.advance(6)
    await replies


async def test_a_long_wait_fails_at_once_and_holds_only_that_key(serve, open_gateway, clock):
    server = await serve([fail(429, retry_after=600), "for b", "for a"])
    gateway = open_gateway(
        None, {key: Endpoint(server.base_url, api_key=key, model="m") for key in "ab"}
    )
    for _ in range(2):
        error = await error_of(gateway, asking(endpoints=("a",)))
        assert (error.kind, error.retryable, "600 s" in str(error)) == ("rate_limited", True, True)
    assert (await gateway.complete(asking(endpoints=("b",)))).message.text == "for b"
    await clock.advance(600)
    assert (await gateway.complete(asking(endpoints=("a",)))).message.text == "for a"


async def test_a_server_error_delays_only_its_own_request(connect, clock):
    gateway, _ = await connect([fail(500), "second", "first"], retry=Retry())
    first = asyncio.create_task(gateway.complete(asking()))
    await until(lambda: clock.sleepers)
    assert (await gateway.complete(asking())).message.text == "second"
    await clock.advance(0.5)
    assert (await first).message.text == "first"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(1030, usegmt=True)}, 30),
        ({"retry-after": "-4"}, 0),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_every_form(headers, seconds):
    assert read_retry_after(headers, now=1000) == seconds


def test_delays_double_up_to_a_cap_and_are_jittered():
    for failures, full in [(1, 0.5), (2, 1), (3, 2), (5000, 30)]:
        delays = {Retry().delay(failures) for _ in range(20)}
        assert len(delays) > 1
        assert all(full / 2 <= delay <= full for delay in delays)


@pytest.mark.parametrize("options", [{"attempts": 0}, {"first_delay": -1}, {"max_delay": "1"}])
def test_a_senseless_retry_policy_is_refused(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        Retry(**options)


async def test_an_error_in_an_unusual_envelope_keeps_its_sentence(connect):
    gateway, _ = await connect([raw(json.dumps([{"error": {"message": "no such"}}]), status=404)])
    assert str(await error_of(gateway)).endswith("HTTP 404: no such")
