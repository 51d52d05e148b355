"""Tests on a real two-node cluster. test_on_ray.py runs them, inside isolated.py."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
import psycopg
import pytest
from pydantic import BaseModel

from greenroom import Action, Agent, Conflict, Emit, InvalidInput, Refused, Reply, State, facts
from greenroom.cluster import ClusterRuntime
from greenroom.testing import ScriptedModel
from tests.cluster.nodes import NODE, ray_cluster
from tests.cluster.team import TEAM, Adder, until_alive
from tests.postgres import free_port

pytestmark = pytest.mark.timeout(300)

KEY = "sk-a-key-that-must-stay-out-of-logs"


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster(2) as running:
        yield running


@pytest.fixture
def connect(cluster, postgres_url, server):
    options = {**TEAM, "store": postgres_url, "base_url": server.base_url, "api_key": KEY}
    return partial(ClusterRuntime, cluster.address, **options, shards=2, lease=4)


def note_the_process(folder, _):
    import ray

    Path(folder, ray.get_runtime_context().get_node_id()).write_text(str(os.getpid()))


def own_pid(_):
    return os.getpid()


def process_on(node, folder):
    return int(Path(folder, node.node_id).read_text())


async def test_200_delegations_outlive_their_node(cluster, connect, script, server, tmp_path):
    orders, log = [f"order {n}" for n in range(200)], tmp_path / "lookups"
    script.gate.clear()
    async with connect(setup=partial(note_the_process, tmp_path), max_model_requests=200) as rt:
        pool = await rt.start_pool(200, cooldown=0)
        options = {"pool": pool, "metadata": {"log": str(log)}}
        waits = [asyncio.create_task(rt.run("lead", each, **options)) for each in orders[:100]]
        runs = await asyncio.gather(*(rt.start("lead", each, **options) for each in orders[100:]))
        waits += [asyncio.create_task(run.result()) for run in runs]
        await script.holding(200)
        before = await rt.shard_statistics()
        assert sum(each.runs for each in before.values()) == 200
        assert min(each.runs for each in before.values()) > 50

        [node] = cluster.worker_nodes
        os.kill(process_on(node, tmp_path), signal.SIGKILL)
        await asyncio.to_thread(cluster.remove_node, node, allow_graceful=False)
        # The survivor can reach 200 again only with the dead shard's workers and permits.
        while script.asked.total() < 600 + min(each.runs for each in before.values()):
            await script.changed()
        await script.holding(200)
        [(survivor, after)] = (await rt.shard_statistics()).items()
        assert after.runs == 200
        script.gate.set()

        results = await asyncio.gather(*waits)
        assert [result.unwrap() for result in results] == [f"{o} has shipped" for o in orders]
        assert len(await rt.list_runs(limit=1000)) == 200
        assert (await pool.summary()).available == 200
        assert script.most_held == 200
        # Only the requests that the dead node had in flight, unrecorded, were made again.
        again = Counter((who, role) for (who, _, role), n in script.asked.items() if n > 1)
        assert again == {("You look orders up", "tool"): 200 - before[survivor].runs}
        assert sorted(log.read_text().splitlines()) == sorted(orders)
        for result in results:
            entries = await (await rt.get_run(result.run_id)).entries()
            kinds = Counter(type(entry.fact) for entry in entries)
            assert (kinds[facts.ModelReplied], kinds[facts.ToolFinished]) == (4, 2)

        cluster.add_node(**NODE, wait=False)
        await until_alive(rt, 2)  # Ray restarts the shard on the new node.
        later = await asyncio.gather(*(rt.run("lead", o, pool=pool) for o in orders[:20]))
        assert {result.status for result in later} == {"completed"}
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}


async def test_named_shards_serve_several_callers_and_outlive_them(connect, script, postgres_url):
    class Local(BaseModel):
        day: str

    async with connect(name="shop", durable=[Adder]) as first:
        heard = first.bus.subscribe("run.finished")
        assert (await first.run("talker", "When?", output_type=Local)).output == Local(day="Monday")
        assert (await anext(heard)).data.result.status == "completed"
        assert await first.durable.result(await first.send(Adder, "till", 2)) == 2
        await first.start_pool(3)
        script.gate.clear()
        run = await first.start("talker", "This", pool="default")

    with pytest.raises(Conflict, match="shards=2"):
        await connect(name="shop", shards=3).open()
    async with connect(name="shop", durable=[Adder]) as second:
        assert (await second.pools["default"].summary()).busy == 1
        script.gate.set()
        assert (await (await second.get_run(run.id)).result()).output == "This is number 1"
        assert await second.durable.result(await second.send(Adder, "till", 3)) == 5
        await second.stop_shards()

    with psycopg.connect(postgres_url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        rows = [database.execute(f"TABLE {name}").fetchall() for (name,) in tables.fetchall()]
    assert "This is number 1" in str(rows)
    assert KEY not in str(rows)


async def test_a_scripts_classes_cross_both_ways_unharmed(connect):
    greetings = ["Hello"]

    @dataclass(frozen=True)
    class Plain:
        day: str

        def greet(self):
            return greetings[-1]

    class Sum(State):
        count: int = 0

    class Add(Action):
        by: int

    class Till(Agent[Sum, Add]):
        def cmd(self, state, action):
            total = state.count + action.by
            return state.evolve(count=total), [Reply(total), Emit("till.rang", action)]

    async with connect(durable=[Till], shards=1) as rt:
        heard = rt.bus.subscribe("till.rang")
        for agent, total in ((Till, 2), (Till(), 4), (Till(), 6)):
            assert await rt.durable.result(await rt.send(agent, "till", Add(by=2))) == total
            assert type((await anext(heard)).data) is Add
        assert (await rt.run("talker", "When?", output_type=Plain)).output == Plain("Monday")
    greetings.append("Goodbye")
    assert Plain("Monday").greet() == "Goodbye"


async def test_the_limits_outlast_the_hubs_process(connect, script):
    async with connect(max_model_requests=3) as rt:
        pool = await rt.start_pool(5, cooldown=0)
        script.gate.clear()
        runs = await asyncio.gather(*(rt.start("talker", "x", pool=pool) for _ in range(20)))
        await script.holding(3)
        os.kill(await rt._fleet.hub._remote._actor.__ray_call__.remote(own_pid), signal.SIGKILL)
        while (summary := await pool.summary()).waiting < 15:
            pass
        assert summary.busy == 5
        script.gate.set()
        assert {(await run.result()).status for run in runs} == {"completed"}
        assert (script.most_held, (await pool.summary()).available) == (3, 5)


def joining(address, *, seconds=60, **environment):
    """What two threads that join at once say, in a process that has yet to join Ray."""
    program = f"""
from concurrent.futures import ThreadPoolExecutor
from greenroom.cluster.connecting import connect
list(ThreadPoolExecutor().map(connect, [{address!r}] * 2, [{seconds}] * 2))
print("joined")"""
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | environment, capture_output=True
    )
    return (done.stdout + done.stderr).decode()


def test_two_runtimes_may_join_ray_at_once(cluster):
    assert "joined" in joining(cluster.address).split()


def test_a_wrong_token_or_port_is_named(cluster):
    assert "Refused: cannot join" in joining(cluster.address, RAY_AUTH_TOKEN="wrong")
    with socket.create_server(("127.0.0.1", 0)) as other:
        said = joining(f"127.0.0.1:{other.getsockname()[1]}", seconds=0.1)
    assert "TimedOut: Ray has not answered" in said


async def test_mistakes_are_named(connect, postgres_url):
    def failing(_):
        raise InvalidInput("the set-up failed")

    with pytest.raises(InvalidInput, match="the set-up failed"):
        await connect(setup=failing, shards=1).open()
    with pytest.raises(InvalidInput, match=r"inside setup\(runtime\)"):
        await connect(deps=(each for each in ()).__next__).open()
    with pytest.raises(InvalidInput, match="actor_options"):
        await connect(actor_options={"cpus": 1}).open()
    with pytest.raises(Refused, match="there is no Ray cluster"):
        await ClusterRuntime(f"127.0.0.1:{free_port()}", store=postgres_url).open()


async def test_serve_does_its_runs_and_turns_on_the_cluster(
    cluster, postgres_url, server, tmp_path
):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/talker.md").write_text(
        "---\nname: talker\ndescription: Talks.\n---\nYou talk."
    )
    server.model = ScriptedModel(lambda _: "Hello there.")
    options = ["--ray", cluster.address, "--store", postgres_url, "--agents", "agents", "--demo"]
    environment = {**os.environ, **server.environment, "OPENAI_API_KEY": KEY}
    process = await asyncio.create_subprocess_exec(
        *[sys.executable, "-m", "greenroom", "serve", "--port", "0", *options],
        cwd=tmp_path,
        env=environment,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        said = ""
        while "Serving on" not in (line := (await process.stderr.readline()).decode()):
            assert line, said
            said += line
        assert "SIGTERM" not in said
        base = f"{line.split()[-1]}/api/organizations/default"
        async with httpx.AsyncClient(base_url=base, trust_env=False, timeout=60) as api:
            run = (await api.post("runs", json={"agent": "talker", "prompt": "Hi"})).json()
            events = (await api.get(f"runs/{run['id']}/events")).text
            assert "run.finished" in events
            assert "Hello there." in events
            answer = await api.post("ai/orchestrate", json={"message": "Who is overloaded?"})
            assert "Hello there." in answer.text
            assert (await api.get("pool")).json()["total"] == 20
        with psycopg.connect(postgres_url) as database:
            first = database.execute("SELECT idempotency_key FROM greenroom_runs ORDER BY number")
            assert first.fetchone()[0].startswith("cluster_")
    finally:
        process.terminate()
        await process.communicate()
    assert process.returncode == 0


def test_no_key_reaches_rays_logs(cluster, postgres_cluster):
    password = postgres_cluster.rpartition("@")[0].rpartition(":")[2]
    files = [
        each for each in Path(cluster.head_node.get_logs_dir_path()).rglob("*") if each.is_file()
    ]
    logs = b"".join(each.read_bytes() for each in files)
    assert b"GreenroomActor" in logs
    assert KEY.encode() not in logs
    assert password.encode() not in logs
