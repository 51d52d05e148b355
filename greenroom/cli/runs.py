"""The `greenroom runs`, `send` and `cancel` commands act on stored runs, and need no model."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer

import greenroom
from greenroom.cli.logs import configure_logging
from greenroom.cli.options import AsJson, Store, Tenant
from greenroom.cli.terminal import note, write, write_found, write_json

S = TypeVar("S")
T = TypeVar("T")

app = typer.Typer(help="Look at the runs in a store.", no_args_is_help=True)

RunId = Annotated[str, typer.Argument(metavar="RUN_ID")]
Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]


@app.command("list")
def list_runs(
    store: Store = None,
    tenant: Tenant = "default",
    status: Status | None = None,
    session: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1)] = 50,
    before: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Older than this.")] = None,
    as_json: AsJson = False,
) -> None:
    """List a tenant's runs, newest first."""
    from greenroom.cli.transcript import table

    with opened_store(store) as rt:
        runs = rt.list_runs(
            tenant=tenant, status=status, session=session, before=before, limit=limit
        )
    lines = [table(runs)] if runs else []
    write_found(runs, lines, f"The tenant {tenant!r} has no such runs.", as_json=as_json)


@app.command()
def show(
    run_id: RunId,
    store: Store = None,
    tenant: Tenant = "default",
    full: Annotated[bool, typer.Option("--full", help="Do not shorten messages.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a run's tree, with its messages, tokens and times."""
    from pydantic_core import to_jsonable_python

    from greenroom.cli.transcript import transcript

    with opened_store(store) as rt:
        run = rt.get_run(run_id, tenant=tenant)
        info, entries = run.info(), run.entries()
    if as_json:
        typed = [{"type": entry.fact.signal_type, **to_jsonable_python(entry)} for entry in entries]
        write_json({**to_jsonable_python(info), "entries": typed})
    else:
        write("\n".join(transcript(info, entries, full=full)))


def send(
    run_id: RunId,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    to: Annotated[str | None, typer.Option(metavar="PATH", help="A sub-agent's path.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who sends it.")] = None,
    store: Store = None,
    tenant: Tenant = "default",
) -> None:
    """Give a message to a run that works or waits, whichever process has it."""
    with opened_store(store) as rt:
        rt.get_run(run_id, tenant=tenant).send(text, agent_path=to, by=by)
    note(f"sent. If no process has the run, continue it by: greenroom resume {run_id}")


def cancel(
    run_id: RunId, store: Store = None, tenant: Tenant = "default", as_json: AsJson = False
) -> None:
    """Stop a stored run, whichever process has it. Exits with 1 if it had ended otherwise."""
    with opened_store(store) as rt:
        result = rt.get_run(run_id, tenant=tenant).cancel()
    if as_json:
        write_json(result.to_json())
    if result.status != "cancelled":
        note(f"error: run {run_id} had already {result.status}")
        raise typer.Exit(1)
    note(f"cancelled {run_id}")


def existing_store(store: str | None) -> str:
    """Opening a mistyped path would make an empty store there."""
    from greenroom.cli.paths import sqlite_file

    if store is None:
        raise greenroom.InvalidInput("name the store with --store, or in GREENROOM_STORE")
    file: Path | None = sqlite_file(store)
    if file is not None and not file.exists() and "=" not in store:  # That may be a password.
        raise greenroom.NotFound(f"there is no store at {file}")
    return store


@contextmanager
def opened_store(store: str | None) -> Iterator["greenroom.BlockingRuntime"]:
    configure_logging()
    with greenroom.BlockingRuntime(store=existing_store(store), resume=False) as rt:
        yield rt


def with_database(store: str, make: Callable[[Any], S], work: Callable[[S], Awaitable[T]]) -> T:
    """Open the store with no runtime, make something that keeps tables in it, and use that."""
    import asyncio

    from greenroom.store import Database

    async def run() -> T:
        async with Database(store) as database:
            return await work(make(database))

    return asyncio.run(run())
