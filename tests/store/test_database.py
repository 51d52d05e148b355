import asyncio
import sqlite3
import subprocess
import sys
import threading
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import Column, MetaData, String, Table, insert, inspect, select, text, update

from greenroom.base.errors import InvalidInput, StoreError
from greenroom.store import Component, Database
from tests.postgres import free_port

tables = MetaData()
notes = Table("notes", tables, Column("tenant", String), Column("body", String))

STEPS = [
    "op.create_table('notes', Column('tenant', String), Column('body', String))",
    "op.add_column('notes', Column('title', String))",
    "op.add_column('notes', Column('half', String)); op.execute('nonsense')",
]


def component(folder, revisions=1):
    folder = folder / f"migrations{revisions}"
    folder.mkdir(exist_ok=True)
    for number, step in enumerate(STEPS[:revisions], 1):
        previous = f"{number - 1:04}" if number > 1 else None
        (folder / f"{number:04}_step.py").write_text(
            "from sqlalchemy import Column, String\n"
            f"revision, down_revision = '{number:04}', {previous!r}\n"
            f"def upgrade(op): {step}\n"
        )
    return Component("notes", tables, folder)


def add(tenant, body):
    return lambda connection: connection.execute(insert(notes), {"tenant": tenant, "body": body})


def bodies(connection):
    return sorted(connection.scalars(select(notes.c.body)))


def columns(connection):
    return [each["name"] for each in inspect(connection).get_columns("notes")]


@pytest.fixture
async def database(location, tmp_path):
    async with Database(location, timeout=0.2) as database:
        await database.install(component(tmp_path))
        await database.write(add("acme", "first"))
        yield database


async def test_a_write_that_raises_changes_nothing(database):
    def fail(connection):
        add("acme", "second")(connection)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        await database.write(fail)
    assert await database.read(bodies) == ["first"]


async def test_an_older_schema_migrates_and_keeps_its_rows(database, location, tmp_path):
    async with Database(location) as later:
        await later.install(component(tmp_path, 2))
        assert await later.read(columns) == ["tenant", "body", "title"]
        assert await later.read(bodies) == ["first"]


async def test_a_migration_that_fails_leaves_the_schema_as_it_was(database, location, tmp_path):
    async with Database(location) as later:
        with pytest.raises(StoreError):
            await later.install(component(tmp_path, 3))
        assert await later.read(columns) == ["tenant", "body"]


async def test_a_newer_schema_is_refused(location, tmp_path):
    async with Database(location) as newer, Database(location) as older:
        await newer.install(component(tmp_path, 2))
        with pytest.raises(StoreError, match=r"newer version.*0002.*0001"):
            await older.install(component(tmp_path))
        assert "title" in await older.read(columns)


async def test_a_refused_file_keeps_every_byte(tmp_path):
    path = tmp_path / "store.db"
    async with Database(path) as newer:
        await newer.install(component(tmp_path, 2))
    before = path.read_bytes()
    async with Database(path) as older:
        with pytest.raises(StoreError, match="newer"):
            await older.install(component(tmp_path))
    assert path.read_bytes() == before


OPENER = """
import asyncio, pathlib, sys
import greenroom.store
assert "sqlalchemy" not in sys.modules
from sqlalchemy import MetaData
from greenroom.store import Component, Database
print("ready", flush=True)
input()
notes = Component("notes", MetaData(), pathlib.Path(sys.argv[2]))
asyncio.run(Database(sys.argv[1]).install(notes))
print("alembic" in sys.modules)
"""


@pytest.mark.slow
def test_of_four_processes_that_open_at_once_one_imports_alembic_and_migrates(location, tmp_path):
    command = [sys.executable, "-c", OPENER, location, component(tmp_path, 2).migrations]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    openers = [subprocess.Popen(command, **pipes) for _ in range(4)]
    assert [each.stdout.readline() for each in openers] == ["ready\n"] * 4
    for each in openers:
        print(file=each.stdin, flush=True)
    assert sorted(each.communicate()[0] for each in openers) == [*["False\n"] * 3, "True\n"]


async def test_erasing_covers_components_that_this_process_never_installed(database, location):
    await database.write(add("other", "kept"))
    async with Database(location) as stranger:
        await stranger.erase_tenant("acme")
    assert await database.read(bodies) == ["kept"]


async def test_erased_text_is_in_none_of_the_files(tmp_path):
    async with Database(tmp_path / "store.db") as database:
        await database.install(component(tmp_path))
        await database.write(add("acme", "a trade secret"))
        await database.erase_tenant("acme")
        assert not any(b"trade secret" in file.read_bytes() for file in tmp_path.glob("store.db*"))


async def test_a_lock_makes_checking_and_changing_one_step(database, location):
    def extend(connection):
        database.lock(connection, "notes")
        connection.execute(update(notes).values(body=bodies(connection)[0] + "."))

    async with Database(location) as one, Database(location) as other:
        await asyncio.gather(*(each.write(extend) for each in [one, other] * 10))
    assert await database.read(bodies) == ["first" + "." * 20]


@pytest.mark.slow
async def test_the_loser_of_a_deadlock_tries_again(postgres_url):
    holds = {"a": threading.Event(), "b": threading.Event()}

    def cross(connection, first, second):
        database.lock(connection, first)
        holds[first].set()
        holds[second].wait()
        database.lock(connection, second)
        return first

    async with Database(postgres_url) as database:
        both = database.write(lambda c: cross(c, *"ab")), database.write(lambda c: cross(c, *"ba"))
        assert await asyncio.gather(*both) == ["a", "b"]


async def test_a_locked_store_says_so_and_recovers(database, location):
    change = update(notes).values(body="changed")
    with database._connect().backend.transaction(writes=True) as holder:
        holder.execute(change)
        with pytest.raises(StoreError, match="is locked"):
            await database.write(lambda connection: connection.execute(change))
    assert await database.read(bodies) == ["changed"]


async def test_a_full_store_says_so_without_quoting_the_data(tmp_path):
    def overfill(connection):
        connection.execute(text("PRAGMA max_page_count=1"))
        add("acme", "private" * 100_000)(connection)

    async with Database(tmp_path / "store.db") as database:
        await database.install(component(tmp_path))
        with pytest.raises(StoreError, match="is full") as caught:
            await database.write(overfill)
    assert "private" not in str(caught.value)


async def test_a_deleted_file_is_not_written_to_unseen(tmp_path):
    async with Database(tmp_path / "store.db") as database:
        await database.install(component(tmp_path))
        (tmp_path / "store.db").unlink()
        with pytest.raises(StoreError, match="is gone"):
            await database.write(add("acme", "lost"))


@pytest.mark.parametrize(
    ("name", "words"),
    [("essay.txt", "not a database"), ("no/store.db", "folder does not exist"), ("", "opened")],
)
async def test_a_path_that_is_no_store_is_explained_and_left_alone(tmp_path, name, words):
    (tmp_path / "essay.txt").write_text("An essay. " * 100)
    async with Database(tmp_path / name) as database:
        with pytest.raises(StoreError, match=words):
            await database.read(bodies)
    assert (tmp_path / "essay.txt").read_text() == "An essay. " * 100


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/shop",
        "postgres://me@127.0.0.1:{port}/shop?password=hunter2",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/shop",
        "postgresql://me:hunter2/shop",
        "postgresql:/me:hunter2@127.0.0.1/shop",
        "host=127.0.0.1 password=hunter2",
        "mysql://me:hunter2@127.0.0.1:{port}/shop",
    ],
)
async def test_no_error_shows_a_password(url):
    async def use():
        async with Database(url.format(port=free_port())) as database:
            assert "hunter" not in repr(database)
            await database.read(bodies)

    with pytest.raises((StoreError, InvalidInput)) as caught:
        await use()
    assert "hunter" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("place", ["", ":memory:", "sqlite://", None])
def test_a_store_that_would_keep_nothing_is_refused(place):
    with pytest.raises(InvalidInput, match="path of a SQLite file"):
        Database(place)


@pytest.mark.parametrize("form", ["{}", "sqlite:///{}", "sqlite+aiosqlite:///{}"])
async def test_a_path_or_its_url_is_a_file_in_wal_mode_made_on_first_use(
    form, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    async with Database(form.format("my runs.db")) as database:
        assert list(Path().glob("*")) == []  # noqa: ASYNC240
        await database.install(component(tmp_path))
    with closing(sqlite3.connect("my runs.db")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


async def test_a_large_tenant_is_erased_in_short_transactions_that_let_others_in(database):
    rows = [{"tenant": "acme", "body": "x"}] * 400
    await database.write(lambda connection: connection.execute(insert(notes), rows))
    erasing, seen = asyncio.create_task(database.erase_tenant("acme")), set()
    while not erasing.done():
        seen.add(len(await database.write(bodies)))
    await erasing
    assert seen - {0, 401}
    assert await database.read(bodies) == []
