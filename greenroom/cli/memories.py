"""The `greenroom memories` commands show and delete what agents remember."""

from typing import Annotated

import typer

from greenroom.cli.options import AsJson, Store, Tenant
from greenroom.cli.runs import opened_store
from greenroom.cli.terminal import note, one_line, write_found

app = typer.Typer(help="List and delete what agents remember.", no_args_is_help=True)


@app.command("list")
def list_memories(
    subject: Annotated[str | None, typer.Argument(metavar="[SUBJECT]")] = None,
    store: Store = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """List a subject's notes, newest first, or else the subjects that have any."""
    from greenroom.memory import Memory

    with opened_store(store) as rt:
        memory = Memory(rt.runtime)
        if subject is None:
            lines = rt.wait(memory.subjects(tenant=tenant, limit=2**31))
        else:
            notes = rt.wait(memory.list(subject, tenant=tenant))
            lines = [f"{each.id}  {one_line(each.text)}" for each in notes]
    write_found(lines if subject is None else notes, lines, "There are no notes.", as_json=as_json)


@app.command()
def forget(subject: str, note_id: str, store: Store = None, tenant: Tenant = "default") -> None:
    """Delete one note."""
    from greenroom.memory import Memory

    with opened_store(store) as rt:
        rt.wait(Memory(rt.runtime).forget(subject, note_id, tenant=tenant))
    note(f"Deleted {note_id}.")


@app.command()
def erase(subject: str, store: Store = None, tenant: Tenant = "default") -> None:
    """Delete all of a subject's notes."""
    from greenroom.memory import Memory

    with opened_store(store) as rt:
        rt.wait(Memory(rt.runtime).erase(subject, tenant=tenant))
    note(f"{subject} has no notes now.")
