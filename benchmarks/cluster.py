"""Throughput on one and two shards beside the in-process runtime, and the journal's cost a run.

    python benchmarks/cluster.py [--runs 1000] [--concurrency 100]

It needs root and the PostgreSQL server. It runs itself through tests/cluster/isolated.py, with two
Ray nodes, a database (fsync off) and a scripted endpoint all on loopback. A run is a lead that
delegates to a clerk, which calls a tool: four model requests, each answered at once.
"""

import argparse
import asyncio
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psycopg

from greenroom import Runtime
from greenroom.cluster import ClusterRuntime
from greenroom.testing import ScriptedServer

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.cluster import isolated  # noqa: E402
from tests.cluster.nodes import ray_cluster  # noqa: E402
from tests.cluster.team import TEAM, Script  # noqa: E402
from tests.postgres import postgres_cluster  # noqa: E402

JOURNAL = """SELECT (SELECT count(*) FROM greenroom_entries),
    pg_current_xact_id()::text::bigint, pg_current_wal_lsn() - '0/0',
    pg_database_size(current_database())"""
ROLES = ("caller", "shards", "hub", "PostgreSQL", "Ray")


def serve(pipe):
    async def until_told():
        async with ScriptedServer(Script()) as server:
            pipe.send(server.base_url)
            await asyncio.to_thread(pipe.recv)

    asyncio.run(until_told())


def note_the_process(folder, _):
    Path(folder, str(os.getpid())).touch()


def cpu_seconds(known):
    """By role. The process namespace holds nothing but this benchmark."""
    used = Counter()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            title = (process / "cmdline").read_text()
            user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
            role = "PostgreSQL" if "postgres" in title else "hub" if "Greenroom" in title else "Ray"
            seconds = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
            used[known.get(int(process.name), role)] += seconds
    return used


async def measure(label, make, store, endpoint, options):
    with tempfile.TemporaryDirectory() as folder, psycopg.connect(store, autocommit=True) as sql:
        async with make(setup=partial(note_the_process, folder), store=store) as runtime:

            async def work(count):
                for _ in range(count):
                    (await runtime.run("lead", "order 7")).unwrap()

            known = {os.getpid(): "caller", endpoint.pid: "endpoint"}
            known |= {int(name): "shards" for name in os.listdir(folder)}  # noqa: PTH208
            each = max(options.runs // options.concurrency, 1)
            runs = each * options.concurrency
            await asyncio.gather(*(work(1) for _ in range(options.concurrency)))
            journal, cpu = sql.execute(JOURNAL).fetchone(), cpu_seconds(known)
            began = time.perf_counter()
            await asyncio.gather(*(work(each) for _ in range(options.concurrency)))
            rate, cpu = runs / (time.perf_counter() - began), cpu_seconds(known) - cpu
            after = sql.execute(JOURNAL).fetchone()
            began = time.perf_counter()
            await work(20)
            alone = (time.perf_counter() - began) / 20 * 1000
            lone_commits = (sql.execute(JOURNAL).fetchone()[1] - after[1] - 1) / 20
    rows, commits, wal, size = ((b - a) / runs for a, b in zip(journal, after, strict=True))
    print(
        f"{label}: {rate:.0f} runs/s; a run alone takes {alone:.0f} ms, {lone_commits:.0f} commits"
    )
    print("  CPU ms a run:", ", ".join(f"{r} {cpu[r] / runs * 1000:.1f}" for r in ROLES if cpu[r]))
    print(f"  journal a run: {rows:.0f} entries, {commits:.2f} commits,", end=" ")
    print(f"{wal:,.0f} bytes of WAL, {size:,.0f} bytes kept", flush=True)


def compare(options):
    here, there = multiprocessing.Pipe()
    endpoint = multiprocessing.Process(target=serve, args=(there,), daemon=True)
    endpoint.start()
    usual = {**TEAM, "base_url": here.recv(), "max_model_requests": options.concurrency}
    with contextmanager(postgres_cluster.__wrapped__)() as server:

        def one(label, make):
            name = label.replace(" ", "_")
            with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
                admin.execute(f"CREATE DATABASE {name}")
            asyncio.run(measure(label, make, f"{server}/{name}", endpoint, options))

        one("in process", lambda setup, store: Runtime(**usual, store=store))
        with ray_cluster(2) as cluster:
            one("one shard", partial(ClusterRuntime, cluster.address, shards=1, **usual))
            one("two shards", partial(ClusterRuntime, cluster.address, shards=2, **usual))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--concurrency", type=int, default=100)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.isolated:
        command = isolated.command(sys.executable, __file__, "--isolated", *sys.argv[1:])
        os.execvpe(command[0], command, {**os.environ, "PYTHONPATH": str(ROOT)})
    isolated.require_isolation()
    compare(options)


if __name__ == "__main__":
    main()
