import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenroom.base.results import Usage
from greenroom.models.model import ModelError
from greenroom.models.transport.sse import EventSplitter
from greenroom.testing import raw
from tests.gateway.rig import DONE, RecordingStream, asking, chunk, fragment, streamed_calls, whole

A, B = '{"q": 1}', '{"q": 2}'


def named(reply):
    return [(call.name, call.arguments) for call in reply.message.tool_calls]


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param(
            [fragment("f", '{"q"', id="a"), fragment(None, ": 1}"), fragment("f", B, id="b")],
            id="no index",
        ),
        pytest.param(
            [
                fragment("f", A, id="a", index=0),
                fragment("f", "", id="b", index=0),
                fragment(None, B, index=0),
            ],
            id="all at index 0",
        ),
        pytest.param(
            [
                fragment("f", id="a", index=0),
                fragment("f", id="b", index=1),
                fragment(None, A, index=0),
                fragment(None, B, index=1),
            ],
            id="interleaved",
        ),
        pytest.param(
            [
                fragment("f", '{"q"', id="a"),
                fragment("f", B, id="b"),
                fragment("f", ": 1}", id="a"),
            ],
            id="id and name repeated",
        ),
        pytest.param(
            [fragment("f", A, id="a", index=0), fragment("f", B, id="a", index=1)], id="one id"
        ),
        pytest.param([fragment("f", A, id=""), fragment("f", B, id="")], id="no id or index"),
        pytest.param([fragment("f", {"q": 1}), fragment("f", {"q": 2})], id="objects"),
    ],
)
async def test_streamed_calls_are_told_apart_however_they_are_numbered(connect, fragments):
    gateway, _ = await connect([streamed_calls(*fragments)])
    reply = await gateway.complete(asking(), RecordingStream())
    assert [(name, json.loads(text)) for name, text in named(reply)] == [
        ("f", {"q": 1}),
        ("f", {"q": 2}),
    ]


async def test_a_name_sent_in_pieces_is_one_name(connect):
    pieces = fragment("look", id="a", index=0), fragment("up", A, index=0)
    gateway, _ = await connect([streamed_calls(*pieces)])
    assert named(await gateway.complete(asking(), RecordingStream())) == [("lookup", A)]


@pytest.mark.parametrize("arguments", ["", " ", None, "null", {}])
async def test_no_arguments_are_an_empty_object(connect, arguments):
    gateway, _ = await connect([whole(tool_calls=[fragment("f", arguments, id="a")])])
    (call,) = (await gateway.complete(asking())).message.tool_calls
    assert (call.arguments, call.problem) == ("{}", None)


@pytest.mark.parametrize(
    ("arguments", "finish"),
    [('{"q": "ab', "stop"), ("", "length"), ("[1]", "stop"), ('{"q": NaN}', "stop"), (7, "stop")],
)
async def test_arguments_that_are_no_object_mark_the_call_and_leave_valid_json(
    connect, arguments, finish
):
    gateway, _ = await connect([streamed_calls(fragment("f", arguments, id="a"), finish=finish)])
    (call,) = (await gateway.complete(asking(), RecordingStream())).message.tool_calls
    assert call.arguments == "{}"
    assert call.problem


async def test_provider_fields_are_kept_and_sent_back(connect):
    signed = fragment("f", A, id="a", index=0, extra_content={"signature": "s"})
    thinking = [chunk(reasoning_content=text, annotations=[]) for text in ("Let me ", "see.")]
    gateway, server = await connect([raw(*thinking, chunk("stop", tool_calls=[signed]), DONE), ""])
    reply = await gateway.complete(asking(), RecordingStream())
    await gateway.complete(asking(messages=(reply.message,)))
    (sent,) = server.bodies[1]["messages"]
    assert reply.finish_reason == "tool_calls"
    assert sent.keys() == {"role", "content", "tool_calls", "reasoning_content"}
    assert sent["reasoning_content"] == "Let me see."
    assert sent["tool_calls"][0]["extra_content"] == {"signature": "s"}


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        (
            {
                "prompt_tokens": 10,
                "completion_tokens": 5,
                "total_tokens": 15,
                "prompt_tokens_details": {"cached_tokens": 4},
                "completion_tokens_details": {"reasoning_tokens": 3},
            },
            Usage(1, 10, 5, 4, 3),
        ),
        (
            {
                "prompt_tokens": 10,
                "completion_tokens": 5,
                "total_tokens": 18,
                "completion_tokens_details": {"reasoning_tokens": 3},
            },
            Usage(1, 10, 8, 0, 3),
        ),
        ({"prompt_tokens": 10, "prompt_cache_hit_tokens": 6}, Usage(1, 10, 0, 6)),
        ({"prompt_tokens": -9, "completion_tokens": "x", "prompt_tokens_details": 1}, Usage(1)),
        (None, Usage(1)),
    ],
)
async def test_usage_is_read_whole_or_streamed(connect, reported, expected):
    streamed = raw(chunk("stop", content="x"), {"choices": [], "usage": reported}, DONE)
    gateway, _ = await connect([whole(content="x", usage=reported), streamed])
    assert (await gateway.complete(asking())).usage == expected
    assert (await gateway.complete(asking(), RecordingStream())).usage == expected


@pytest.mark.parametrize("stream", [RecordingStream, lambda: None])
@pytest.mark.parametrize(
    "response",
    [
        whole(content="héllo"),
        whole(content=[{"type": "thinking"}, {"type": "text", "text": "héllo"}]),
        raw(": ping\n\n", {"choices": []}, chunk(content="hé"), chunk(content="llo"), DONE),
        raw("\ufeff", chunk(content="héllo"), DONE),
        raw(f"event: x\r\ndata:{json.dumps(chunk('stop', content='héllo'))}"),
        raw(
            gzip.compress(whole(content="héllo").chunks[0]),
            headers={"Content-Encoding": "gzip", "Content-Type": "application/json"},
        ),
    ],
)
async def test_every_dialect_gives_the_same_reply(connect, response, stream):
    gateway, _ = await connect([response])
    heard = stream()
    assert (await gateway.complete(asking(), heard)).message.text == "héllo"
    assert heard is None or heard.text == "héllo"


async def test_a_refusal_does_not_pass_for_an_answer(connect):
    gateway, _ = await connect([whole(content=None, refusal="I will not.")])
    assert (await gateway.complete(asking())).finish_reason == "content_filter"


@pytest.mark.parametrize(
    "body", ["<html>Hello</html>", "[]", "{}", '{"choices": [3]}', '{"choices": [{}]}', "[" * 9999]
)
async def test_what_is_not_a_completion_is_a_typed_error(connect, body):
    gateway, _ = await connect(lambda _: raw(body, headers={"content-type": "text/html"}))
    with pytest.raises(ModelError) as caught:
        await gateway.complete(asking(), RecordingStream())
    assert caught.value.kind == "bad_response"


@pytest.mark.parametrize(
    "response",
    [
        whole(content="x" * 2000),
        raw(*[chunk(content="x")] * 50, DONE),
        raw("data: " + "x" * 2000),
        raw(
            gzip.compress(b" " * 100_000),
            headers={"content-encoding": "gzip", "content-type": "application/json"},
        ),
    ],
)
async def test_an_oversized_response_is_dropped_and_not_asked_for_again(connect, response):
    gateway, server = await connect([response], endpoint={"max_response_bytes": 1000})
    with pytest.raises(ModelError, match="max_response_bytes=1000"):
        await gateway.complete(asking(), RecordingStream())
    assert len(server.bodies) == 1


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 60)), st.sampled_from([b"\n", b"\r\n"]))
def test_events_do_not_depend_on_where_the_network_splits_them(cuts, newline):
    sent = "data: é\n\n: ping\n\ndata:\n\ndata: [1,\ndata: 2]\n\n".encode().replace(b"\n", newline)
    edges, splitter = [0, *sorted(cuts), len(sent)], EventSplitter()
    pieces = [sent[edges[at] : edges[at + 1]] for at in range(len(edges) - 1)]
    first, second = (event for piece in pieces for event in splitter.feed(piece))
    assert (first.decode(), json.loads(second)) == ("é", [1, 2])
