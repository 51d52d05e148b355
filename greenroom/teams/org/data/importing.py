"""An import of files stores every row or none."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from greenroom import Conflict, InvalidInput
from greenroom.base.checks import Count, check
from greenroom.base.fairness import to_thread
from greenroom.teams.org.data.files import File, name_of
from greenroom.teams.org.data.linking import Linker, Row
from greenroom.teams.org.data.problems import ImportRefused, Place, Problems
from greenroom.teams.org.data.reading import ImportReader
from greenroom.teams.org.data.sample import is_untouched_sample
from greenroom.teams.org.data.scopes import DataScope, all_scopes
from greenroom.teams.org.data.source import FreshStart, HistoricalOrgData, Records, WritableOrgData
from greenroom.tools.spreadsheet import ReadOptions

_SAMPLE_REPLACED = "These files replace the whole sample company, which nobody had changed."


@dataclass(frozen=True, slots=True)
class ScopeChange:
    """This says how many records an import added, changed and removed in one scope."""

    scope: str
    records: int
    """How many it now has."""
    added: int
    changed: int
    removed: int


@dataclass(frozen=True, slots=True)
class ImportReport:
    """This says what `import_files` changed, and what it left out."""

    changes: tuple[ScopeChange, ...]
    notes: tuple[str, ...]
    """What was left out, guessed or replaced, for the person to read."""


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
    as_of: date | None = None,
    by: str | None = None,
    max_removed: int | None = None,
) -> ImportReport:
    """Replace each scope for which the files have rows, or raise `ImportRefused` with the faults.

    `scope` is for a file whose name does not say what it holds. `replace_all` also empties the
    scopes for which the files have no rows. `as_of` is the day that the data describes, if not
    today, and `by` names who imported it. An import that would remove more than `max_removed`
    records raises `Conflict`.
    """
    check(Count | None, max_removed=max_removed)
    scopes, problems = all_scopes(extra_scopes), Problems([])
    if isinstance(files, str | os.PathLike) or not files:
        raise InvalidInput('files is a list of paths or (name, content), as in ["org.xlsx"]')
    if scope is not None and scope not in scopes:
        raise InvalidInput(f"there is no scope {scope!r:.60}; there are: {', '.join(scopes)}")
    if as_of is not None and not isinstance(data, HistoricalOrgData):
        raise InvalidInput("this source of data keeps no history, so an import cannot be dated")
    reader = ImportReader(scopes, problems)
    for file in files:
        await to_thread(reader.add, file, scopes[scope] if scope else None, options)
    if reader.all_read and not reader.rows:
        problems.add(Place(name_of(files[0])), None, "there are no rows to import")
    if not (reader.all_read and reader.rows):
        problems.raise_any()
    is_demo = isinstance(data, HistoricalOrgData) and any(
        version.is_sample for version in (await data.history(organization))[-1:]
    )
    report = ImportReport((), ())

    def link(kept: Records) -> Records:
        found = Problems([*problems.found])
        rows = {
            name: [Row(row.place, row.record) for row in reader.rows.get(name, ())]
            or _stored_rows(name, kept)
            for name in scopes
        }
        Linker(scopes, rows, reader.rejected, found).link()
        found.raise_any()
        return {name: tuple(row.record for row in rows[name]) for name in scopes}

    def change(stored: Records) -> Records:
        nonlocal report
        is_first = is_untouched_sample(stored) and _is_another_company(reader.rows, stored)
        if is_first and not replace_all:
            after, replaced = _link_over_sample(link, stored, is_demo=is_demo)
        else:
            after, replaced = link({} if replace_all else stored), is_first
        differing = {name: new for name, new in after.items() if new != tuple(stored.get(name, ()))}
        shown = [name for name in scopes if name in reader.rows or name in differing]
        report = ImportReport(
            tuple(_compare(name, stored, after) for name in shown),
            (*[_SAMPLE_REPLACED] * replaced, *reader.notes),
        )
        _check_removals(report, max_removed)
        if dry_run:
            return {}
        return FreshStart(after) if replaced and is_demo else differing

    if isinstance(data, HistoricalOrgData):
        await data.update(organization, list(scopes.values()), change, as_of=as_of, by=by)
    else:
        await data.update(organization, list(scopes.values()), change)
    return report


def _check_removals(report: ImportReport, most: int | None) -> None:
    removed = sum(each.removed for each in report.changes)
    if most is not None and removed > most:
        raise Conflict(
            f"nothing was imported: it would remove {removed:,} of the stored records, "
            f"and {most:,} may go at most"
        )


def _is_another_company(rows: Mapping[str, Sequence[Row]], stored: Records) -> bool:
    """Whether most of the imported records are new, as an edited sample's would not be."""
    known = {(scope, record.id) for scope, records in stored.items() for record in records}
    shared = [(scope, row.record.id) in known for scope in rows for row in rows[scope]]
    return 2 * sum(shared) < len(shared)


def _link_over_sample(
    link: Callable[[Records], Records], sample: Records, *, is_demo: bool
) -> tuple[Records, bool]:
    """The linked records, and whether they replace the sample. A refusal never mentions it.

    A sample that the person imported is kept wherever the files fit with it.
    """
    if not is_demo:
        with suppress(ImportRefused):
            return link(sample), False
    try:
        return link({}), True
    except ImportRefused:
        with suppress(ImportRefused):
            return link(sample), False  # The files refer to the sample's records.
        raise


def _stored_rows(scope: str, stored: Records) -> list[Row]:
    place = Place("stored data", scope)
    return [Row(place, record, stored=True) for record in stored.get(scope, ())]


def _compare(scope: str, before: Records, after: Records) -> ScopeChange:
    old, new = ({each.id: each for each in side.get(scope, ())} for side in (before, after))
    changed = sum(old[id] != new[id] for id in old.keys() & new.keys())
    return ScopeChange(scope, len(new), len(new.keys() - old), changed, len(old.keys() - new))
