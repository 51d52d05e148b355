"""The `greenroom schedules` commands keep the schedules whose runs a server starts."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from greenroom.cli.options import DEFAULT_STORE, AsJson, ServerStore, Tenant
from greenroom.cli.runs import opened_store
from greenroom.cli.terminal import note, one_line, write, write_found

if TYPE_CHECKING:
    from greenroom.schedules import ScheduleInfo

app = typer.Typer(help="Start runs by cron expression.", no_args_is_help=True)


@app.command("set")
def set_schedule(
    id: str,
    agent: str,
    prompt: str,
    cron: Annotated[str, typer.Option(help="Such as '0 9 * * MON'.")],
    timezone: Annotated[str, typer.Option(help="Such as Europe/Berlin.")] = "UTC",
    missed: Annotated[
        Literal["run_once", "skip"], typer.Option(help="For times when no server was running.")
    ] = "run_once",
    session: Annotated[str | None, typer.Option(help="Its runs share this history.")] = None,
    store: ServerStore = DEFAULT_STORE,
    tenant: Tenant = "default",
) -> None:
    """Add or replace a schedule."""
    from greenroom import BlockingRuntime
    from greenroom.schedules import Schedules

    with BlockingRuntime(store=store, resume=False) as rt:
        stored = rt.wait(
            Schedules(rt.runtime).set(
                id,
                agent,
                prompt,
                cron=cron,
                timezone=timezone,
                missed=missed,
                session=session,
                tenant=tenant,
                check_agent=False,
            )
        )
    write(_line(stored))
    note(f"Its runs are started by a `greenroom serve` on this store that has the agent {agent}.")


@app.command("list")
def list_schedules(
    store: ServerStore = DEFAULT_STORE, tenant: Tenant = "default", as_json: AsJson = False
) -> None:
    """List schedules, with their next times and last runs."""
    from greenroom.schedules import Schedules

    with opened_store(store) as rt:
        found = rt.wait(Schedules(rt.runtime).list(tenant=tenant))
    write_found(found, map(_line, found), "There are no schedules.", as_json=as_json)


@app.command()
def delete(id: str, store: ServerStore = DEFAULT_STORE, tenant: Tenant = "default") -> None:
    """Delete a schedule."""
    from greenroom.schedules import Schedules

    with opened_store(store) as rt:
        rt.wait(Schedules(rt.runtime).delete(id, tenant=tenant))
    note(f"Deleted {id}.")


def _line(each: "ScheduleInfo") -> str:
    from zoneinfo import ZoneInfo

    following = datetime.fromtimestamp(each.next_at, ZoneInfo(each.timezone))
    last = f"  last: {each.last_run_id or each.last_error}" if each.last_at else ""
    return (
        f"{each.id}  {each.agent}  {one_line(each.cron)}  next: {following:%Y-%m-%d %H:%M %Z}{last}"
    )
