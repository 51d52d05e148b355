"""How long a quiet organization's run takes beside each kind of noisy neighbour.

    python benchmarks/neighbours.py [--store postgresql://...] [--seconds 5]

It starts `greenroom serve` with its default limits, but for a pool of 100 with no cooldown. The
quiet organization starts ten runs a second, each of one model request, and waits for each.
"""

import argparse
import asyncio
import io
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web
from sqlalchemy import text

from greenroom import Runtime
from greenroom.store import Database

MODEL_SECONDS = 0.25
RUNS_A_SECOND = 10

ALIKE = (
    "tenant, agent, details, status, created_at, updated_at, ended_at, result_entry, epoch, "
    "is_cancelled"
)
COPY_RUN = f"""
    WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 50000)
    INSERT INTO greenroom_runs (id, {ALIKE})
    SELECT id || n, {ALIKE} FROM greenroom_runs, copies WHERE id = :id"""
COPY_ENTRIES = """
    INSERT INTO greenroom_entries SELECT copy.number, sequence, timestamp, agent_path, type, fact
    FROM greenroom_runs first CROSS JOIN greenroom_runs copy CROSS JOIN greenroom_entries
    WHERE first.id = :id AND run = first.number AND copy.tenant = first.tenant AND copy.id != :id"""


class Endpoint:
    """The prompt says what it does: `hang` until told, a `long` reply, `fast`, or the usual."""

    def __init__(self):
        self.released = asyncio.Event()

    async def complete(self, request):
        prompt = (await request.json())["messages"][-1]["content"]
        if prompt == "hang":
            await self.released.wait()
        elif prompt == "Hello":
            await asyncio.sleep(MODEL_SECONDS)
        message = {"content": "x" * (4_000_000 if prompt == "long" else 500)}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})


class Organization:
    def __init__(self, http, port, store, name):
        self.address, self.store, self.name = ("127.0.0.1", port), store, name
        self.http, self.path = http, f"/api/organizations/{name}"

    async def post(self, route, **body):
        async with self.http.post(f"{self.path}/{route}", json=body) as response:
            assert response.ok, await response.text()
            return await response.json()

    async def start(self, prompt, **more):
        return await self.post("runs", agent="clerk", prompt=prompt, **more)

    async def run(self, prompt, **more):
        run = await self.post("runs?wait=true", agent="clerk", prompt=prompt, **more)
        assert run["status"] == "completed", run
        return run

    async def until_idle(self):
        for status in ("queued", "running"):
            while True:
                async with self.http.get(f"{self.path}/runs?status={status}&limit=1") as response:
                    if not (await response.json())["items"]:
                        break
                await asyncio.sleep(0.2)


async def alone(noisy, stack):
    """Nobody"""


async def hung_requests(noisy, stack):
    """200 runs whose model requests hang"""
    await asyncio.gather(*(noisy.start("hang") for _ in range(200)))


async def session_queues(noisy, stack):
    """500 runs queued on 5 sessions"""
    await asyncio.gather(*(noisy.start("hang", session=f"s{n % 5}") for n in range(500)))


async def crowd(noisy, stack):
    """600 runs posted at once"""
    body = json.dumps({"agent": "clerk", "prompt": "Hello"})
    head = f"POST {noisy.path}/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    request = f"{head}\r\nContent-Type: application/json\r\n\r\n{body}".encode()
    # On bare sockets, since a client in this process would itself delay the quiet one.
    clients = [stack.enter_context(socket.create_connection(noisy.address)) for _ in range(600)]
    for client in clients:
        client.sendall(request)

    def check_answers():
        assert all(client.recv(12) == b"HTTP/1.1 202" for client in clients)

    stack.push_async_callback(asyncio.to_thread, check_answers)


async def long_session(noisy, stack):
    """One session, turn after turn, of 1 MB at first"""
    for _ in range(32):
        await noisy.run("y" * 31_000, session="long")
    keep_doing(stack, lambda: noisy.run("fast", session="long"))


async def idle_streams(noisy, stack):
    """200 idle chat streams"""
    for _ in range(200):
        id = (await noisy.post("conversations"))["id"]
        events = f"{noisy.path}/conversations/{id}/events?forever=true"
        stack.callback((await noisy.http.get(events)).close)


async def stalled_readers(noisy, stack):
    """20 stalled readers of a 4 MB reply"""
    path = f"{noisy.path}/runs/{(await noisy.run('long'))['id']}/events"
    for _ in range(20):
        stack.callback((await noisy.http.get(path)).close)


async def invalid_bodies(noisy, stack):
    """Invalid bodies of 900 KB, one after another"""
    body = json.dumps({"participantIds": [1] * 300_000}).encode()

    async def send():
        options = {"data": io.BytesIO(body), "headers": {"Content-Type": "application/json"}}
        async with noisy.http.post(f"{noisy.path}/conversations", **options) as response:
            assert response.status == 400

    keep_doing(stack, send)


async def erasure(noisy, stack):
    """50,000 runs being erased by another process"""
    first = {"id": (await noisy.run("fast"))["id"]}
    database = await stack.enter_async_context(Database(noisy.store))
    await database.write(lambda c: [c.execute(text(q), first) for q in (COPY_RUN, COPY_ENTRIES)])
    runtime = await stack.enter_async_context(Runtime(store=database, resume=False))
    erasing = asyncio.create_task(runtime.erase_tenant(noisy.name))
    stack.push_async_callback(lambda: erasing)


NEIGHBOURS = [
    alone,
    hung_requests,
    session_queues,
    crowd,
    long_session,
    idle_streams,
    stalled_readers,
    invalid_bodies,
    erasure,
]


def keep_doing(stack, work):
    enough = asyncio.Event()

    async def repeat():
        while not enough.is_set():
            await work()

    task = asyncio.create_task(repeat())
    stack.push_async_callback(lambda: task)
    stack.callback(enough.set)


async def latencies(quiet, seconds):
    async def timed(delay):
        await asyncio.sleep(delay)
        began = time.monotonic()
        await quiet.run("Hello")
        return (time.monotonic() - began) * 1000

    return await asyncio.gather(*(timed(n / RUNS_A_SECOND) for n in range(seconds * RUNS_A_SECOND)))


@contextmanager
def greenroom_serving(model_port, store):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        agents = Path(folder, "agents")
        agents.mkdir()
        (agents / "clerk.md").write_text("---\nname: clerk\ndescription: Answers.\n---\nAnswer.")
        command = [sys.executable, "-m", "greenroom", "serve", f"--port={port}", "--model=m"]
        command += [f"--base-url=http://127.0.0.1:{model_port}/v1", f"--store={store}"]
        command += [f"--agents={agents}", "--pool-size=100", "--pool-cooldown=0"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                yield port
            finally:
                server.kill()


@asynccontextmanager
async def serving(endpoint, store):
    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/v1/chat/completions", endpoint.complete)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        with greenroom_serving(runner.addresses[0][1], store) as port:
            yield port
    finally:
        endpoint.released.set()
        await runner.cleanup()


async def measure(options):
    endpoint, unlimited = Endpoint(), aiohttp.TCPConnector(limit=0, force_close=True)
    async with (
        serving(endpoint, options.store) as port,
        aiohttp.ClientSession(f"http://127.0.0.1:{port}", connector=unlimited) as http,
    ):
        organization = partial(Organization, http, port, options.store)
        for _ in range(300):
            with suppress(aiohttp.ClientConnectionError):
                await organization("first").run("fast")
                break
            await asyncio.sleep(0.2)
        usual = None
        for neighbour in NEIGHBOURS:
            name = neighbour.__name__
            if options.only and name not in ("alone", *options.only):
                continue
            noisy, quiet = organization(f"noisy-{name}"), organization(f"quiet-{name}")
            endpoint.released.clear()
            async with AsyncExitStack() as stack:
                await neighbour(noisy, stack)
                times = await latencies(quiet, options.seconds)
            endpoint.released.set()
            await noisy.until_idle()
            p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
            usual = usual or p95
            figures = f"median {statistics.median(times):5.0f} ms, p95 {p95:5.0f} ms"
            print(f"{neighbour.__doc__:48} {figures}: {p95 / usual:.2f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", help="An empty PostgreSQL database")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--only", nargs="*", choices=[each.__name__ for each in NEIGHBOURS])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.store = options.store or f"{folder}/greenroom.db"
        asyncio.run(measure(options))


if __name__ == "__main__":
    main()
