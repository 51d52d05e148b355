"""Real processes."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def test_runs_complete_and_repeat_nothing_however_their_process_is_killed(location):
    command = [sys.executable, "benchmarks/soak.py", "--kills=8", "--seed=7", "--store", location]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert (report["kills"], report["problems"]) == (8, [])


@contextmanager
def gunicorn(store, options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--workers=4", "--no-control-socket", *options]
        server = subprocess.Popen(
            [*command, f"--bind=fd://{listener.fileno()}", "tests.durability.wsgi_host:app"],
            cwd=ROOT,
            env={**os.environ, "STORE": store},
            pass_fds=[listener.fileno()],
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield lambda path, body: client.post(path, json=body).raise_for_status().json()
        finally:
            server.terminate()
            server.wait()


@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["plain", "preload"])
def test_four_gunicorn_workers_share_sessions_keys_and_pauses(location, options):
    with gunicorn(location, options) as post, ThreadPoolExecutor(12) as threads:

        def at_once(path, bodies):
            return list(threads.map(lambda body: post(path, body), bodies))

        awake = set()
        while len(awake) < 4:
            awake |= {each["worker"] for each in at_once("/run", [{"prompt": "count"}] * 12)}

        counted = at_once("/run", [{"prompt": "count", "session": "s"}] * 12)
        assert sorted(int(each["output"]) for each in counted) == list(range(1, 13))

        keyed = at_once("/run", [{"prompt": "count", "idempotency_key": "k"}] * 12)
        assert len({each["run_id"] for each in keyed}) == 1

        waiting = at_once("/run", [{"prompt": "pay"}] * 12)
        approved = at_once("/approve", [each["pauses"][0] for each in waiting])
        assert {each["status"] for each in approved} == {"completed"}
