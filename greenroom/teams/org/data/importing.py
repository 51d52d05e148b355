"""The import of files, which stores every row or none."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from greenroom import InvalidInput
from greenroom.teams.org.data.files import File, name_of
from greenroom.teams.org.data.linking import Linker, Row
from greenroom.teams.org.data.problems import Place, Problems
from greenroom.teams.org.data.reading import ImportReader
from greenroom.teams.org.data.scopes import DataScope, all_scopes
from greenroom.teams.org.data.source import Records, WritableOrgData
from greenroom.tools.spreadsheet import ReadOptions


@dataclass(frozen=True, slots=True)
class ScopeChange:
    """How many records an import added, changed and removed in one scope."""

    scope: str
    records: int
    """How many it now has."""
    added: int
    changed: int
    removed: int


@dataclass(frozen=True, slots=True)
class ImportReport:
    """What `import_files` changed, and what it left out."""

    changes: tuple[ScopeChange, ...]
    notes: tuple[str, ...]
    """The sheets, columns and lines that were left out."""


async def import_files(
    data: WritableOrgData,
    organization: str,
    files: Sequence[File],
    *,
    scope: str | None = None,
    replace_all: bool = False,
    dry_run: bool = False,
    options: ReadOptions | None = None,
    extra_scopes: Iterable[DataScope] = (),
) -> ImportReport:
    """Replace each scope for which the files have rows, or raise `ImportRefused` with the faults.

    `scope` is for a file whose name does not say what it holds. `replace_all` also empties the
    scopes for which the files have no rows.
    """
    scopes, problems = all_scopes(extra_scopes), Problems()
    if isinstance(files, str | os.PathLike) or not files:
        raise InvalidInput('files is a list of paths or (name, content), as in ["org.xlsx"]')
    if scope is not None and scope not in scopes:
        raise InvalidInput(f"there is no scope {scope!r:.60}; there are: {', '.join(scopes)}")
    reader = ImportReader(scopes, problems)
    for file in files:
        await asyncio.to_thread(reader.add, file, scopes[scope] if scope else None, options)
    if reader.all_read and not reader.rows:
        problems.add(Place(name_of(files[0])), None, "there are no rows to import")
    if not (reader.all_read and reader.rows):
        problems.raise_any()
    changes: list[ScopeChange] = []

    def change(stored: Records) -> Records:
        rows = {
            name: [Row(row.place, row.record) for row in reader.rows.get(name, ())]
            or ([] if replace_all else _stored_rows(name, stored))
            for name in scopes
        }
        Linker(scopes, rows, reader.rejected, problems).link()
        problems.raise_any()
        after = {name: tuple(row.record for row in rows[name]) for name in scopes}
        differing = {name: new for name, new in after.items() if new != tuple(stored.get(name, ()))}
        shown = [name for name in scopes if name in reader.rows or name in differing]
        changes[:] = [_compare(name, stored, after) for name in shown]
        return {} if dry_run else differing

    await data.update(organization, list(scopes.values()), change)
    return ImportReport(tuple(changes), tuple(reader.notes))


def _stored_rows(scope: str, stored: Records) -> list[Row]:
    place = Place("stored data", scope)
    return [Row(place, record, stored=True) for record in stored.get(scope, ())]


def _compare(scope: str, before: Records, after: Records) -> ScopeChange:
    old, new = ({each.id: each for each in side.get(scope, ())} for side in (before, after))
    changed = sum(old[id] != new[id] for id in old.keys() & new.keys())
    return ScopeChange(scope, len(new), len(new.keys() - old), changed, len(old.keys() - new))
