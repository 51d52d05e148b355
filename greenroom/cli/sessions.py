"""The `greenroom sessions` commands list, read, cut back and delete the sessions in a store."""

from pathlib import Path
from typing import Annotated

import typer

from greenroom.cli.options import AsJson, Store, Tenant
from greenroom.cli.paths import artifact_folder_of
from greenroom.cli.runs import opened_store
from greenroom.cli.terminal import note, write_found

app = typer.Typer(help="List, read, cut back and delete sessions.", no_args_is_help=True)


@app.command("list")
def list_sessions(
    store: Store = None,
    tenant: Tenant = "default",
    limit: Annotated[int, typer.Option(metavar="N", min=1)] = 100,
    after: Annotated[str | None, typer.Option(metavar="NAME", help="Later names only.")] = None,
    as_json: AsJson = False,
) -> None:
    """List a tenant's sessions, by name."""
    with opened_store(store) as rt:
        found = rt.sessions.list(tenant=tenant, after=after, limit=limit)
    lines = (f"{each.name}  {each.turns} turns" for each in found)
    write_found(found, lines, f"The tenant {tenant!r} has no sessions.", as_json=as_json)


@app.command()
def show(
    name: str, store: Store = None, tenant: Tenant = "default", as_json: AsJson = False
) -> None:
    """Print a session's whole history."""
    with opened_store(store) as rt:
        messages = rt.sessions.messages(name, tenant=tenant)
    lines = []
    for message in messages:
        calls = [f"{call.name}({call.arguments})" for call in message.tool_calls]
        said = " ".join([message.text, *calls]).strip()
        lines.append(f"{message.role}: " + said.replace("\n", "\n  "))
    write_found(messages, lines, f"The session {name!r} has no messages.", as_json=as_json)


@app.command()
def truncate(
    name: str,
    turns: Annotated[
        int, typer.Option(metavar="N", help="How many to keep or, if negative, to take off.")
    ],
    store: Store = None,
    tenant: Tenant = "default",
) -> None:
    """Cut a session's history back."""
    with opened_store(store) as rt:
        rt.sessions.truncate(name, turns, tenant=tenant)
        note(f"{name} now has {len(rt.sessions.messages(name, tenant=tenant))} messages.")


@app.command()
def delete(
    name: str,
    store: Store = None,
    tenant: Tenant = "default",
    artifacts: Annotated[
        Path | None,
        typer.Option(metavar="DIR", envvar="GREENROOM_ARTIFACTS", help="Where its files are."),
    ] = None,
) -> None:
    """Cancel a session's unfinished runs, then delete its history, runs and files."""
    from greenroom.teams.bi import ArtifactStore

    with opened_store(store) as rt:
        had_runs = rt.list_runs(tenant=tenant, session=name, limit=1)
        rt.sessions.delete(name, tenant=tenant)
    ArtifactStore(artifacts or artifact_folder_of(str(store))).erase(tenant, name)
    note(f"Deleted {name}." if had_runs else f"The tenant {tenant!r} had no runs in {name!r}.")
