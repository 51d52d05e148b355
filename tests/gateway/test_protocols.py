"""Whole runs in each protocol, through its maker's SDK, against scripted servers."""

import json
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from itertools import permutations

import pytest
from pydantic import BaseModel

from greenroom import (
    Approve,
    Definition,
    Endpoint,
    Image,
    Message,
    ModelError,
    ModelReply,
    Retry,
    Runtime,
    Usage,
    tool,
)
from greenroom.testing import call, cut, fail, raw, think
from greenroom.testing.wire.common import signature
from tests.gateway.rig import PROTOCOLS, RecordingStream, asking

pytestmark = pytest.mark.slow

KEY = "sk-test-0123456789abcdef"
CLERK = Definition(name="clerk", prompt="Be brief.", tools=["lookup"])


@tool
async def lookup(order: int) -> str:
    """Look an order up."""
    return f"order {order} has shipped"


class Count(BaseModel):
    n: int


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def start(serve, stack, protocol):
    async def start(script, **options):
        server = await serve(script)
        options = {"definitions": [CLERK], "tools": [lookup], "model": "m"} | options
        runtime = Runtime(base_url=server.base_url, api_key=KEY, protocol=protocol, **options)
        return await stack.enter_async_context(runtime), server

    return start


async def test_a_tool_loop_runs_whole_and_streamed_and_its_reasoning_goes_back(start, protocol):
    looking = [think("Look it up."), "Wait. ", call("lookup", order=7), call("lookup", order=8)]
    rt, server = await start([looking, "Both have."] * 2)
    whole = await rt.run("clerk", "Shipped?")
    streamed = await (await rt.start("clerk", "Shipped?")).result()
    assert (whole.output, streamed.output) == ("Both have.", "Both have.")
    assert whole.usage == streamed.usage
    assert server.protocols == [protocol] * 4
    sealed = "Look it up." if protocol == "chat" else signature("Look it up.")
    for body, request in list(zip(server.bodies, server.model.requests, strict=True))[1::2]:
        assert sealed in json.dumps(body)
        assert [(each.role, each.text) for each in request.messages] == [
            ("system", "Be brief."),
            ("user", "Shipped?"),
            ("assistant", "Wait. "),
            ("tool", "order 7 has shipped"),
            ("tool", "order 8 has shipped"),
        ]
        assert [each.name for each in request.tools] == ["lookup"]


async def test_reasoning_goes_back_exactly_from_another_process(serve, protocol, tmp_path):
    server = await serve([[think("Ask first."), call("lookup", order=7)], "Done."])
    options = {"base_url": server.base_url, "api_key": KEY, "protocol": protocol, "model": "m"}
    options |= {"definitions": [CLERK], "tools": [replace(lookup, approval=True)]}
    async with Runtime(store=tmp_path / "runs.db", **options) as rt:
        waiting = await rt.run("clerk", "Shipped?")
    async with Runtime(store=tmp_path / "runs.db", **options) as rt:
        run = await rt.get_run(waiting.run_id)
        await run.answer(waiting.pauses[0].id, Approve())
        assert (await run.result()).output == "Done."
    sealed = "Ask first." if protocol == "chat" else signature("Ask first.")
    assert sealed in json.dumps(server.bodies[1])


async def test_a_tool_loop_falls_back_between_any_two_protocols(serve, stack):
    begun = [think("A private thought."), call("lookup", order=7)]
    down, spare = await serve([begun, fail("quota_exceeded")] * 12), await serve(["Shipped."] * 12)
    endpoints = {
        f"{side}-{name}": Endpoint(server.base_url, protocol=name, api_key=KEY, model="m")
        for side, server in (("down", down), ("spare", spare))
        for name in PROTOCOLS
    }
    rt = await stack.enter_async_context(
        Runtime(definitions=[CLERK], tools=[lookup], endpoints=endpoints)
    )
    for first, second in permutations(PROTOCOLS, 2):
        result = await rt.run("clerk", "Shipped?", endpoints=[f"down-{first}", f"spare-{second}"])
        sent, (*_, asked, answered) = (
            json.dumps(spare.bodies[-1]),
            spare.model.requests[-1].messages,
        )
        assert (result.output, spare.protocols[-1]) == ("Shipped.", second)
        assert answered.call_id == asked.tool_calls[0].id
        assert "private" not in sent
        assert signature("A private thought.") not in sent
        assert ("thoughtSignature" in sent) == (second == "gemini")


async def test_typed_output_comes_by_schema_or_by_tool(start):
    refusal = fail(400, "json_schema is not supported")
    rt, server = await start([{"n": 1}, refusal, [think("Two."), call("final_result", n=2)]])
    assert (await rt.run("clerk", "Count", output_type=Count)).output == Count(n=1)
    assert (await rt.run("clerk", "Count", output_type=Count)).output == Count(n=2)
    assert server.model.requests[0].output_schema["required"] == ["n"]


async def test_usage_counts_the_cache_and_thinking_and_has_a_cost(connect, protocol):
    stored = 0 if protocol == "gemini" else 200
    usage = Usage(1, 1000, 100, 300, 40, cache_write_tokens=stored)
    reply = ModelReply(Message.assistant("Hi"), "claude-sonnet-4-5", usage)
    gateway, _ = await connect([reply, reply], endpoint={"protocol": protocol, "api_key": KEY})
    cost = Decimal("0.00384" if stored else "0.00369")
    for stream in (None, RecordingStream()):
        assert (await gateway.complete(asking(), stream)).usage == replace(usage, cost=cost)


async def test_retries_error_kinds_and_limits_are_shared(connect, protocol):
    script = [fail(500), cut("half"), "whole", fail(401, f"bad key {KEY}"), "x" * 9000]
    options = {"protocol": protocol, "api_key": KEY, "max_response_bytes": 8000}
    gateway, server = await connect(script, endpoint=options)
    stream = RecordingStream()
    await gateway.complete(asking(), stream)
    assert stream.events == ["half", None, "whole"]
    for kind in ("unauthorized", "response_too_large"):
        with pytest.raises(ModelError) as caught:
            await gateway.complete(asking())
        assert (caught.value.kind, KEY in str(caught.value)) == (kind, False)
    assert len(server.bodies) == 5


async def test_each_tenant_sends_its_own_key_and_nothing_of_the_environment(
    serve, open_gateway, protocol, monkeypatch
):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"X-Key: {KEY}")
    server = await serve(lambda _: "ok")

    async def endpoints(name, scope):
        key = None if scope.tenant == "none" else f"key-of-{scope.tenant}"
        return Endpoint(server.base_url, protocol=protocol, api_key=key, model="m")

    gateway = open_gateway(None, endpoints)
    for tenant in ("a", "b", "none"):
        await gateway.complete(asking(tenant=tenant))
    keys = [[v.split()[-1] for v in each.values() if "key-of" in v] for each in server.headers]
    assert keys == [["key-of-a"], ["key-of-b"], []]
    assert KEY not in str(server.headers)
    assert "unused" not in str(server.headers)


def own_client(protocol, url):
    if protocol == "anthropic":
        from anthropic import AsyncAnthropic

        return AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key=KEY)
    if protocol == "gemini":
        from google import genai

        options = {"base_url": url.removesuffix("/v1")}
        return genai.Client(vertexai=False, api_key=KEY, http_options=options).aio
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=url, api_key=KEY)


async def test_a_hosts_own_client_is_used_with_the_gateways_retries(
    serve, open_gateway, stack, protocol
):
    server = await serve([fail(503), "one", cut("half"), "two", fail(401, f"bad key {KEY}")])
    client = await stack.enter_async_context(own_client(protocol, server.base_url))
    gateway = open_gateway(Endpoint(client=client, protocol=protocol, model="m"))
    assert (await gateway.complete(asking())).message.text == "one"
    assert (await gateway.complete(asking(), RecordingStream())).message.text == "two"
    with pytest.raises(ModelError) as caught:
        await gateway.complete(asking())
    assert (caught.value.kind, KEY in str(caught.value)) == ("unauthorized", False)
    assert server.protocols == [protocol] * 5
    assert all(KEY in str(headers) for headers in server.headers)


@pytest.fixture
def cloud(stack):
    """A server that takes any path, as the clouds have paths of their own."""
    from aiohttp import web

    async def cloud(reply):
        seen = []

        async def handle(request):
            seen.append((request.path_qs, request.headers, await request.json()))
            return web.Response(body=b"".join(reply.chunks), headers=reply.headers)

        runner = web.ServerRunner(web.Server(handle))
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}", seen

    return cloud


def as_json(body):
    return raw(json.dumps(body), headers={"content-type": "application/json"})


CHAT = as_json({"choices": [{"message": {"content": "Hi"}}]})
CLAUDE = as_json({"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"})
GEMINI = as_json({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]})


async def test_an_azure_url_keeps_its_version_and_names_the_model(cloud, open_gateway):
    url, seen = await cloud(CHAT)
    path = "/openai/deployments/big/chat/completions?api-version=2025-04-01-preview"
    reply = await open_gateway(Endpoint(url + path, api_key=KEY)).complete(asking())
    assert (reply.model, seen[0][0], seen[0][1]["api-key"]) == ("big", path, KEY)


async def test_azure_signs_in_through_its_own_client(cloud, open_gateway, stack):
    from openai import AsyncAzureOpenAI

    url, seen = await cloud(CHAT)
    client = AsyncAzureOpenAI(
        azure_endpoint=url, api_version="1", azure_ad_token_provider=lambda: KEY
    )
    await stack.enter_async_context(client)
    await open_gateway(Endpoint(client=client, model="big")).complete(asking())
    assert seen[0][0] == "/openai/deployments/big/chat/completions?api-version=1"
    assert seen[0][1]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("host", ["Bedrock", "Vertex"])
async def test_claude_is_reached_through_a_clouds_client(cloud, open_gateway, stack, host):
    import anthropic

    url, seen = await cloud(CLAUDE)
    if host == "Bedrock":
        client = anthropic.AsyncAnthropicBedrock(base_url=url, api_key=KEY, aws_region="r")
    else:
        place = {"region": "r", "project_id": "p"}
        client = anthropic.AsyncAnthropicVertex(base_url=url, access_token=KEY, **place)
    await stack.enter_async_context(client)
    reply = await open_gateway(Endpoint(client=client, model="claude")).complete(asking())
    [(path, headers, body)] = seen
    assert (reply.message.text, headers["authorization"]) == ("Hi", f"Bearer {KEY}")
    assert ("/claude" in path, "model" in body, "anthropic_version" in body) == (True, False, True)


async def test_gemini_is_reached_through_a_vertex_client(cloud, open_gateway, stack):
    from google import genai

    url, seen = await cloud(GEMINI)
    client = genai.Client(vertexai=True, api_key=KEY, http_options={"base_url": url})
    await stack.enter_async_context(client.aio)
    reply = await open_gateway(Endpoint(client=client, model="gemini")).complete(asking())
    assert reply.message.text == "Hi"
    assert seen[0][0].endswith("/publishers/google/models/gemini:generateContent")


async def test_reasoning_arguments_and_retries_are_signals(start):
    script = [fail(429, retry_after=0.02), [think("Look it up."), call("lookup", order=7)], "Yes."]
    rt, _ = await start(script, retry=Retry(first_delay=0))
    seen = defaultdict(list)
    async for signal in (await rt.start("clerk", "Shipped?")).signals():
        seen[signal.type].append(signal.data)
    assert "".join(each.text for each in seen["model.reasoning"]) == "Look it up."
    assert [each.reasoning for each in seen["model.replied"]] == ["Look it up.", ""]
    assert json.loads("".join(each.text for each in seen["model.arguments"])) == {"order": 7}
    assert {(each.index, each.tool) for each in seen["model.arguments"]} == {(0, "lookup")}
    assert [(each.kind, 0 < each.wait <= 0.02) for each in seen["model.retry"]] == [
        ("rate_limited", True)
    ]


async def test_a_link_that_has_expired_does_not_break_its_session(start):
    def provider(request):
        is_linked = any(each.attachments for each in request.messages)
        return fail(400, "Unable to download the file.") if is_linked else request.messages[1].text

    rt, _ = await start(["A cat.", provider, provider, provider])
    prompt = ["See", Image("http://127.0.0.1:1/a.png")]
    await rt.run("clerk", prompt, session="s")
    assert "could not be shown" in (await rt.run("clerk", "And now?", session="s")).output
    assert "could not take the prompt's image" in (await rt.run("clerk", prompt)).error.message
