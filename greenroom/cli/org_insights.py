"""These `greenroom org` commands show history, causes, alerts and recommendations, as an admin."""

from collections.abc import Awaitable, Callable
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from greenroom.cli.options import DEFAULT_STORE, AsJson, Organization, ServerStore
from greenroom.cli.terminal import exit_on_error, note, one_line, write, write_found, write_json

if TYPE_CHECKING:
    from greenroom.teams.org import Alert, Orchestrator

T = TypeVar("T")

app = typer.Typer()

Day = Annotated[
    date | None, typer.Option(parser=date.fromisoformat, metavar="DATE", help="Such as 2031-03-25.")
]
Limit = Annotated[int, typer.Option(min=1, max=200, help="The most to list.")]
Reason = Annotated[str, typer.Option(help="Why. The specialist remembers it.")]


@app.command()
def changes(
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    since: Day = None,
    until: Day = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List what each import changed, newest first."""
    found = _with_orchestrator(
        store, lambda org: org.context.changes(organization, since=since, until=until, limit=limit)
    )
    lines = (
        line
        for each in found
        for line in (f"Import {each.number}, {each.end:%Y-%m-%d}", *each.lines())
    )
    write_found(found, lines, "No import changed anything.", as_json=as_json)


@app.command()
def trends(
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    since: Day = None,
    until: Day = None,
    as_json: AsJson = False,
) -> None:
    """Show the net change over a period, with each finding's figures."""
    found = _with_orchestrator(
        store, lambda org: org.context.trends(organization, since=since, until=until)
    )
    write_found(found, found.lines(), "Nothing changed.", as_json=as_json)


@app.command()
def explain(
    subject: Annotated[str, typer.Argument(help="What a finding is about, such as a process.")],
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    kind: Annotated[str | None, typer.Option(help="Only findings of this kind.")] = None,
    as_json: AsJson = False,
) -> None:
    """Explain findings as chains of causes."""
    found = _with_orchestrator(
        store, lambda org: org.context.explain(organization, subject, kind=kind)
    )
    write_found(found, (line for each in found for line in each.lines()), as_json=as_json)


@app.command()
def impact(
    name: Annotated[str, typer.Argument(help="A person, role or partner.")],
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    scope: Annotated[str | None, typer.Option(help="Tells namesakes apart.")] = None,
    as_json: AsJson = False,
) -> None:
    """List what would be affected if a person, role or partner were lost."""
    found = _with_orchestrator(
        store, lambda org: org.context.impact(organization, name, scope=scope)
    )
    write_found(found, found.lines(), "Nothing is recorded as depending on it.", as_json=as_json)


@app.command()
def alerts(
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    status: Literal["open", "acknowledged", "snoozed", "dismissed", "closed"] | None = None,
    check: Annotated[
        bool, typer.Option("--check", help="First check the data, as a running server would.")
    ] = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List alerts, newest first, each with its causes."""

    async def work(org: "Orchestrator") -> tuple["Alert", ...]:
        if check:
            await org.alerts.check(organization)
        return (await org.alerts.list(organization, status=status, limit=limit)).items

    found = _with_orchestrator(store, work)
    hint = "" if check else " Unless a server is running, add --check."
    lines = (line for each in found for line in _alert_lines(each))
    write_found(found, lines, f"There are no alerts.{hint}", as_json=as_json)


@app.command()
def acknowledge(
    alert_id: str, organization: Organization, store: ServerStore = DEFAULT_STORE
) -> None:
    """Mark an alert as seen. It opens again if its finding worsens."""
    _with_orchestrator(store, lambda org: org.alerts.acknowledge(organization, alert_id))
    note("Acknowledged.")


@app.command()
def snooze(
    alert_id: str,
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    days: Annotated[int, typer.Option(min=1, max=365)] = 7,
) -> None:
    """Keep an alert quiet for some days."""
    until = datetime.now(UTC) + timedelta(days)
    _with_orchestrator(store, lambda org: org.alerts.snooze(organization, alert_id, until))
    note(f"Snoozed until {until:%Y-%m-%d}.")


@app.command()
def dismiss(alert_id: str, organization: Organization, store: ServerStore = DEFAULT_STORE) -> None:
    """Keep an alert quiet until its finding clears."""
    _with_orchestrator(store, lambda org: org.alerts.dismiss(organization, alert_id))
    note("Dismissed.")


@app.command()
def digest(
    organization: Organization, store: ServerStore = DEFAULT_STORE, as_json: AsJson = False
) -> None:
    """Show the week's trends, alerts and recommendations."""
    found = _with_orchestrator(store, lambda org: org.alerts.digest(organization))
    write_found(found, [found.text], as_json=as_json)


@app.command()
def recommendations(
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    status: Literal["proposed", "accepted", "rejected"] | None = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List what the specialists have recommended, with decisions and outcomes."""
    found = _with_orchestrator(
        store,
        lambda org: org.learning.recommendations(
            organization, status=status, limit=limit, as_admin=True
        ),
    ).items
    lines = (f"{each.id}  {one_line(each.summary())}" for each in found)
    write_found(found, lines, "There are no recommendations.", as_json=as_json)


@app.command()
def accept(
    id: str, reason: Reason, organization: Organization, store: ServerStore = DEFAULT_STORE
) -> None:
    """Accept a recommendation. Later imports show its outcome."""
    _decide(store, organization, id, "accepted", reason)


@app.command()
def reject(
    id: str, reason: Reason, organization: Organization, store: ServerStore = DEFAULT_STORE
) -> None:
    """Reject a recommendation."""
    _decide(store, organization, id, "rejected", reason)


@app.command()
def prefer(
    text: str,
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    specialist: Annotated[
        str | None, typer.Option(metavar="KEY", help="For only this one.")
    ] = None,
) -> None:
    """State a preference for the specialists to bear in mind."""
    given = {"text": text, "specialist_key": specialist}
    write(_with_orchestrator(store, lambda org: org.learning.prefer(organization, given)).id)


@app.command()
def memories(
    organization: Organization, store: ServerStore = DEFAULT_STORE, as_json: AsJson = False
) -> None:
    """List the decisions, outcomes and preferences that the specialists remember."""
    found = _with_orchestrator(
        store, lambda org: org.learning.memories(organization, as_admin=True)
    )
    lines = (f"{each.id}  {each.specialist_key or 'all'}  {one_line(each.text)}" for each in found)
    write_found(found, lines, "There are no memories.", as_json=as_json)


@app.command()
def forget(
    id: Annotated[str, typer.Argument(help="A memory's or a recommendation's.")],
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
) -> None:
    """Delete a memory, or a recommendation together with its memory."""
    from greenroom import NotFound

    async def work(org: "Orchestrator") -> None:
        try:
            await org.learning.delete(organization, id, as_admin=True)
        except NotFound:
            await org.learning.forget(organization, id, as_admin=True)

    _with_orchestrator(store, work)
    note("Deleted.")


@app.command()
def settings(
    organization: Organization,
    changes: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Such as advice=true.")
    ] = None,
    store: ServerStore = DEFAULT_STORE,
) -> None:
    """Show or change who sees pay, what raises an alert, advice, and the digest's schedule."""
    if any("=" not in each for each in changes or ()):
        raise typer.BadParameter("write each change as NAME=VALUE, as in payVisibleTo=members")
    given = {name: value or None for name, value in (each.split("=", 1) for each in changes or ())}
    found = _with_orchestrator(
        store,
        lambda org: (
            org.settings.update(organization, given) if given else org.settings.get(organization)
        ),
    )
    write_json(found)


def _decide(store: str, organization: str, id: str, status: str, reason: str) -> None:
    decision = {"status": status, "reason": reason}
    _with_orchestrator(
        store, lambda org: org.learning.decide(organization, id, decision, as_admin=True)
    )
    note(f"{status.capitalize()}.")


def _with_orchestrator(store: str, work: Callable[["Orchestrator"], Awaitable[T]]) -> T:
    """It is never opened, so it leaves runs, turns and signals to the servers."""
    from greenroom.cli.runs import opened_store

    with exit_on_error(), opened_store(store) as rt:
        from greenroom.teams.org import Orchestrator

        async def run() -> T:
            return await work(Orchestrator(rt.runtime))

        return rt.wait(run())


def _alert_lines(alert: "Alert") -> list[str]:
    lines = [f"{alert.id}  {alert.status}  {one_line(alert.message)}"]
    lines += [f"  {link.line()}" for link in alert.chain]
    if alert.advice and alert.advice.status == "given":
        lines.append(f"  {alert.advice.agent}: {one_line(alert.advice.text)}")
    return lines
