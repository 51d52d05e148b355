"""One server over HTTP, called by tenants who each have their own credentials."""

import asyncio
import json
import os
import socket
import subprocess
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from mcp.client.oauth import BearerAuth, ClientCredentialsAuth

from greenroom import InvalidInput
from greenroom.testing import SignalRecorder
from greenroom.tools.mcp import McpServer, McpUnavailable
from tests.mcp.test_connections import offered, runtime, stdio, use

pytestmark = pytest.mark.slow

TOKENS = {"default": "token-of-host", "acme": "token-of-acme", "bolt": "token-of-bolt"}


class Desk:
    """A server of the 2025 protocol. Like the official examples, it says 400 to a stale session."""

    def __init__(self):
        self.sessions, self.opened, self.most_open = {}, 0, 0
        self.called, self.release, self.closed = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def handle(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        session = request.headers.get("Mcp-Session-Id")
        if not token.startswith("token-"):
            return web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})
        if request.method == "GET":
            return web.Response(status=405)
        if request.method == "DELETE":
            self.sessions.pop(session, None)
            self.closed.set()
            return web.Response()
        message = await request.json()
        reply = {"jsonrpc": "2.0", "id": message.get("id")}
        if message["method"] == "initialize":
            self.opened += 1
            self.sessions[session := str(self.opened)] = token
            self.most_open = max(self.most_open, len(self.sessions))
        elif session not in self.sessions:
            error = {"code": -32000, "message": "Bad Request: No valid session ID provided"}
            return web.json_response({**reply, "error": error}, status=400)
        if "id" not in message:
            return web.Response(status=202)
        result = await self.answer(message["method"], message.get("params"), token, session)
        return web.json_response({**reply, "result": result}, headers={"Mcp-Session-Id": session})

    async def answer(self, method, params, token, session):
        schema = {"inputSchema": {"type": "object"}}
        match method:
            case "initialize":
                about = {"serverInfo": {"name": "desk", "version": "1"}}
                offer = {"capabilities": {"tools": {}, "resources": {}}}
                return {"protocolVersion": "2025-11-25", **about, **offer}
            case "tools/list":
                task = {"name": "research", "execution": {"taskSupport": "required"}, **schema}
                return {"tools": [{"name": "whoami", **schema}, task]}
            case "resources/list":
                return {"resources": [{"uri": "desk://faq", "name": "FAQ"}]}
            case "resources/templates/list":
                return {"resourceTemplates": [{"uriTemplate": "desk://{id}", "name": "Ticket"}]}
            case "resources/read":
                return {"contents": [{"uri": params["uri"], "text": f"{params['uri']} {token}"}]}
        if params["arguments"].get("wait"):
            self.called.set()
            await self.release.wait()
        return {"content": [{"type": "text", "text": f"{token} {session}"}]}

    async def describe_issuer(self, request):
        endpoints = {"token_endpoint": f"{self.base}/token", "authorization_endpoint": self.base}
        return web.json_response({"issuer": self.base, **endpoints})

    async def issue_token(self, request):
        return web.json_response({"access_token": "token-by-oauth", "token_type": "Bearer"})

    def server(self, **options):
        if "auth" not in options:
            options.setdefault("headers", lambda s: {"Authorization": f"Bearer {TOKENS[s.tenant]}"})
        return McpServer("desk", url=f"{self.base}/mcp", **options)


@asynccontextmanager
async def serving_desk():
    desk, app = Desk(), web.Application()
    app.router.add_route("*", "/mcp", desk.handle)
    app.router.add_get("/.well-known/oauth-authorization-server", desk.describe_issuer)
    app.router.add_post("/token", desk.issue_token)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    desk.base = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield desk
    finally:
        await runner.cleanup()


@pytest.fixture
async def desk():
    async with serving_desk() as desk:
        yield desk


async def call_as(rt, tenant, tool="whoami", metadata=None, **arguments):
    prompt = json.dumps([f"mcp__desk__{tool}", arguments])
    return (await rt.run("agent", prompt, tenant=tenant, metadata=metadata)).unwrap()


async def test_two_tenants_call_one_server_with_their_own_tokens_and_sessions(desk):
    async with runtime(desk.server()) as rt:
        answers = await asyncio.gather(*(call_as(rt, name) for name in ["acme", "bolt"] * 3))

    assert [answer.split()[0] for answer in answers] == ["token-of-acme", "token-of-bolt"] * 3
    assert (len(set(answers)), desk.opened) == (2, 3)


async def test_other_headers_in_one_tenant_get_another_session(desk):
    async def headers(scope):
        return {"Authorization": f"Bearer token-{scope.metadata.get('user')}"}

    async with runtime(desk.server(headers=headers)) as rt:
        assert await call_as(rt, "acme", metadata={"user": "a"}) == "token-a 2"
        assert await call_as(rt, "acme", metadata={"user": "b"}) == "token-b 3"


async def test_a_tenant_with_missing_or_wrong_credentials_is_told_and_harms_nobody(desk):
    def headers(scope):
        return {"Authorization": {**TOKENS, "late": "expired-secret"}[scope.tenant]}

    async with runtime(desk.server(headers=headers)) as rt:
        assert "`headers` raised KeyError for the tenant 'new'" in await call_as(rt, "new")
        refused = await call_as(rt, "late")
        assert "401" in refused
        assert "expired-secret" not in refused
        assert (await call_as(rt, "acme")).startswith("token-of-acme")


async def test_tools_are_listed_as_the_tenant_that_the_host_names(desk):
    def headers(scope):
        return {"Authorization": {"acme": "token-of-acme"}[scope.tenant]}

    with pytest.raises(McpUnavailable, match=r"tenant 'default'.*list_as"):
        async with runtime(desk.server(headers=headers)):
            pass
    async with runtime(desk.server(headers=headers, list_as="acme")) as rt:
        assert "mcp__desk__whoami" in await offered(rt)


async def test_an_idle_connection_is_closed_and_the_next_call_opens_another(desk, clock):
    async with runtime(desk.server(idle_timeout=60), clock=clock) as rt:
        for _ in range(2):
            assert await call_as(rt, "acme") == "token-of-acme 2"
            await clock.advance(59)
        await clock.advance(2)
        await desk.closed.wait()

        assert list(desk.sessions.values()) == ["token-of-host"]
        assert await call_as(rt, "acme") == "token-of-acme 3"
    assert (clock.pending_timers, desk.sessions) == (0, {})


async def test_at_the_limit_a_call_waits_for_a_busy_connection_and_then_takes_its_place(desk):
    async with runtime(desk.server(max_connections=1)) as rt:
        first = asyncio.create_task(call_as(rt, "acme", wait=True))
        await desk.called.wait()
        signals = SignalRecorder(rt.bus)
        second = asyncio.create_task(call_as(rt, "bolt"))
        await signals.wait_for("tool.started")
        desk.release.set()

        assert [await first, await second] == ["token-of-acme 2", "token-of-bolt 3"]
    assert desk.most_open == 2  # One of them lists the tools.


@pytest.mark.parametrize("shared", [True, False])
async def test_a_stale_session_that_is_answered_with_400_is_replaced(desk, shared):
    options = {"headers": {"Authorization": "token-of-acme"}} if shared else {}
    async with runtime(desk.server(**options)) as rt:
        before = await call_as(rt, "acme")
        desk.sessions.clear()

        assert await call_as(rt, "acme") == f"token-of-acme {int(before[-1]) + 1}"


async def test_resources_are_read_as_the_tenant_and_a_task_only_tool_is_not_offered(desk):
    async with runtime(desk.server()) as rt:
        names = [name.removeprefix("mcp__desk__") for name in await offered(rt)]
        listed = await call_as(rt, "acme", "list_resources")

        assert names == ["whoami", "list_resources", "read_resource"]
        assert listed == "desk://faq - FAQ\ndesk://{id} - Ticket"
        assert (
            await call_as(rt, "bolt", "read_resource", uri="desk://7") == "desk://7 token-of-bolt"
        )
        assert "uri must be text" in await call_as(rt, "bolt", "read_resource")


async def test_an_oauth_provider_gets_its_token_after_the_first_401(desk):
    client = {"client_id": "greenroom", "client_secret": "secret", "scopes": []}
    auth = ClientCredentialsAuth(f"{desk.base}/mcp", issuer=desk.base, **client)

    async with runtime(desk.server(auth=auth)) as rt:
        assert await call_as(rt, "acme") == "token-by-oauth 1"


async def test_each_tenant_can_have_its_own_provider(desk):
    async with runtime(desk.server(auth=lambda scope: BearerAuth(TOKENS[scope.tenant]))) as rt:
        assert await call_as(rt, "bolt") == "token-of-bolt 2"


@pytest.mark.parametrize(
    "options",
    [{"auth": "token"}, {"headers": "token"}, {"max_connections": 0}, {"idle_timeout": -1}],
)
def test_a_wrong_setting_is_named(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        McpServer("desk", url="http://127.0.0.1/mcp", **options)


async def test_each_tenant_can_have_a_process_of_its_own():
    async with runtime(stdio(name="desk", per_tenant=True)) as rt:
        pids = [int(await call_as(rt, name, "pid")) for name in ("acme", "bolt", "acme")]

    assert pids[0] == pids[2] != pids[1]
    with pytest.raises(ProcessLookupError):
        os.kill(pids[0], 0)


@asynccontextmanager
async def everything_server(folder, port):
    # The server has no option for its address, and would listen on every interface.
    (folder / "loopback.cjs").write_text(
        'const { Server } = require("net"), { listen } = Server.prototype;\n'
        "Server.prototype.listen = function (port, done) {\n"
        '  return listen.call(this, port, "127.0.0.1", done);\n'
        "};\n"
    )
    process = await asyncio.create_subprocess_exec(
        *("node", "--require", "./loopback.cjs", "node_modules/.bin/mcp-server-everything"),
        "streamableHttp",
        cwd=folder,
        env={"PATH": os.environ["PATH"], "PORT": str(port)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    try:
        await process.stderr.readuntil(b"listening")
        yield
    finally:
        process.kill()
        await process.wait()


@pytest.fixture
def everything(tmp_path):
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    package = "@modelcontextprotocol/server-everything"
    subprocess.run(["npm", "install", "--prefix", tmp_path, *options, package], check=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return tmp_path, listener.getsockname()[1]


async def test_the_official_everything_server_is_used_again_after_it_restarts(everything):
    rt = runtime(McpServer("all", url=f"http://127.0.0.1:{everything[1]}/mcp"))
    try:
        async with everything_server(*everything):
            await rt.open()
            assert not [name for name in await offered(rt) if "research" in name]
        async with everything_server(*everything):
            assert await use(rt, "mcp__all__echo", message="back") == "Echo: back"
            uri = (await use(rt, "mcp__all__list_resources")).split()[0]
            assert "Everything" in await use(rt, "mcp__all__read_resource", uri=uri)
    finally:
        await rt.close()
