import asyncio
import os
import subprocess
import sys

import openai
import pytest
from pydantic import BaseModel

from greenroom.base.errors import InvalidInput, Refused
from greenroom.base.results import Usage
from greenroom.models import Endpoint, Gateway, Retry
from greenroom.models.endpoint import LOOPBACK_ONLY
from greenroom.models.model import ModelError
from greenroom.testing import (
    ScriptedModel,
    ScriptedServer,
    call,
    cut,
    fail,
    raw,
    refuse_real_endpoints,
    stall,
)
from tests.gateway.rig import RecordingStream, asking, until


class Total(BaseModel):
    n: int


@pytest.fixture(params=["in process", "over a socket"])
async def ask(request):
    """Sends a request to a scripted model, which should behave the same either way."""

    async def over_a_socket(model, asked, stream=None):
        async with ScriptedServer(model) as server:
            gateway = Gateway(Endpoint(server.base_url, model=model.name), retry=Retry(attempts=1))
            try:
                return await gateway.complete(asked, stream)
            finally:
                await gateway.close()

    return ScriptedModel.complete if request.param == "in process" else over_a_socket


async def test_a_reply_is_streamed_by_the_word_and_counted_by_the_word(ask):
    model, heard = (
        ScriptedModel([["Let me  look.", call("find", tool=1), call("log")]]),
        RecordingStream(),
    )
    reply = await ask(model, asking("where is it"), heard)
    assert heard.events == ["Let ", "me  ", "look."]
    assert (reply.model, reply.usage) == ("scripted", Usage(1, 3, 5))
    assert [(each.id, each.name, each.arguments) for each in reply.message.tool_calls] == [
        ("call_1", "find", '{"tool": 1}'),
        ("call_2", "log", "{}"),
    ]


async def test_a_path_wins_over_a_name_and_a_name_over_the_wildcard(ask):
    with ScriptedModel({"lead/clerk": ["path"], "clerk": ["name"], "*": ["any"]}) as model:
        requests = [asking(agent_path="lead/clerk"), asking(), asking(agent="x", agent_path="x")]
        said = [(await ask(model, each)).message.text for each in requests]
    assert said == ["path", "name", "any"]
    assert len(model.requests_from("clerk")) == 2


async def test_functions_and_objects_are_replies(ask):
    async def shout(request):
        return request.messages[-1].text.upper()

    model = ScriptedModel([shout, lambda _: Total(n=1), {"n": 2}])
    said = [(await ask(model, asking("hi"))).message.text for _ in range(3)]
    assert said == ["HI", '{"n": 1}', '{"n": 2}']


@pytest.mark.parametrize(
    ("fault", "kind", "retryable"),
    [
        (fail(429), "rate_limited", True),
        (fail("context_overflow"), "context_overflow", False),
        (fail("quota_exceeded"), "quota_exceeded", False),
        (cut("half"), "connection_failed", True),
    ],
)
async def test_a_fault_has_the_kind_that_the_gateway_gives_it(ask, fault, kind, retryable):
    with pytest.raises(ModelError) as caught:
        await ask(ScriptedModel([fault]), asking())
    assert (caught.value.kind, caught.value.retryable) == (kind, retryable)


@pytest.mark.parametrize(
    ("scripts", "cause"),
    [
        ({"clerk": []}, "'clerk' ran out; the last message was 'hi'"),
        ({"clrek": []}, r"no script for 'clerk'.*\['clrek'\]"),
        ([lambda _: 1 / 0], "raised ZeroDivisionError"),
        ([lambda _: None], "not None"),
    ],
)
async def test_a_faulty_script_fails_the_request_and_the_check(ask, scripts, cause):
    model = ScriptedModel(scripts)
    with pytest.raises(ModelError, match=cause):
        await ask(model, asking())
    with pytest.raises(AssertionError, match=cause):
        model.check()


def test_unused_replies_are_an_error_that_hides_no_other():
    with pytest.raises(AssertionError, match="'clerk' has 2 unused, starting with 'a'"):  # noqa: SIM117
        with ScriptedModel({"clerk": ["a", "b"]}):
            pass
    with pytest.raises(KeyError), ScriptedModel(["a"]):
        raise KeyError


async def test_mistakes_in_setting_up_say_what_to_write():
    with pytest.raises(InvalidInput, match=r"write \['hello'\]"):
        ScriptedModel({"clerk": "hello"})
    with pytest.raises(InvalidInput, match="context_overflow"):
        fail("overflow")
    with pytest.raises(Refused, match="with ScriptedServer"):
        _ = ScriptedServer([]).base_url
    with pytest.raises(ModelError, match="need a ScriptedServer"):
        await ScriptedModel([raw("x")]).complete(asking())


async def test_a_stall_lasts_until_it_is_cancelled(ask):
    heard = RecordingStream()
    reply = asyncio.create_task(ask(ScriptedModel([stall("half")]), asking(), heard))
    await until(lambda: heard.events)
    assert reply.cancel()
    await asyncio.wait([reply])


def test_the_stock_openai_client_can_use_the_server_from_a_plain_test():
    with (
        ScriptedServer([call("find", q=1), "two words", fail(429, retry_after=3)]) as server,
        openai.OpenAI(base_url=server.base_url, api_key="none", max_retries=0) as client,
    ):
        options = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
        (called,) = client.chat.completions.create(**options).choices[0].message.tool_calls
        with client.chat.completions.stream(**options) as stream:
            text = stream.get_final_completion().choices[0].message.content
        with pytest.raises(openai.RateLimitError) as caught:
            client.chat.completions.create(**options)
    assert (called.function.name, text) == ("find", "two words")
    assert caught.value.response.headers["retry-after"] == "3"


@pytest.mark.slow
def test_a_subprocess_finds_the_server_through_its_environment():
    code = (
        "import os, urllib.request as http\n"
        "url = os.environ['OPENAI_BASE_URL'] + '/chat/completions'\n"
        "print(http.urlopen(url, b'{\"messages\": []}').read())"
    )
    with ScriptedServer(["hello"]) as server:
        printed = subprocess.check_output([sys.executable, "-c", code], env=server.environment)
    assert b"hello" in printed


async def test_the_switch_refuses_an_endpoint_that_is_not_loopback(monkeypatch):
    monkeypatch.delenv(LOOPBACK_ONLY)
    # Our own server poses as a remote one, so that a broken switch could reach nothing else.
    monkeypatch.setattr(Endpoint, "is_loopback", False)
    async with ScriptedServer(["ok"]) as server:
        gateway = Gateway(Endpoint(server.base_url, model="m"))
        with refuse_real_endpoints(), pytest.raises(ModelError, match="not loopback"):
            await gateway.complete(asking())
        assert (server.bodies, os.environ.get(LOOPBACK_ONLY)) == ([], None)
        await gateway.complete(asking())
        await gateway.close()


@pytest.mark.parametrize(
    ("host", "expected"),
    [("127.0.0.1", True), ("[::1]:80", True), ("localhost", True), ("127.0.0.1.example", False)],
)
def test_loopback_is_judged_by_the_whole_host(host, expected):
    assert Endpoint(f"http://{host}/v1").is_loopback is expected
