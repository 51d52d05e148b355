"""The `greenroom agents` commands inspect markdown agents without running them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from greenroom.cli.options import AsJson
from greenroom.cli.terminal import exit_on_error, note, one_line, write, write_json

if TYPE_CHECKING:
    from greenroom.registry import Definition, LoadSummary, Registry

app = typer.Typer(help="List, search and check markdown agents.", no_args_is_help=True)

Folders = Annotated[
    list[Path] | None,
    typer.Option(
        "--agents",
        metavar="DIR",
        help="Read this folder or file, and not the project's, user's and plugins'. Repeatable.",
    ),
]


@app.command("list")
def list_agents(folders: Folders = None, as_json: AsJson = False) -> None:
    """List the agents that a run could use."""
    definitions = _registry(folders).list()
    if not definitions:
        note("No agents were found. Put them in .greenroom/agents/, or pass --agents DIR.")
    _write_list(definitions, as_json)


@app.command()
def show(name: str, folders: Folders = None, as_json: AsJson = False) -> None:
    """Show one agent, with its prompt."""
    from pydantic import TypeAdapter

    with exit_on_error():
        definition = _registry(folders).get(name)
    adapter = TypeAdapter(type(definition))
    if as_json:
        write_json(adapter.dump_python(definition, mode="json"))
        return
    import yaml

    fields = adapter.dump_python(definition, mode="json", exclude_defaults=True)
    prompt = fields.pop("prompt", "")
    write(f"{yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)}\n{prompt}".rstrip())


@app.command()
def find(query: list[str], folders: Folders = None, as_json: AsJson = False) -> None:
    """Search by a name, which may be misspelt, or by words of a description."""
    definitions = _registry(folders).find(" ".join(query))
    _write_list(definitions, as_json)
    if not definitions:
        note(f"No agent matches {' '.join(query)!r}.")
        raise typer.Exit(1)


@app.command()
def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Files or folders. By default, the project's, user's and plugins'."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what becomes of each agent, settings file and skill. Exits with 1 if any is broken."""
    from greenroom import Workspace

    summary = _with_name_clashes_as_warnings(_load(paths)[1])
    for project in dict.fromkeys(map(_project_of, paths or [Path()])):
        with exit_on_error():
            summary += Workspace(project).check()
    if as_json:
        notices = {name: getattr(summary, name) for name in ("skipped", "errors", "warnings")}
        write_json({"loaded": [_outline(each) for each in summary.loaded], **notices})
    else:
        _write_report(summary)
    if summary.errors:
        raise typer.Exit(1)


def _project_of(path: Path) -> Path:
    """Return the folder whose `.claude` holds a path, or else the path's own folder."""
    path = path.expanduser().absolute()
    found = (
        each.parent for each in (path, *path.parents) if each.name in (".claude", ".greenroom")
    )
    return next(found, path if path.is_dir() else path.parent)


def _load(paths: Sequence[Path] | None) -> tuple["Registry", "LoadSummary"]:
    from greenroom.registry import LoadSummary, Registry

    registry = Registry()
    with exit_on_error():
        if not paths:
            return registry, registry.discover()
        return registry, sum(map(registry.load, paths), LoadSummary())


def _with_name_clashes_as_warnings(summary: "LoadSummary") -> "LoadSummary":
    """A file is sound even if another has its name, as happens in any large collection."""
    paths = {definition.path for definition in summary.shadowed}
    clashes = tuple(notice for notice in summary.skipped if notice.path in paths)
    return replace(
        summary,
        loaded=summary.loaded + summary.shadowed,
        skipped=tuple(notice for notice in summary.skipped if notice.path not in paths),
        warnings=summary.warnings + clashes,
    )


def _registry(paths: Sequence[Path] | None) -> "Registry":
    registry, summary = _load(paths)
    for notice in summary.errors:
        note(f"not loaded: {notice}")
    return registry


def _outline(definition: "Definition") -> dict[str, Any]:
    keys = ("path", "name", "description", "tools", "model")
    return {key: getattr(definition, key) for key in keys}


def _write_list(definitions: Sequence["Definition"], as_json: bool) -> None:
    if as_json:
        write_json([_outline(definition) for definition in definitions])
        return
    width = min(max((len(each.name) for each in definitions), default=0), 40)
    for each in definitions:
        write(f"{each.name:{width}}  {one_line(each.description, 98 - width)}".rstrip())


def _write_report(summary: "LoadSummary") -> None:
    for definition in summary.loaded:
        write(f"loaded   {definition.path}: {definition.name}")
        if missing := _missing_tools(definition):
            write(f"         not built in, so the host must supply: {', '.join(missing)}")
        if guarded := dict.fromkeys(hook.matcher or "*" for hook in definition.hooks):
            write(f"         has hooks, so without trust it loses: {', '.join(guarded)}")
    groups = {"skipped": summary.skipped, "warning": summary.warnings, "error": summary.errors}
    for label, notices in groups.items():
        for notice in notices:
            write(f"{label:8} {notice}")
    loaded, skipped, broken = map(len, (summary.loaded, summary.skipped, summary.errors))
    write(f"{loaded} loaded, {skipped} skipped, {broken} broken")


def _missing_tools(definition: "Definition") -> Sequence[str]:
    from greenroom.registry import BUILT_IN_TOOLS, SCOPED_TOOLS, grant

    return grant(definition, BUILT_IN_TOOLS, is_child=False, enforced=SCOPED_TOOLS).missing
