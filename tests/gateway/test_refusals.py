"""What a request does after a provider refuses an optional thing, or an attachment."""
# ruff: noqa: E501

import json

import pytest

from greenroom import Endpoint, File, Image, Message, ModelError, ModelSettings, ToolCall
from greenroom.models.attachments import without_refused
from greenroom.models.failures import refusal
from greenroom.models.gateway import adapt
from greenroom.models.protocols.choice import choose_protocol
from greenroom.models.refusals import RULES
from greenroom.testing import call, fail
from greenroom.tools.tool import ToolSpec
from tests.gateway.rig import asking, attempt, read, written
from tests.gateway.test_formats import RESPONSES

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOOL = ToolSpec(name="f", description="", parameters={})
PDF, PNG = File.from_bytes(b"%PDF", "application/pdf", "a.pdf"), Image.from_bytes(b"PNG")
HI = Message.user("Hi")
LOOP = (
    HI,
    Message("assistant", "", (ToolCall("call_1", "f"),)),
    Message("tool", ("ok", PDF), call_id="call_1"),
)
SETTINGS = {
    "temperature": 0.7,
    "top_p": 0.9,
    "seed": 1,
    "stop": ("x",),
    "parallel_tool_calls": False,
}


def refused(message, status=400):
    return refusal(status, json.dumps({"error": {"message": message}}))


# The protocol, what was refused before, the error, the rule, and what goes (-) or comes (+).
CASES = [
    ("auto", "", "To use function tools, use /v1/responses", "protocol", '+"store"'),
    ("chat", "", "This response_format type is unavailable", "json_schema", "-response_format"),
    ("gemini", "", "Function calling with a response mime type is unsupported", "json_schema", "+ANY"),
    ("chat", "json_schema", "Thinking mode does not support this tool_choice", "forced_tool", '-"required"'),
    ("anthropic", "json_schema", "Thinking may not be enabled when tool_choice forces tool use.", "forced_tool", '-"any"'),
    ("chat", "", "Function call is missing a thought_signature", "unsigned_calls", "+skip_thought"),
    ("chat", "", "The reasoning_content in the thinking mode must be passed back", "calls_without_reasoning", "+reasoning_content"),
    ("chat", "", "Tool call id was call_1 but must be a-z, with a length of 9", "call_ids", "-call_1"),
    ("chat", "", "Unexpected role 'user' after role 'tool'", "user_after_tool", '+"OK"'),
    ("chat", "", "Input tag 'file' does not match 'document_url'", "file_part", "+document_url"),
    ("anthropic", "", "Invalid `signature` in `thinking` block", "signatures", "-SEALED"),
    ("responses", "", "The encrypted content gAAA could not be verified", "signatures", "-SEALED"),
    ("responses", "", "Encrypted content is not supported with this model", "encrypted_reasoning", '-"include"'),
    ("anthropic", "", "`temperature` and `top_p` cannot both be specified", "top_p", "-top_p"),
    ("anthropic", "", "`temperature` may only be 1 when thinking is enabled", "temperature", "-temperature"),
    ("responses", "", "Unsupported parameter: 'temperature'", "temperature", "-temperature"),
    ("chat", "", "Unknown name seed", "seed", "-seed"),
    ("chat", "", "Unsupported parameter: 'stop'", "stop", '-"stop"'),
    ("chat", "", "Unknown parameter parallel_tool_calls", "parallel_tool_calls", "-parallel"),
    ("chat", "", "Unrecognized request argument: max_completion_tokens", "token_limit_name", '+"max_tokens"'),
    ("anthropic", "", "cache_control: Extra inputs are not permitted", "automatic_cache", '+"cache_control": {"type": "ephemeral"}}]}]'),
    ("responses", "", "Unknown parameter: prompt_cache_key", "cache", "-prompt_cache_key"),
    ("responses", "", "You must be verified to generate reasoning summaries", "reasoning_summary", '-"summary": "auto"'),
    ("anthropic", "", "The last turn must start with a thinking block", "thinking_this_turn", "-adaptive"),
    ("anthropic", "", "adaptive thinking is not supported on this model", "effort_level", "+budget_tokens"),
    ("gemini", "", "Thinking level is not supported for this model", "effort_level", "+thinkingBudget"),
    ("chat", "", "Unrecognized request argument: reasoning_effort", "reasoning_effort", "-reasoning_effort"),
    ("chat", "", "messages.1: property 'reasoning' is unsupported", "provider_fields", "-SEALED"),
]  # fmt: skip


@pytest.mark.parametrize(("protocol", "before", "error", "feature", "difference"), CASES)
def test_each_refusal_has_its_rule(protocol, before, error, feature, difference):
    author = protocol.replace("auto", "chat")
    own = (read(author, RESPONSES[author]).message, Message("tool", "ok", call_id="c1"))
    request = asking(messages=(HI, *own, *LOOP), tools=(TOOL,), output_schema=SCHEMA)
    if protocol == "anthropic" and not before:  # Its schemas need the SDK, which is slow to load.
        request = asking(messages=request.messages, tools=request.tools)
    options = SETTINGS | {"reasoning_effort": "high", "max_output_tokens": 9000}
    first = attempt(protocol, request, refused=before.split(), **options)
    second, _ = adapt(first, refused(error))
    has = [difference[1:] in json.dumps(written(each)) for each in (first, second)]
    assert second.refused - first.refused == {feature}
    assert has == ([False, True] if difference[0] == "+" else [True, False])


def test_a_rule_that_would_change_nothing_is_not_applied():
    for rule in RULES:
        assert adapt(attempt(), refused(rule.feature.replace("_", " "), 404)) is None
    assert adapt(attempt(), refused("temperature is not supported")) is None


def test_the_default_limit_on_output_is_lowered_and_the_hosts_own_is_not():
    error = refused("max_tokens: 32000 > 8192, which is the maximum allowed")
    assert written(adapt(attempt("anthropic"), error)[0])["max_tokens"] == 4096
    assert adapt(attempt("anthropic", max_output_tokens=32000), error) is None


def test_a_model_without_tools_is_shown_the_schema_in_its_prompt():
    first = attempt("chat", asking(output_schema=SCHEMA), refused=["json_schema"])
    body = written(adapt(first, refused("this model does not support tools"))[0])
    assert ("tools" in body, '"n"' in body["messages"][0]["content"]) == (False, True)


@pytest.mark.parametrize(
    ("url", "settings", "protocol"),
    [
        ("https://api.openai.com/v1", {}, "responses"),
        ("https://api.openai.com/v1", {"seed": 0}, "chat"),
        ("https://api.openai.com/v1", {"stop": ("x",)}, "chat"),
        ("https://api.openai.com/v1", {"extra_body": {"n": 1}}, "chat"),
        ("https://api.openai.com.example/v1", {}, "chat"),
        ("https://api.anthropic.com/v1/", {}, "anthropic"),
        ("https://api.anthropic.com/v1/", {"extra_body": {"n": 1}}, "chat"),
        ("https://api.anthropic.com", {"extra_body": {"n": 1}}, "anthropic"),
        ("https://generativelanguage.googleapis.com", {}, "gemini"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", {}, "chat"),
    ],
)
def test_auto_picks_by_host_and_keeps_chat_for_what_was_written_for_it(url, settings, protocol):
    assert choose_protocol(Endpoint(url), ModelSettings(**settings), frozenset()) == protocol


async def test_auto_moves_to_responses_when_told_and_stays_there(connect):
    gateway, server = await connect([fail(400, "use /v1/responses"), "one", "two"])
    for _ in range(2):
        await gateway.complete(asking())
    assert server.protocols == ["chat", "responses", "responses"]


async def test_a_server_without_responses_is_asked_on_chat_without_reasoning(connect):
    gateway, server = await connect([fail(400, "use /v1/responses"), fail(404), "ok"])
    await gateway.complete(asking())
    assert (server.protocols[-1], server.bodies[-1]["reasoning_effort"]) == ("chat", "none")


async def test_a_refused_value_is_remembered_and_announced_and_other_values_still_go(connect):
    gateway, server = await connect([fail(400, "temperature is at most 1"), "a", "b", "c"])
    events = []
    for value in (1.5, 1.5, 0.5):
        await gateway.complete(
            asking(settings=ModelSettings(temperature=value)), None, events.append
        )
    assert [body.get("temperature") for body in server.bodies] == [1.5, None, None, 0.5]
    assert [(each.change, each.wait) for each in events] == [("leaves out temperature", 0)]


async def test_a_provider_that_refuses_schemas_and_forcing_is_offered_the_tool(connect):
    script = [fail(400, "no json_schema"), fail(400, "no tool_choice"), call("final_result", n=1)]
    gateway, _ = await connect(script)
    assert (await gateway.complete(asking(output_schema=SCHEMA))).message.text == '{"n": 1}'


def test_only_the_link_that_the_error_names_is_replaced_by_a_note():
    gone, good = Image("http://127.0.0.1:1/gone.png"), Image("http://127.0.0.1:1/good.png")
    messages = (Message.user([gone, good, PNG]), Message.assistant("Cats."), HI)
    noted, _ = without_refused(messages, refused(f"Error while downloading {gone.url}."))
    assert noted[0].attachments == (good, PNG)
    assert "could not be shown" in noted[0].text
    noted, _ = without_refused(messages, refused("Cannot fetch content from the provided URL."))
    assert noted[0].attachments == (PNG,)


async def test_a_model_that_takes_no_images_is_told_of_a_tools_image(connect):
    gateway, server = await connect([fail(500, "image input is not supported"), "I cannot see."])
    await gateway.complete(
        asking(messages=(*LOOP[:2], Message("tool", ("ok", PNG), call_id="call_1")))
    )
    assert "could not be shown" in server.bodies[1]["messages"][-1]["content"]


async def test_a_prompts_file_is_never_dropped_but_another_model_may_take_it(serve, open_gateway):
    blind, able = await serve(lambda _: fail(400, "file parts are unsupported")), await serve(["9"])
    endpoints = {"blind": Endpoint(blind.base_url), "able": Endpoint(able.base_url)}
    gateway, prompt = open_gateway(None, endpoints, model="m"), (Message.user(["Total?", PDF]),)
    with pytest.raises(ModelError, match=r"could not take the prompt's file 'a\.pdf'"):
        await gateway.complete(asking(messages=prompt, endpoints=("blind",)))
    await gateway.complete(asking(messages=prompt, endpoints=("blind", "able")))
    assert able.model.requests[0].messages == prompt
