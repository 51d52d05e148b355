import asyncio
import signal
import socket

import pytest

from greenroom import Definition, InvalidInput, Runtime
from greenroom.cli import main, serving
from greenroom.cli.options import HostOptions
from greenroom.testing import ScriptedServer, stall

pytestmark = pytest.mark.slow

STORE = "postgresql://nobody@127.0.0.1:1/none"


@pytest.fixture
def logging_options(monkeypatch):
    """The real one would leave this process's logging changed for other tests."""
    given = []
    monkeypatch.setattr(serving, "configure_logging", lambda **options: given.append(options))
    return given


@pytest.fixture
def serve(tmp_path, monkeypatch, capsys, logging_options):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GREENROOM_STORE", raising=False)

    def serve(*arguments, status):
        with pytest.raises(SystemExit) as ended:
            main(["serve", "--port", "0", *arguments])
        said = capsys.readouterr().err
        assert ended.value.code == status, said
        return said

    return serve


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--shards", "2"], "pass --ray"),
        (["--ray", "127.0.0.1:1"], "--store postgresql"),
        (["--ray", "127.0.0.1:1", "--store", STORE, "--model", "local:"], "needs an endpoint"),
        (["--max-model-requests", "0"], "Invalid value"),
    ],
)
def test_serve_refuses_what_cannot_work(serve, arguments, cause, tmp_path):
    assert cause in serve(*arguments, status=2)
    assert list(tmp_path.iterdir()) == []


def test_on_a_cluster_the_endpoint_may_be_left_to_the_nodes(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:  # Which ends the command early.
        port = str(taken.getsockname()[1])
        said = serve("--ray", "127.0.0.1:1", "--store", STORE, "--demo", "--port", port, status=2)
    assert "the one that its node names" in said
    assert "cannot listen" in said


def test_serve_limits_the_model_requests_in_flight(serve, monkeypatch):
    counts = []

    async def start_three(_app, orchestrator, *_):
        async with orchestrator.runtime as rt:
            for _ in range(3):
                await rt.start(Definition(name="talker", prompt="Talk.", tools=[]), "Hi")
            while (now := rt.statistics()).model_requests < 2 or not now.model_requests_waiting:
                assert now.model_requests < 3
                await rt.list_runs()
            counts.append((now.model_requests, now.model_requests_waiting))

    monkeypatch.setattr(serving, "_serve", start_three)
    with ScriptedServer(lambda _: stall("Hm")) as model:
        serve("--base-url", model.base_url, "--model", "m", "--max-model-requests", "2", status=0)
    assert counts == [(2, 1)]


def test_a_stop_signal_ends_a_start_that_is_held_up(serve, monkeypatch):
    async def held_up(*_, **__):
        signal.raise_signal(signal.SIGTERM)
        await asyncio.Event().wait()

    monkeypatch.setattr(Runtime, "start_pool", held_up)
    assert "Serving on" not in serve(status=0)


def test_a_shard_logs_as_the_server_does_and_names_a_missing_folder(tmp_path, logging_options):
    with pytest.raises(InvalidInput, match=r"a node lacks the folder .*gone"):
        serving._set_up_shard(HostOptions(verbose=True), tmp_path, tmp_path / "gone", Runtime())
    assert logging_options == [{"verbose": True}]
