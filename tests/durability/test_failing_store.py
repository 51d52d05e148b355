"""No step is acted on that was not recorded."""

import sqlite3
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import event, text

from greenroom import Runtime, StoreError
from greenroom.store import Database, SqlStore
from greenroom.testing import ScriptedModel, call
from tests.durability.helpers import TEAM, Gate, payer, result_in


@contextmanager
def locked(database, path):
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full(database, path):
    engine, pages = database._connect().backend.engine, [1]
    event.listen(engine, "checkout", lambda c, *_: c.execute(f"PRAGMA max_page_count={pages[0]}"))
    yield
    pages[0] = 10**9


@contextmanager
def gone(database, path):
    moved = path.rename(path.with_name("elsewhere"))
    yield
    moved.rename(path)


async def fails_cleanly_and_recovers(database, trouble, words):
    payments, gate, long = [], Gate(), "x" * 100_000
    model = ScriptedModel([gate.then([long, call("pay")]), call("pay"), "done"])
    store = SqlStore(database)
    async with Runtime(model=model, tools=[payer(payments)], store=store, lease=0.3) as runtime:
        run = await runtime.start(TEAM[2], "Go.")
        await gate.reached.wait()
        with trouble:
            gate.open.set()
            error = (await run.result()).error
            assert (error.kind, error.retryable, payments) == ("store", True, [])
            assert words in error.message
            with pytest.raises(StoreError, match=words):
                await runtime.start(TEAM[2], long)
        assert ((await run.result()).output, len(payments)) == ("done", 1)


@pytest.mark.parametrize("trouble", [locked, full, gone])
async def test_a_failing_file_suspends_the_run_until_it_is_back(tmp_path, trouble):
    async with Database(path := tmp_path / "store.db", timeout=0.05) as database:
        await fails_cleanly_and_recovers(database, trouble(database, path), trouble.__name__)


@pytest.mark.slow
async def test_a_server_that_goes_away_suspends_the_run_until_it_is_back(postgres_url):
    import psycopg

    cluster, _, name = postgres_url.rpartition("/")

    @contextmanager
    def unreachable():
        with psycopg.connect(f"{cluster}/postgres", autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            everyone = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            admin.execute(f"{everyone} WHERE datname = %s", [name])
            yield
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    async with Database(postgres_url) as database:
        await fails_cleanly_and_recovers(database, unreachable(), "cannot be reached")


async def test_a_run_that_cannot_be_read_is_not_tried_over_and_over(process):
    gates = [Gate(), Gate()]
    first, runs = await process([gate.then("lost") for gate in gates], frozen=True), []
    for gate in gates:
        runs.append(await first.start(TEAM[2], "Go."))
        await gate.reached.wait()
    spoil = text("UPDATE greenroom_entries SET type = 'from.later' WHERE run = 1")
    await first.store.database.write(lambda connection: connection.execute(spoil))

    second = await process(lambda request: "done")
    assert (await result_in(second, runs[1])).output == "done"
    for _ in range(10):
        await second.run(TEAM[2], "Meanwhile.")
    epoch = text("SELECT epoch FROM greenroom_runs WHERE number = 1")
    assert await second.store.database.read(lambda connection: connection.scalar(epoch)) == 1
    with pytest.raises(StoreError, match="newer version"):
        await runs[0].entries()


async def test_a_result_left_half_read_does_not_freeze_a_connections_view(tmp_path):
    def execute(sql):
        return lambda connection: connection.execute(text(sql))

    async with Database(path := tmp_path / "store.db", timeout=0.05) as database:
        await database.write(execute("CREATE TABLE t AS VALUES (1), (2), (3)"))
        half_read = await database.read(execute("SELECT * FROM t"))
        with closing(sqlite3.connect(path)) as other, other:
            other.execute("INSERT INTO t VALUES (4)")
        assert await database.read(lambda c: c.scalar(text("SELECT count(*) FROM t"))) == 4
        await database.write(execute("DELETE FROM t"))
        del half_read
