"""The examples run as written, against a scripted endpoint named in the environment."""

import json
import runpy
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from greenroom.testing import ScriptedServer, call, fail

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def serve(monkeypatch):
    def serve(script):
        server = ScriptedServer(script).__enter__()
        servers.append(server)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)

    servers = []
    yield serve
    for server in servers:
        server.__exit__()
        server.model.check()


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name):
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


@pytest.fixture
def app():
    return runpy.run_path(str(EXAMPLES / "fastapi_service.py"))["app"]


def look_up_and_repeat(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("find_order", number=7)


def test_an_agent_spawned_from_code_comes_back_with_its_state(run):
    lines = run("spawn_from_code.py")
    assert {"refused: only 6 left", "left: 2", "reorder: {'left': 2}"} <= set(lines)
    life = [line for line in lines if line.startswith("tea: ") and "state_changed" not in line]
    assert life == [f"tea: agent.{each}" for each in ("started", "crashed", "restarted", "stopped")]


def test_a_subscriber_sees_a_whole_delegation(run, serve):
    delegate = call("task", subagent_type="clerk", prompt="Find order 7", description="Find it")
    serve({"lead": [delegate, "It has shipped."], "clerk": look_up_and_repeat})
    lines = run("observe_a_run.py")
    assert lines[0] == "lead calls task"
    assert lines[1].startswith("lead/clerk")
    assert lines[1].endswith("calls find_order")
    assert ["completed" in line for line in lines[2:]] == [True, True, False]
    assert lines[-1] == "It has shipped."


def test_threads_share_one_blocking_runtime(run, serve):
    serve(lambda request: "Delivery." if "parcel" in request.messages[-1].text else "billing")
    lines = run("threaded_program.py")
    assert lines[0] == "billing: I was charged twice."
    assert lines[-1] == "[('billing', 1), ('delivery', 2)]"


def test_the_service_answers_each_tenant_from_its_own_data(app, serve):
    serve(look_up_and_repeat)
    with TestClient(app) as client:
        answers = [
            client.post("/ask", json={"text": "Order 7?"}, headers={"x-tenant": tenant})
            for tenant in ("acme", "globex", "x" * 300)
        ]
    assert answers[0].json() == {"answer": "shipped from Leeds"}
    assert answers[1].json() == {"answer": "waiting for payment"}
    assert answers[2].status_code == 422


def test_the_service_streams_an_answer_and_reports_a_failure(app, serve):
    serve(["It has shipped.", fail(401)])
    asking = {"json": {"text": "Order 7?"}, "headers": {"x-tenant": "acme"}}
    with TestClient(app) as client:
        stream, failure = client.post("/stream", **asking), client.post("/ask", **asking)
    *deltas, last = [json.loads(line[6:]) for line in stream.text.splitlines() if line]
    assert "".join(event["data"]["text"] for event in deltas) == "It has shipped."
    assert (last["type"], failure.status_code) == ("run.finished", 502)
