"""What each protocol reads and writes, without a socket."""

import json
from dataclasses import replace
from decimal import Decimal
from importlib import import_module

import pytest
from pydantic import TypeAdapter

from greenroom import File, Image, Message, ToolCall, Usage
from greenroom.models.failures import Failure, refusal
from greenroom.models.protocols.anthropic import can_enforce
from tests.gateway.rig import PROTOCOLS, asking, attempt, chunk, fragment, read, sent, written

HI = Message.user("Hi")
PDF = File.from_bytes(b"%PDF", "application/pdf", name="invoice.pdf")
PNG = Image.from_bytes(b"PNG")

ITEMS = [
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED"},
    {"type": "web_search_call", "id": "ws_1", "status": "completed"},
    {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "phase": "commentary",
        "status": "completed",
        "content": [{"type": "output_text", "text": "Looking.", "annotations": []}],
    },
    {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "f", "arguments": "{}"},
]
BLOCKS = [
    {"type": "thinking", "thinking": "", "signature": "SEALED"},
    {"type": "text", "text": "Look"},
    {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "q"}},
    {"type": "redacted_thinking", "data": "SEALED"},
    {"type": "text", "text": "ing.", "citations": [{"encrypted_index": "SEALED"}]},
    {"type": "tool_use", "id": "c1", "name": "f", "input": {}},
]
PARTS = [
    {"text": "Hm", "thought": True},
    {"executableCode": {"code": "1"}, "thoughtSignature": "SEALED"},
    {"text": "Looking."},
    {"functionCall": {"id": "c1", "name": "f", "args": {}}, "thoughtSignature": "SEALED"},
]
CHAT = {"content": "Looking.", "reasoning": "SEALED", "tool_calls": [fragment("f", "{}", id="c1")]}
RESPONSES = {
    "chat": {"choices": [{"message": CHAT}]},
    "responses": {"status": "completed", "output": ITEMS},
    "anthropic": {"content": BLOCKS, "stop_reason": "tool_use"},
    "gemini": {"candidates": [{"content": {"parts": PARTS}, "finishReason": "STOP"}]},
}


def stored(message):
    adapter = TypeAdapter(Message)
    return adapter.validate_json(adapter.dump_json(message))


def test_opaque_parts_go_back_exactly_and_in_order_after_being_stored():
    back = {name: sent(name, stored(read(name, each).message)) for name, each in RESPONSES.items()}
    assert back["responses"]["input"] == ITEMS
    assert back["anthropic"]["messages"] == [{"role": "assistant", "content": BLOCKS}]
    assert back["gemini"]["contents"] == [{"role": "model", "parts": PARTS}]
    assert back["chat"]["messages"][0]["reasoning"] == "SEALED"


@pytest.mark.parametrize("author", PROTOCOLS)
def test_opaque_parts_reach_no_other_protocol_or_host(author):
    message = read(author, RESPONSES[author]).message
    assert (message.text, [each.name for each in message.tool_calls]) == ("Looking.", ["f"])
    for reader in PROTOCOLS:
        for url in ("http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"):
            body = json.dumps(sent(reader, HI, message, url=url))
            assert ("SEALED" in body) == (reader == author and ":1/" in url)
            assert "Look" in body


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_text_that_middleware_removed_is_neither_stored_nor_sent(protocol):
    message = replace(read(protocol, RESPONSES[protocol]).message, content="[gone]")
    body = json.dumps(sent(protocol, HI, message))
    assert "Look" not in body + repr(message)
    assert "[gone]" in body
    assert "SEALED" in body


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("text", ["", " \n"])
def test_an_empty_reply_is_never_sent_back_empty(protocol, text):
    assert "[No reply.]" in json.dumps(sent(protocol, HI, Message.assistant(text), HI))


def test_reasoning_that_led_to_nothing_is_not_sent_to_responses():
    reply = read("responses", {"status": "incomplete", "output": ITEMS[:1]})
    assert reply.finish_reason == "length"
    assert "SEALED" not in json.dumps(sent("responses", HI, reply.message, HI))


def test_another_providers_call_id_is_made_fit_in_the_call_and_its_result():
    asked = Message("assistant", "", (ToolCall("functions.f:0", "f"),))
    _, call, result = sent("anthropic", HI, asked, Message("tool", "", call_id="functions.f:0"))[
        "messages"
    ]
    assert call["content"][0]["id"] == result["content"][0]["tool_use_id"]
    assert call["content"][0]["id"].isalnum()


def piece(arguments, index=0, **fields):
    return chunk(tool_calls=[fragment(fields.pop("name", None), arguments, index=index, **fields)])


WHOLE = '{"amount":5}'
BEGUN = [piece("", id="c1", name="refund"), piece('{"amount"'), piece(":5}")]
CLOSING = {"choices": [{"message": {"tool_calls": [fragment("refund", WHOLE, id="c1")]}}]}
REPEATS = {
    "again": [*BEGUN, piece(WHOLE, id="c1", name="refund")],
    "again at the next index": [*BEGUN, piece(WHOLE, 1, id="c1", name="refund")],
    "again with no index": [*BEGUN, piece(WHOLE, None, id="c1", name="refund")],
    "again with no id": [*BEGUN, piece(WHOLE, name="refund")],
    "again with spaces": [*BEGUN, piece('{"amount": 5}', 1, id="c1", name="refund")],
    "again in pieces": [*BEGUN, *BEGUN],
    "only the arguments again": [*BEGUN, piece(WHOLE)],
    "only the name again": [*BEGUN, piece("", 1, id="c1", name="refund")],
    "a closing message": [*BEGUN, CLOSING],
    "all so far": [piece(WHOLE[:end], id="c1", name="refund") for end in (1, 5, 9, 12)],
    "a placeholder first": [
        piece("{}", id="c1", name="refund"),
        piece(WHOLE, id="c1", name="refund"),
    ],
    "a placeholder and pieces": [piece("{}", id="c1", name="refund"), *BEGUN[1:]],
    "a placeholder last": [*BEGUN, piece("{}")],
    "an id for each piece": [BEGUN[0], piece('{"amount"', id="x"), piece(":5}", id="y")],
    "a late id": [piece('{"amount"', name="refund"), piece(":5}", id="c1")],
    "encoded twice": [piece(json.dumps(WHOLE), id="c1", name="refund")],
}


@pytest.mark.parametrize("events", REPEATS.values(), ids=REPEATS)
def test_a_stream_that_repeats_itself_gives_one_call(events):
    [call] = read("chat", events).message.tool_calls
    assert (call.id, call.name, json.loads(call.arguments)) == ("c1", "refund", {"amount": 5})


def test_two_equal_calls_with_their_own_ids_are_two_calls():
    events = [*BEGUN, piece(WHOLE, 1, id="c2", name="refund")]
    assert [call.id for call in read("chat", events).message.tool_calls] == ["c1", "c2"]


def test_two_different_objects_in_one_call_are_not_guessed_between():
    [call] = read("chat", [*BEGUN, piece('{"amount":6}')]).message.tool_calls
    assert call.problem


def test_responses_takes_each_item_once_and_from_its_own_event():
    done = [
        {"type": "response.output_item.done", "output_index": at, "item": item}
        for at, item in enumerate(ITEMS)
    ]
    output = [ITEMS[0] | {"encrypted_content": "OTHER"}, *ITEMS[1:]]
    end = {"type": "response.completed", "response": {"output": output}}
    assert sent("responses", read("responses", [*done, done[-1], end]).message)["input"] == ITEMS


def test_streamed_reasoning_details_go_back_as_whole_blocks():
    kind = {"type": "reasoning.text", "index": 0}
    pieces = [{"text": "Let me"}, {"text": " look."}, {"signature": "S"}]
    events = [chunk(reasoning_details=[kind | each], channel="analysis") for each in pieces]
    whole = kind | {"text": "Let me look.", "signature": "S"}
    assert read("chat", events).message.extra == {"reasoning_details": [whole]}


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        (
            "chat",
            '{"choices":[{"message":{"tool_calls":[{"function":{"name":"f","arguments":%s}}]}}]}',
        ),
        ("anthropic", '{"content":[{"type":"tool_use","id":"c","name":"f","input":%s}]}'),
        (
            "gemini",
            '{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":%s}}]}}]}',
        ),
    ],
)
def test_arguments_that_come_as_an_object_keep_every_digit(protocol, body):
    arguments = '{"amount":12345678901234567.890,"id":123456789012345678901}'
    assert read(protocol, body % arguments).message.tool_calls[0].arguments == arguments


@pytest.mark.parametrize(
    ("protocol", "response", "reason"),
    [
        ("anthropic", {"content": [], "stop_reason": "max_tokens"}, "length"),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "content_filter"),
        ("anthropic", {"content": [], "stop_reason": "pause_turn"}, "paused"),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}, "content_filter"),
        ("gemini", {"promptFeedback": {"blockReason": "OTHER"}}, "content_filter"),
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "malformed_call"),
    ],
)
def test_a_reply_that_is_no_answer_says_why(protocol, response, reason):
    assert read(protocol, response).finish_reason == reason


@pytest.mark.parametrize(
    ("protocol", "event", "kind"),
    [
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}, "server_error"),
        ("anthropic", {"type": "error", "error": {"type": "rate_limit_error"}}, "rate_limited"),
        ("responses", {"type": "error", "code": "context_length_exceeded"}, "context_overflow"),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "invalid_prompt"}}},
            "bad_request",
        ),
        ("gemini", {"error": {"code": 503}}, "server_error"),
        ("chat", {"error": {"code": "tool_use_failed", "status_code": 400}}, "bad_response"),
    ],
)
def test_an_error_inside_a_stream_has_its_kind(protocol, event, kind):
    with pytest.raises(Failure) as caught:
        read(protocol, [event])
    assert caught.value.kind == kind


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("body", ["{}", "[]", '{"output":[1],"content":[1],"candidates":[1]}'])
def test_what_is_not_a_reply_is_a_bad_response(protocol, body):
    with pytest.raises(Failure) as caught:
        read(protocol, body)
    assert caught.value.kind == "bad_response"


def test_a_400_may_mean_a_bad_key_or_model_and_a_wait_may_be_in_the_body():
    assert refusal(400, '{"error":{"message":"API key not valid."}}').kind == "unauthorized"
    assert refusal(400, '{"error":{"code":"model_not_found"}}').kind == "model_not_found"
    assert refusal(429, '{"error":{"details":[{"retryDelay": "7s"}]}}').retry_after == 7


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        ({"total_tokens": 109}, Usage(1, 35, 74, 0, 62)),
        ({"cost": 0.25}, Usage(1, 35, 12, cost=Decimal("0.25"))),
        (
            {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            Usage(1, 35, 12, cost=3),
        ),
        ({"cost": -1}, Usage(1, 35, 12)),
    ],
)
def test_hidden_thinking_and_a_reported_cost_are_counted(reported, usage):
    counts = {"prompt_tokens": 35, "completion_tokens": 12} | reported
    assert read("chat", [chunk("stop", content="x") | {"usage": counts}]).usage == usage


def test_caching_is_asked_for_unless_it_is_turned_off():
    messages = Message("system", "Be brief."), HI
    body = sent("anthropic", *messages)
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "cache" not in json.dumps(
        sent("anthropic", *messages, extra_body={"cache_control": None})
    )
    keys = [written(attempt("responses", asking(tenant=t)))["prompt_cache_key"] for t in "aab"]
    assert keys[0] == keys[1] != keys[2]


def test_the_effort_is_given_in_each_protocols_own_way():
    body = {name: sent(name, HI, reasoning_effort="low") for name in PROTOCOLS}
    assert body["chat"]["reasoning_effort"] == body["responses"]["reasoning"]["effort"] == "low"
    assert body["anthropic"]["output_config"] == {"effort": "low"}
    assert body["gemini"]["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "LOW"


def test_extra_body_is_merged_deeply_and_adds_the_providers_own_tools():
    extra = {"generationConfig": {"topK": 5}, "tools": [{"googleSearch": {}}]}
    body = sent("gemini", HI, temperature=0, extra_body=extra)
    assert body["generationConfig"] == {"temperature": 0, "topK": 5}
    assert body["tools"] == [{"googleSearch": {}}]


def test_a_stop_sequence_that_responses_cannot_send_still_ends_the_text():
    assert read("responses", RESPONSES["responses"], stop=("ing",)).message.text == "Look"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_files_travel_as_files_in_prompts_and_results_and_text_files_as_text(protocol):
    notes = File.from_bytes("café".encode(), "text/plain; charset=utf-8", name="notes.txt")
    calls = Message("assistant", "", (ToolCall("c1", "f"), ToolCall("c2", "f")))
    results = Message("tool", ("see", PNG), call_id="c1"), Message("tool", "ok", call_id="c2")
    body = sent(protocol, Message.user(["Read", PDF, notes]), calls, *results)
    wire = import_module(f"greenroom.testing.wire.{protocol}")
    messages = wire.read_request(body)["messages"]
    assert [each.url for message in messages for each in message.attachments] == [PDF.url, PNG.url]
    assert [each.role for each in messages[:4]] == ["user", "assistant", "tool", "tool"]
    assert "café" in messages[0].text


@pytest.mark.parametrize(
    ("field", "enforceable"), [(list[int], True), (dict[str, int], False), (list, False)]
)
def test_anthropic_is_not_given_a_schema_that_it_would_narrow(field, enforceable):
    schema = {"type": "object", "properties": {"x": TypeAdapter(field).json_schema()}}
    assert can_enforce(schema) == enforceable
