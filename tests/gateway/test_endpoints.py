import asyncio
import logging
import subprocess
import sys
import traceback

import pytest

from greenroom.base.errors import InvalidInput
from greenroom.models import Endpoint, Gateway
from greenroom.models.model import ModelError
from greenroom.testing import fail, raw
from tests.gateway.rig import asking, until, whole

KEY = "sk-test-0123456789abcdef"
OURS, THEIRS = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"


@pytest.mark.slow
def test_importing_the_gateway_or_the_test_kit_loads_no_http_library():
    code = (
        "import sys, greenroom.models, greenroom.testing\n"
        "assert not {'openai', 'aiohttp', 'httpx2', 'anthropic', 'genai_prices'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_model_name_alone_is_no_endpoint():
    assert Endpoint.from_environment(model="m") is None


@pytest.mark.parametrize(
    ("own_url", "arguments", "url", "key"),
    [
        (OURS, {}, OURS, KEY),
        (OURS, {"base_url": OURS + "/"}, OURS, KEY),
        (OURS, {"base_url": THEIRS}, THEIRS, None),
        (OURS, {"api_key": "mine"}, OURS, "mine"),
        (OURS, {"api_key": ""}, OURS, None),
        ("", {"base_url": THEIRS}, THEIRS, None),
        ("", {}, "https://api.openai.com/v1", KEY),
    ],
)
def test_the_environments_key_goes_only_to_the_environments_url(
    monkeypatch, own_url, arguments, url, key
):
    monkeypatch.setenv("OPENAI_BASE_URL", own_url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("GREENROOM_MODEL", "m")
    assert Endpoint.from_environment(**arguments) == Endpoint(url, api_key=key, model="m")


def test_values_as_people_paste_them_are_tidied():
    assert Endpoint(f" {OURS}/chat/completions/\n", api_key=f"{KEY}\n") == Endpoint(
        OURS, api_key=KEY
    )


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:8000"},
        {"base_url": KEY},
        {"base_url": "http://host:port"},
        {"base_url": f"http://me:{KEY}@host"},
        {"base_url": f"http://host?key={KEY}"},
        {"api_key": f"{KEY}\nmore"},
        {"headers": {"x-key": f"{KEY}\r\nx: y"}},
        {"headers": {f"key: {KEY}": ""}},
        {"timeout": 0},
        {"structured_output": "json"},
        {"protocol": "claude"},
        {"client": KEY},
    ],
)
def test_a_bad_endpoint_is_refused_without_repeating_its_key(options):
    with pytest.raises(InvalidInput) as caught:
        Endpoint(**options)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    "options", [{"endpoints": {"a": OURS}}, {"endpoints": [OURS]}, {"max_requests": 0}]
)
def test_a_bad_gateway_is_refused(options):
    with pytest.raises(InvalidInput):
        Gateway(**options)


async def test_with_no_endpoint_the_error_names_the_variables(open_gateway):
    with pytest.raises(ModelError, match=r"OPENAI_BASE_URL.*OPENAI_API_KEY.*GREENROOM_MODEL") as e:
        await open_gateway().complete(asking())
    assert e.value.kind == "no_endpoint"


async def test_with_no_model_nothing_is_sent(connect):
    gateway, server = await connect([], endpoint={"model": None})
    with pytest.raises(ModelError, match="GREENROOM_MODEL"):
        await gateway.complete(asking())
    assert not server.bodies


async def test_the_gateways_model_serves_an_endpoint_that_names_none(connect):
    gateway, _ = await connect(["ok"], endpoint={"model": None}, model="usual")
    assert (await gateway.complete(asking())).model == "usual"


async def test_nothing_in_the_environment_reaches_an_endpoint(connect, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: {KEY}\nX-Key: {KEY}")
    gateway, server = await connect(["ok"])
    await gateway.complete(asking())
    assert KEY not in str(server.headers)
    assert "authorization" not in server.headers[0]


async def test_a_local_server_is_reached_without_a_proxy(connect, serve, monkeypatch):
    proxy = await serve([])
    monkeypatch.setenv("http_proxy", proxy.base_url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    gateway, _ = await connect(["direct"])
    assert (await gateway.complete(asking())).message.text == "direct"


async def test_each_tenant_sends_its_own_key_and_nobody_elses_cookie(serve, open_gateway):
    cookie = raw(*whole(content="ok").chunks, headers={"set-cookie": "who=a; Path=/"})
    server = await serve(lambda _: cookie)
    # aiohttp keeps cookies only for hosts that have a name.
    url = server.base_url.replace("127.0.0.1", "localhost")

    async def endpoints(name, scope):
        return Endpoint(url, api_key=f"{name}-{scope.tenant}", model="m")

    gateway = open_gateway(None, endpoints)
    for tenant in "ab":
        await gateway.complete(asking(tenant=tenant))
    assert [(each["authorization"], each.get("cookie")) for each in server.headers] == [
        ("Bearer default-a", None),
        ("Bearer default-b", None),
    ]


@pytest.mark.parametrize("options", [{"api_key": KEY}, {"headers": {"Api-Key": KEY}}])
@pytest.mark.parametrize(
    "echo",
    [
        fail(401, f"Incorrect key: {KEY}"),
        fail(401, "Incorrect key: sk-test-****cdef."),
        fail(500, "x" * 470 + KEY),
        raw(f"not JSON {KEY}", headers={"content-type": "text/html"}),
    ],
)
async def test_a_key_that_the_provider_echoes_appears_nowhere(connect, caplog, options, echo):
    caplog.set_level(logging.DEBUG)
    gateway, server = await connect(lambda _: echo, endpoint=options)
    with pytest.raises(ModelError) as caught:
        await gateway.complete(asking())
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert KEY in str(server.headers[0])
    assert "sk-" not in shown + repr(Endpoint(**options))
    assert caught.value.__context__ is None


@pytest.mark.parametrize("fault", [fail(500), fail(401), fail(429, retry_after=999)])
async def test_a_request_falls_back_only_to_the_endpoints_it_lists(serve, open_gateway, fault):
    down, spare, unlisted = await serve(lambda _: fault), await serve(["ok"]), await serve([])
    gateway = open_gateway(
        Endpoint(down.base_url, model="usual"),
        {"spare": Endpoint(spare.base_url, model="small"), "other": Endpoint(unlisted.base_url)},
    )
    reply = await gateway.complete(asking(model="big", endpoints=("default", "spare")))
    with pytest.raises(ModelError):
        await gateway.complete(asking())
    assert (down.bodies[0]["model"], reply.model) == ("big", "small")
    assert (len(spare.bodies), unlisted.bodies) == (1, [])


@pytest.mark.parametrize("names", [("default", "spare"), ("default", "sprae")])
async def test_a_fault_of_the_request_itself_reaches_no_fallback(serve, open_gateway, names):
    first, spare = await serve([fail("context_overflow")]), await serve([])
    gateway = open_gateway(Endpoint(first.base_url), {"spare": Endpoint(spare.base_url)})
    with pytest.raises(ModelError) as caught:
        await gateway.complete(asking(model="m", endpoints=names))
    assert caught.value.kind == ("context_overflow" if "spare" in names else "no_endpoint")
    assert not spare.bodies


async def test_a_name_that_the_factory_lacks_is_passed_over(serve, open_gateway):
    server = await serve(["ok"])

    async def endpoints(name, scope):
        return Endpoint(server.base_url, model="m") if name == "shared" else None

    gateway = open_gateway(None, endpoints)
    assert (await gateway.complete(asking(endpoints=("own", "shared")))).message.text == "ok"
    with pytest.raises(ModelError, match="no endpoint is named 'own'"):
        await gateway.complete(asking(endpoints=("own",)))


@pytest.mark.parametrize(
    ("how", "cause"), [("raise", "KeyError"), ("hang", "TimeoutError"), ("text", "a str")]
)
async def test_a_faulty_factory_is_a_typed_error_without_its_text(open_gateway, clock, how, cause):
    async def endpoints(name, scope):
        if how == "raise":
            raise KeyError(KEY)
        return await asyncio.Event().wait() if how == "hang" else KEY

    reply = asyncio.create_task(open_gateway(None, endpoints).complete(asking()))
    await until(lambda: reply.done() or clock.pending_timers)
    await clock.advance(30)
    with pytest.raises(ModelError, match=cause) as caught:
        await reply
    assert caught.value.kind == "endpoint_failed"
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("variables", "model", "url", "key"),
    [
        ("ANTHROPIC OPENAI", "claude-sonnet-4-5", "https://api.anthropic.com", "ANTHROPIC"),
        ("ANTHROPIC OPENAI", "gpt-5", "https://api.openai.com/v1", "OPENAI"),
        ("GOOGLE", "gemini-2.5-pro", "https://generativelanguage.googleapis.com", "GOOGLE"),
        ("OPENROUTER OPENAI", "openai/gpt-5", "https://openrouter.ai/api/v1", "OPENROUTER"),
        ("GROQ", "llama-3.3-70b", "https://api.groq.com/openai/v1", "GROQ"),
        ("ANTHROPIC", "gpt-5", None, None),
        ("ANTHROPIC GROQ", None, None, None),
    ],
)
def test_a_key_and_a_models_name_are_enough(monkeypatch, variables, model, url, key):
    for name in variables.split():
        monkeypatch.setenv(f"{name}_API_KEY", name)
    expected = url and Endpoint(url, api_key=key, model=model)
    assert Endpoint.from_environment(model=model) == expected


def test_a_providers_key_goes_to_no_other_url_and_never_replaces_a_tenants(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("GREENROOM_MODEL", "claude-sonnet-4-5")
    assert Endpoint.from_environment(base_url=THEIRS, protocol="anthropic").api_key is None
    assert Endpoint.from_environment(base_url="https://api.anthropic.com").api_key == KEY
    assert Endpoint.from_environment(only_openai=True) is None
    monkeypatch.setenv("ANTHROPIC_BASE_URL", OURS)
    assert Endpoint.from_environment().protocol == "anthropic"
