"""`greenroom serve` and `greenroom keys`, as processes."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from greenroom.cli import main
from greenroom.testing import ScriptedServer, stall
from tests.web.rig import ok, refused

HELLO = {"id": "m", "role": "user", "content": "Hi"}
AG_UI_REQUEST = {"threadId": "t", "runId": "r", "messages": [HELLO]}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GREENROOM_STORE", raising=False)
    # The real one would leave this process's logging changed for other tests.
    monkeypatch.setattr("greenroom.cli.serving.configure_logging", lambda **_: None)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        printed = capsys.readouterr()
        assert ended.value.code == status, printed
        return printed.err if status else printed.out

    return run


@contextmanager
def served(*arguments):
    start = [sys.executable, "-m", "greenroom", "serve", "--port", "0", *arguments]
    with subprocess.Popen(start, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving on"))
            base = f"{line.split()[-1]}/api/organizations/default"
            with httpx.Client(base_url=base, trust_env=False, timeout=None) as api:
                yield process, api
        finally:
            process.kill()


def test_keys_are_made_listed_and_revoked(command):
    made = json.loads(command("keys", "create", "--org", "acme", "--user", "ada", "--json"))
    assert (made["role"], made["user"]) == ("member", "ada")
    assert made["key"] not in command("keys", "revoke", made["key"], status=2)
    command("keys", "revoke", made["id"])
    listed = command("keys", "list")
    assert listed.split()[2:] == ["revoked", "member", "acme", "ada"]
    assert command("keys", "list", "--org", "globex", "--json").strip() == "[]"


def test_a_public_address_needs_a_valid_key(command):
    assert "keys create" in command("serve", "--host", "0.0.0.0", "--port", "0", status=2)
    made = json.loads(command("keys", "create", "--org", "acme", "--json"))
    command("keys", "revoke", made["id"])
    assert "keys create" in command("serve", "--host", "0.0.0.0", "--port", "0", status=2)


def test_a_port_that_is_taken_is_named(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert port in command("serve", "--port", port, status=2)


@pytest.mark.slow
def test_a_server_is_locked_while_it_runs_stops_despite_streams_and_loses_no_turn(command):
    with ScriptedServer([stall("Hm"), stall("So"), *["Hello again."] * 2]) as model:
        options = ("--demo", "--base-url", model.base_url, "--model", "any")
        with served(*options) as (process, api):
            assert "Priya Raman" in api.get("data/health-signals").text
            key = command("keys", "create", "--org", "default", "--role", "admin").strip()
            refused(api.get("ai-agents"), 401)
            api.headers["Authorization"] = f"Bearer {key}"
            path = f"conversations/{ok(api.post('conversations'), 201)['id']}"
            ok(api.post(f"{path}/messages", json={"message": "Hi"}), 202)
            with api.stream("GET", f"{path}/events") as stream:
                lines = stream.iter_lines()
                next(line for line in lines if '"delta"' in line)
                with api.stream("POST", "ag-ui/people", json=AG_UI_REQUEST) as front_end:
                    pieces = front_end.iter_lines()
                    next(line for line in pieces if '"So"' in line)
                    process.send_signal(signal.SIGTERM)
                    assert process.wait() == 0
            assert "error" not in process.stderr.read()
        with served(*options) as (_, api):
            events = api.get(f"{path}/events", headers={"X-API-Key": key})
            assert '"message":"Hello again."' in events.text
            events = api.post("ag-ui/people", json=AG_UI_REQUEST, headers={"X-API-Key": key})
            assert '"result":"Hello again."' in events.text
