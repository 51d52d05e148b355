"""PostgreSQL as it is met in production: over a network that fails, and behind a pooler."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import pytest
from sqlalchemy import make_url, text

from greenroom import Runtime, StoreError
from greenroom.store import Database
from greenroom.testing import ScriptedModel, call
from tests.durability.helpers import TEAM, payer
from tests.postgres import free_port

pytestmark = pytest.mark.slow


class Relay:
    """Passes bytes to the server, until it is told to fall silent or to cut a COMMIT."""

    def __init__(self, port):
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.cut = None
        """Cuts the "request" or the "reply" of the COMMIT that follows the bytes `self.after`."""
        self.after, self.then, self.pipes, self._port = b"", lambda: None, set(), port

    async def serve(self, reader, writer):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        seen = []

        async def pipe(source, sink, direction):
            with suppress(OSError):
                while data := await source.read(65536):
                    await self.flowing.wait()
                    if self.cut and self.after in data:
                        seen.append(data)
                    if seen and self.cut == direction and b"COMMIT\0" in data:
                        self.cut = None
                        self.then()
                        break
                    sink.write(data)
            writer.close()
            to_server.close()

        await asyncio.gather(pipe(reader, to_server, "request"), pipe(from_server, writer, "reply"))


@pytest.fixture
async def relay(postgres_url):
    url = make_url(postgres_url)
    relay = Relay(url.port)
    server = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
    relay.url = url.set(port=server.sockets[0].getsockname()[1]).render_as_string(False)
    yield relay
    relay.flowing.set()
    server.close()


def pay_once(request):
    return call("pay") if request.messages[-1].role == "user" else "done"


async def paying(stack, url, payments):
    database = await stack.enter_async_context(Database(url, timeout=1))
    runtime = Runtime(model=ScriptedModel(pay_once), tools=[payer(payments)], store=database)
    return await stack.enter_async_context(runtime)


@pytest.mark.parametrize("fact", [b"run.started", b"tool.started", b"run.finished"])
async def test_a_commit_whose_reply_is_lost_counts_once(relay, fact):
    async with AsyncExitStack() as stack:
        runtime = await paying(stack, relay.url, payments := [])
        relay.cut, relay.after = "reply", fact
        assert (await runtime.run(TEAM[2], "Go.")).output == "done"
        assert (relay.cut, len(payments), len(await runtime.list_runs())) == (None, 1, 1)


async def test_a_commit_that_never_arrived_is_refused_or_made_again(relay):
    async with AsyncExitStack() as stack:
        runtime = await paying(stack, relay.url, payments := [])
        relay.cut, relay.after = "request", b"run.started"
        with pytest.raises(StoreError, match="cannot be reached"):
            await runtime.run(TEAM[2], "Go.")
        relay.cut, relay.after = "request", b"tool.finished"
        assert (await runtime.run(TEAM[2], "Go.")).output == "done"
        assert (relay.cut, len(payments), len(await runtime.list_runs())) == (None, 1, 1)


async def test_a_run_whose_caller_was_told_that_it_may_have_failed_does_nothing(relay):
    async with AsyncExitStack() as stack:
        runtime = await paying(stack, relay.url, payments := [])
        relay.cut, relay.after, relay.then = "reply", b"run.started", relay.flowing.clear
        with pytest.raises(StoreError, match="may or may not"):
            await runtime.run(TEAM[2], "Go.")
        relay.flowing.set()
        while True:
            with suppress(StoreError):
                [info] = await runtime.list_runs()
                result = await (await runtime.get_run(info.id)).result()
                break
        assert (result.status, payments) == ("cancelled", [])


async def test_a_silent_server_hangs_neither_a_run_nor_closing(relay):
    async with asyncio.timeout(60), AsyncExitStack() as stack:
        runtime = await paying(stack, relay.url, [])
        await runtime.run(TEAM[2], "Go.")
        relay.flowing.clear()
        with pytest.raises(StoreError, match="cannot be reached"):
            await runtime.run(TEAM[2], "Go.")


async def test_a_slow_statement_is_not_taken_for_silence(postgres_url):
    async with Database(postgres_url, timeout=0.1) as database:
        assert await database.read(lambda c: c.scalar(text("SELECT 7 FROM pg_sleep(1.5)"))) == 7


@pytest.fixture
async def pooler(postgres_url):
    """The URL of the same database behind PgBouncer in transaction mode, with two connections."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "PgBouncer is missing; on Debian, run: apt-get install pgbouncer"
    url, port = make_url(postgres_url), free_port()
    with tempfile.TemporaryDirectory(prefix="greenroom-pgbouncer-") as folder:
        write_settings(Path(folder), url, port)
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        process = await asyncio.create_subprocess_exec(
            program, "settings.ini", cwd=folder, user=user, stderr=subprocess.PIPE
        )
        while b"process up" not in (line := await process.stderr.readline()):
            assert line, "PgBouncer did not start"
        yield url.set(port=port).render_as_string(False)
        process.kill()
        await process.communicate()


def write_settings(folder, url, port):
    folder.chmod(0o755)
    (folder / "users").write_text(f'"{url.username}" "{url.password}"')
    (folder / "settings.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={url.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
        "pool_mode = transaction\ndefault_pool_size = 2\n"
    )


async def test_behind_a_pooler_runs_succeed_and_leave_nothing_on_its_connections(pooler):
    import psycopg

    async with AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(
            Runtime(model=ScriptedModel(pay_once), tools=[payer([])], store=pooler)
        )
        runs = (runtime.run(TEAM[2], "Go.", session=f"s{n % 20}") for n in range(60))
        assert {result.output for result in await asyncio.gather(*runs)} == {"done"}
    left = (
        "SELECT current_setting('lock_timeout'),"
        " current_setting('idle_in_transaction_session_timeout'), count(*)"
        " FROM pg_prepared_statements"
    )
    with psycopg.connect(pooler) as one, psycopg.connect(pooler) as other:
        assert [each.execute(left).fetchone() for each in (one, other)] == [("0", "0", 0)] * 2
