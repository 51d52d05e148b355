"""The `greenroom org` commands move an organization's data in and out of the store."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from greenroom.cli import org_insights
from greenroom.cli.options import DEFAULT_STORE, AsJson, Organization, ServerStore
from greenroom.cli.runs import with_database
from greenroom.cli.terminal import exit_on_error, note, one_line, write, write_found, write_json

if TYPE_CHECKING:
    from greenroom.teams.org.data import ImportReport, Records, SqlOrgData

T = TypeVar("T")

app = typer.Typer(help="An organization's data, findings and alerts.", no_args_is_help=True)
app.add_typer(org_insights.app)


@app.command("import")
def import_data(
    files: Annotated[list[Path], typer.Argument(help="xlsx, CSV or JSON files.")],
    organization: Organization,
    store: ServerStore = DEFAULT_STORE,
    scope: Annotated[
        str | None, typer.Option(help="What the files hold, where their names do not say.")
    ] = None,
    replace_all: Annotated[
        bool, typer.Option("--replace-all", help="Also empty the scopes that the files lack.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and change nothing.")] = False,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None, typer.Option(help="Settles 01/02/2031.")
    ] = None,
    decimal_mark: Annotated[Literal[".", ","] | None, typer.Option(help="Settles 1.234.")] = None,
    encoding: Annotated[str, typer.Option(help="Of CSV files, such as cp1252.")] = "utf-8-sig",
    as_of: org_insights.Day = None,
    as_json: AsJson = False,
) -> None:
    """Replace each scope for which the files have rows. Any bad row stops it all, with exit 1."""
    with exit_on_error():
        from greenroom.teams.org.data import ImportRefused, import_files
        from greenroom.tools.spreadsheet import ReadOptions

        options = ReadOptions(date_order=date_order, decimal_mark=decimal_mark, encoding=encoding)
        try:
            report = _with_data(
                store,
                lambda data: import_files(
                    data,
                    organization,
                    files,
                    scope=scope,
                    replace_all=replace_all,
                    dry_run=dry_run,
                    options=options,
                    as_of=as_of,
                ),
            )
        except ImportRefused as refusal:
            if as_json:
                write_json({"problems": refusal.problems})
            else:
                note(f"error: {refusal}")
            raise typer.Exit(1) from None
    if as_json:
        write_json(report)
    else:
        _write_report(report, dry_run=dry_run)


@app.command()
def undo(organization: Organization, store: ServerStore = DEFAULT_STORE) -> None:
    """Put the records back as they were before the last import."""
    with exit_on_error():
        undone = _with_data(store, lambda data: data.undo(organization))
    write(f"Undid import {undone.number}, of {undone.at:%Y-%m-%d}: {', '.join(undone.scopes)}")


@app.command("sample")
def store_sample(organization: Organization, store: ServerStore = DEFAULT_STORE) -> None:
    """Store an invented company with three months of history. Your first import replaces it."""
    with exit_on_error():
        from greenroom import Conflict
        from greenroom.teams.org.data import load_sample

        if not _with_data(store, lambda data: load_sample(data, organization)):
            raise Conflict(f"{organization!r} already has data")
    write("Stored Larkspur Instruments, an invented company.")


@app.command()
def template(
    path: Annotated[Path, typer.Argument(help="The workbook to write.")] = Path("org.xlsx"),
    sample: Annotated[
        bool, typer.Option("--sample", help="Fill it with an invented company.")
    ] = False,
    organization: Annotated[
        str | None, typer.Option("--org", metavar="ID", help="Fill it with this one's data.")
    ] = None,
    store: ServerStore = DEFAULT_STORE,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file.")] = False,
) -> None:
    """Write a workbook to fill in and import."""
    if sample and organization is not None:
        raise typer.BadParameter("give --sample or --org, not both")
    if path.suffix.lower() != ".xlsx":
        raise typer.BadParameter("the workbook's name must end in .xlsx")
    with exit_on_error():
        from greenroom.teams.org.data import sample_company, template_workbook

        records = sample_company() if sample else None
        if organization is not None:
            records = _stored(store, organization)
        content = template_workbook(records)
    try:
        with path.open("wb" if force else "xb") as file:
            file.write(content)
    except OSError as error:
        advice = "; --force overwrites it" if isinstance(error, FileExistsError) else ""
        note(f"error: cannot write {path}: {error.strerror}{advice}")
        raise typer.Exit(2) from None
    write(f"Wrote {path}")


@app.command()
def findings(
    organization: Organization, store: ServerStore = DEFAULT_STORE, as_json: AsJson = False
) -> None:
    """List the problems and figures that the specialists are told about."""
    with exit_on_error():
        import asyncio

        from greenroom.teams.org.context import ContextLoader
        from greenroom.teams.org.data import MemoryOrgData

        loader = ContextLoader(MemoryOrgData({organization: _stored(store, organization)}))
        found = asyncio.run(loader.health_signals(organization))
    lines = (f"{each.severity:8}  {one_line(each.message)}" for each in found)
    write_found(found, lines, "There are no findings.", as_json=as_json)


def _with_data(store: str, work: Callable[["SqlOrgData"], Awaitable[T]]) -> T:
    from greenroom.teams.org.data import SqlOrgData

    return with_database(store, SqlOrgData, work)


def _stored(store: str, organization: str) -> "Records":
    from greenroom import NotFound
    from greenroom.teams.org.data import BUILT_IN_SCOPES

    records = _with_data(store, lambda data: data.load(organization, BUILT_IN_SCOPES))
    if not any(records.values()):
        raise NotFound(f"this store has no data for {organization!r}; check --org and --store")
    return records


def _write_report(report: "ImportReport", *, dry_run: bool) -> None:
    for text in report.notes:
        note(f"note: {text}")
    for each in report.changes:
        write(
            f"{each.scope:22} {each.records:7,} records: "
            f"{each.added:,} added, {each.changed:,} changed, {each.removed:,} removed"
        )
    if dry_run:
        write("This was a dry run, so nothing was changed.")
