import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

from greenroom import Definition, Runtime
from greenroom.base.errors import Conflict
from greenroom.testing import ScriptedModel, SignalRecorder, call
from greenroom.tools.mcp import McpServer, McpUnavailable

pytestmark = pytest.mark.slow

SCRIPT = str(Path(__file__).with_name("server.py"))


def stdio(*flags, name="t", **options):
    return McpServer(name, command=sys.executable, args=["-S", SCRIPT, *flags], **options)


def obey(request):
    """Make the call that the prompt spells out, and answer with its result."""
    last = request.messages[-1]
    if last.role == "tool":
        return last.text
    name, arguments = json.loads(last.text)
    return call(name, **arguments) if name else json.dumps([each.name for each in request.tools])


def runtime(servers, **options):
    agents = [Definition(name="agent", tools="*", disallowed_tools=options.pop("forbid", ()))]
    return Runtime(model=ScriptedModel(obey), definitions=agents, mcp=servers, **options)


async def use(rt, tool, **arguments):
    return (await rt.run("agent", json.dumps([tool, arguments]))).unwrap()


async def offered(rt):
    return json.loads(await use(rt, None))


async def test_every_page_of_tools_is_offered_under_a_valid_name_that_reaches_it():
    async with runtime(stdio(name="my server")) as rt:
        names = await offered(rt)

        assert len(set(names)) == 10
        assert all(re.fullmatch(r"(?=.{1,64}$)mcp__my_server__[\w-]+", name) for name in names)
        assert [await use(rt, name) for name in names[-3:]] == ["a.b", "a_b", "long" * 20]
        assert await use(rt, "mcp__my_server__echo", text="héllo") == "héllo"


async def test_a_renamed_tool_is_still_forbidden_by_its_own_name():
    async with runtime(stdio(), forbid=["mcp__t__a.b", "mcp__t__" + "long" * 20]) as rt:
        assert not [name for name in await offered(rt) if re.search("long|a_b_", name)]


async def test_an_error_or_a_picture_reaches_the_model_as_text():
    async with runtime(stdio()) as rt:
        assert await use(rt, "mcp__t__fail") == "Error: no such row"
        assert "[attachment 1: image (image/png)]" in await use(rt, "mcp__t__picture")


async def test_a_server_gets_its_own_variables_and_no_model_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    async with runtime(stdio(env={"OWN": "yes"})) as rt:
        environment = await use(rt, "mcp__t__environment")

    assert json.loads(environment)["OWN"] == "yes"
    assert "sk-secret" not in environment


async def test_a_call_that_was_cut_off_is_not_repeated_and_the_next_waits_for_a_new_server(clock):
    async with runtime(stdio(), clock=clock) as rt:
        signals = SignalRecorder(rt.bus)
        assert "may or may not have run" in await use(rt, "mcp__t__die")
        await signals.wait_for("mcp.disconnected")

        waiting = asyncio.create_task(use(rt, "mcp__t__echo", text="back"))
        await clock.advance(1)

        assert await waiting == "back"
        [supervisor] = await rt.supervisor.which_children()
        assert [(child.id, child.restarts) for child in supervisor.children] == [("mcp:t", 1)]


async def test_a_server_that_dies_while_idle_is_noticed_and_never_given_up_on(clock):
    async with runtime(stdio(), clock=clock) as rt:
        signals = SignalRecorder(rt.bus)
        for count in range(1, 6):
            os.kill(int(await use(rt, "mcp__t__pid")), signal.SIGKILL)
            await signals.wait_for("mcp.disconnected", count)
            await clock.advance(5)
            await signals.wait_for("mcp.connected", count)
        last = int(await use(rt, "mcp__t__pid"))

    with pytest.raises(ProcessLookupError):
        os.kill(last, 0)
    assert clock.pending_timers == 0


async def test_a_call_to_a_server_that_stays_away_ends_at_the_deadline(clock):
    async with runtime(stdio(connect_timeout=0.1), clock=clock) as rt:
        signals = SignalRecorder(rt.bus)
        await use(rt, "mcp__t__die")
        await signals.wait_for("mcp.disconnected")

        waiting = asyncio.create_task(use(rt, "mcp__t__pid"))
        await clock.advance(0.11)

        assert await waiting == "Error: The server 't' cannot be reached. The call did not run."


async def test_a_changed_list_replaces_the_tools():
    async with runtime(stdio()) as rt:
        signals = SignalRecorder(rt.bus)
        await use(rt, "mcp__t__grow")
        await signals.wait_for("mcp.connected")

        assert [name for name in await offered(rt) if "grow" in name] == ["mcp__t__grown"]


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        (McpServer("t", command="no-such-command"), "no-such-command"),
        (McpServer("t", command=sys.executable, args=["-c", "pass"]), "its process ended"),
        (stdio("--endless"), "1000 pages"),
    ],
)
async def test_a_required_server_that_fails_stops_the_start_and_says_why(server, cause):
    with pytest.raises(McpUnavailable, match=cause):
        async with runtime([stdio(name="good"), server]):
            pass
    assert len(asyncio.all_tasks()) == 1


async def test_a_server_that_never_answers_is_given_up_at_the_deadline():
    with pytest.raises(McpUnavailable, match=r"did not answer within 0\.1 s"):
        async with runtime(stdio("--mute", connect_timeout=0.1)):
            pass


async def test_one_broken_server_in_a_file_leaves_the_others_working(tmp_path):
    servers = {"bad": {"command": "no-such"}, "t": {"command": sys.executable, "args": [SCRIPT]}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))

    async with runtime(tmp_path / ".mcp.json") as rt:
        assert await use(rt, "mcp__t__echo", text="fine") == "fine"


async def test_a_server_can_be_made_to_ask_for_approval():
    async with runtime(stdio(approval=True)) as rt:
        result = await rt.run("agent", json.dumps(["mcp__t__pid", {}]))

    assert [pause.tool for pause in result.pauses] == ["mcp__t__pid"]


def test_two_servers_cannot_share_a_prefix():
    with pytest.raises(Conflict, match="mcp__a_b__"):
        runtime([stdio(name="a b"), stdio(name="a.b")])


@asynccontextmanager
async def http_server(port=0):
    server = MCPServer("sums")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    async def grow(context: Context) -> None:
        server.add_tool(add, name="plus")
        await context.notify_tools_changed()

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        is_known = (b"authorization", b"Bearer open-sesame") in scope.get("headers", ())
        allowed = is_known or scope["type"] == "lifespan"
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    config = uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=0)
    with socket.create_server(("127.0.0.1", port)) as listener:
        web = uvicorn.Server(config)
        serving = asyncio.create_task(web.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            web.should_exit = True
            await serving


def over_http(port, key="open-sesame"):
    url = f"http://127.0.0.1:{port}/mcp"
    return McpServer("sums", url=url, headers={"Authorization": f"Bearer {key}"})


async def test_a_server_over_http_is_called_with_its_headers_and_followed_as_it_changes():
    async with http_server() as port, runtime(over_http(port)) as rt:
        signals = SignalRecorder(rt.bus)
        assert await use(rt, "mcp__sums__add", a=2, b=3) == "5"
        await use(rt, "mcp__sums__grow")
        await signals.wait_for("mcp.connected")

        assert await use(rt, "mcp__sums__plus", a=1, b=1) == "2"


async def test_a_refused_key_is_explained_and_not_shown():
    async with http_server() as port:
        with pytest.raises(McpUnavailable, match="401") as caught:
            async with runtime(over_http(port, "wrong-secret")):
                pass

    assert "wrong-secret" not in str(caught.value)


async def test_a_server_over_http_that_comes_back_is_used_again(clock):
    first = http_server()
    port = await first.__aenter__()
    async with runtime(over_http(port), clock=clock) as rt:
        signals = SignalRecorder(rt.bus)
        await first.__aexit__(None, None, None)
        await signals.wait_for("mcp.disconnected")

        async with http_server(port):
            await clock.advance(1)
            assert await use(rt, "mcp__sums__add", a=2, b=3) == "5"


@pytest.fixture
def filesystem_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm")
    package = "@modelcontextprotocol/server-filesystem"
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run(["npm", "install", "--prefix", folder, *options, package], check=True)
    return str(folder / "node_modules/.bin/mcp-server-filesystem")


@pytest.mark.slow
async def test_the_official_filesystem_server_works_from_mcp_json(filesystem_server, tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    note, outside = str(shared / "note.txt"), str(tmp_path / ".mcp.json")
    servers = {"files": {"command": filesystem_server, "args": ["shared"]}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))

    async with runtime(tmp_path / ".mcp.json") as rt:
        await use(rt, "mcp__files__write_file", path=note, content="high tide at six")

        assert await use(rt, "mcp__files__read_text_file", path=note) == "high tide at six"
        assert (await use(rt, "mcp__files__read_text_file", path=outside)).startswith("Error:")
    assert (shared / "note.txt").read_text() == "high tide at six"
