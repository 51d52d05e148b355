import json

import pytest
from pydantic import TypeAdapter

from greenroom.base.settings import ModelSettings
from greenroom.models.messages import Image, Message, ToolCall
from greenroom.models.model import ModelError
from greenroom.testing import call, fail
from greenroom.tools.tool import ToolSpec
from tests.gateway.rig import RecordingStream, asking

LOOKUP = ToolSpec(name="lookup", description="Find it.", parameters={"type": "object"})
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


async def test_a_conversation_is_sent_in_the_chat_completions_format(connect):
    gateway, server = await connect(["ok"])
    messages = (
        Message("system", "Be brief."),
        Message.user(["What is this?", Image("data:image/png;base64,AA==", "low")]),
        Message("assistant", "", (ToolCall("c1", "lookup", '{"q": "é"}'),)),
        Message("tool", "a cat", call_id="c1"),
    )
    await gateway.complete(asking(messages=messages, tools=(LOOKUP,), model="big"))
    image = {"type": "image_url", "image_url": {"url": messages[1].content[1].url, "detail": "low"}}
    called = {"name": "lookup", "arguments": '{"q": "é"}'}
    offered = {"name": "lookup", "description": "Find it.", "parameters": {"type": "object"}}
    assert server.bodies == [
        {
            "model": "big",
            "tools": [{"type": "function", "function": offered}],
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]},
                {
                    "role": "assistant",
                    "content": None,
                    "tool_calls": [{"id": "c1", "type": "function", "function": called}],
                },
                {"role": "tool", "content": "a cat", "tool_call_id": "c1"},
            ],
        }
    ]
    assert server.model.requests[0].messages == messages


async def test_sending_a_message_does_not_change_how_it_compares_or_is_stored(connect):
    gateway, _ = await connect(["ok"])
    request = asking("hi")
    await gateway.complete(request)
    stored = TypeAdapter(Message).dump_json
    assert request.messages[0] == Message.user("hi")
    assert stored(request.messages[0]) == stored(Message.user("hi"))


async def test_settings_lie_over_the_endpoints_and_none_removes_a_field(connect):
    base = ModelSettings(temperature=1, seed=7, extra_body={"top_k": 5, "stream_options": None})
    gateway, server = await connect(
        ["ok"], endpoint={"settings": base, "max_tokens_field": "max_tokens"}
    )
    settings = ModelSettings(temperature=0, max_output_tokens=9, parallel_tool_calls=False)
    await gateway.complete(asking(settings=settings), RecordingStream())
    sent = {name: value for name, value in server.bodies[0].items() if name != "messages"}
    assert sent == {
        "model": "m",
        "stream": True,
        "temperature": 0,
        "max_tokens": 9,
        "seed": 7,
        "top_k": 5,
    }


@pytest.mark.parametrize(
    ("extra_body", "cause"), [({"messages": []}, "messages"), ({"x": object()}, "as JSON")]
)
async def test_an_extra_body_that_cannot_be_sent_is_refused(connect, extra_body, cause):
    gateway, server = await connect([])
    with pytest.raises(ModelError, match=cause):
        await gateway.complete(asking(settings=ModelSettings(extra_body=extra_body)))
    assert (server.bodies, gateway.in_flight) == ([], 0)


async def test_awkward_text_stays_text_in_headers_and_body(connect):
    name = "é\r\nX-Extra: 1"
    gateway, server = await connect({name: ["ok"]})
    history = (Message.user("bad \udc80 name"), Message("assistant", "", (ToolCall("1", "a b"),)))
    await gateway.complete(asking(agent=name, messages=history))
    user, assistant = server.model.requests[0].messages
    assert "x-extra" not in server.headers[0]
    assert (user.text, assistant.tool_calls[0].name) == ("bad ? name", "a_b")


async def test_an_output_schema_is_sent_as_the_response_format(connect):
    gateway, server = await connect([{"n": 1}])
    reply = await gateway.complete(asking(output_schema=SCHEMA))
    assert json.loads(reply.message.text) == {"n": 1}
    assert server.model.requests[0].output_schema == SCHEMA


async def test_output_by_tool_becomes_the_replys_text(connect):
    early = [call("lookup"), call("final_result", n=0)]
    gateway, server = await connect(
        [early, ["Here.", call("final_result", n=1)]], endpoint={"structured_output": "tool"}
    )
    request, heard = asking(output_schema=SCHEMA, tools=(LOOKUP,)), RecordingStream()
    first = await gateway.complete(request)
    last = await gateway.complete(request, heard)
    assert [each.name for each in first.message.tool_calls] == ["lookup"]
    assert (last.message.text, last.message.tool_calls) == ('{"n": 1}', ())
    assert (heard.text, last.finish_reason) == ('{"n": 1}', "stop")
    assert server.bodies[0]["tool_choice"] == "required"
    assert server.model.requests[0].tools[1].parameters == SCHEMA


async def test_the_output_tool_never_takes_the_name_of_a_real_one(connect):
    mine = ToolSpec(name="final_result", description="", parameters={})
    gateway, _ = await connect([call("final_result")], endpoint={"structured_output": "tool"})
    reply = await gateway.complete(asking(output_schema=SCHEMA, tools=(mine,)))
    assert [each.name for each in reply.message.tool_calls] == ["final_result"]


async def test_an_endpoint_that_refuses_schemas_is_asked_by_tool_from_then_on(connect):
    answer = call("final_result", n=1)
    gateway, server = await connect([fail(400, "response_format is unavailable"), answer, answer])
    for _ in range(2):
        assert (await gateway.complete(asking(output_schema=SCHEMA))).message.text == '{"n": 1}'
    assert ["response_format" in body for body in server.bodies] == [True, False, False]
