"""This module finds the table that is to be checked, runs its checks, and stores what they find."""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from greenroom import InvalidInput, NotFound
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.engines.reader import Reader, Table, quote
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.schema import find_table
from greenroom.teams.bi.sheets.tables import SessionDatabase
from greenroom.teams.bi.validation import checks
from greenroom.teams.bi.validation.checks import Check, Range, Reference, Rule, Target

MAX_HANDLES = 20

_TEXT = re.compile(r"(?i)(N?VAR|N|CI|TINY|MEDIUM|LONG)?(CHAR|TEXT|STRING)[^\[]*|")
_NOT_COMPARABLE = re.compile(r"(?i)JSON$|XML|POINT|POLYGON|LINE|BOX|CIRCLE|PATH|LOB|GEO")


@dataclass(frozen=True, slots=True)
class Validator:
    """A validator serves one call. `save` stores a result and returns its handle. It blocks."""

    database: Database | None
    session: SessionDatabase
    save: Callable[[Rows], str]
    load: Callable[[str], Rows]
    cancelled: threading.Event

    def validate(
        self,
        source: str,
        required: Sequence[str] | None,
        unique: Sequence[str],
        references: Sequence[Reference],
        ranges: Sequence[Range],
        rules: Sequence[Rule],
    ) -> str:
        target = self._find(source)
        blanks = list(checks.blanks(target, required or list(target.columns)))
        linked = [
            *(checks.orphans(target, *key) for key in target.foreign_keys),
            *(self._reference(target, reference) for reference in references),
        ]
        planned = [
            *blanks,
            *checks.duplicates(target, unique),
            *{check.name: check for check in linked}.values(),
            *(checks.out_of_range(target, bounds) for bounds in ranges),
            *(checks.broken(target, rule) for rule in rules),
        ]
        counts, queries = self._count(planned)
        total = queries[0].rows[0][0]
        # With no columns asked for, those that have no blank are not worth a line each.
        found = [(c, n) for c, n in counts if n or required or c not in blanks]
        rows = [(check.name, count, total) for check, count in found]
        if len(found) == len(planned) - len(blanks):
            rows.insert(0, ("Blank cells", 0, total))
        sql = ";\n\n".join(query.sql for query in queries)
        inputs = tuple(dict.fromkeys(name for query in queries for name in query.inputs))
        summary = Rows(("check", "violations", "rows checked"), rows, None, sql, inputs)
        lines = [
            f"{target.name}: {total:,} rows. This summary has the handle {self.save(summary)}."
        ]
        lines += [f"{name}: 0" for name, count, _ in rows if not count]
        for number, (check, count) in enumerate(pair for pair in found if pair[1]):
            lines.append(
                f"{check.name}: {count:,}{self._rows(check) if number < MAX_HANDLES else ''}"
            )
        return "\n".join([*lines, *self.session.cautions("*")])

    def _count(self, planned: Sequence[Check]) -> tuple[list[tuple[Check, int]], list[Rows]]:
        counts, queries = [], []
        for target, grouped in groupby(planned, key=lambda check: check.target):
            group = list(grouped)
            queries.append(target.database.query(checks.counts_sql(group), self.cancelled))
            [(_, *sums)] = queries[-1].rows
            counts += [(check, int(n or 0)) for check, n in zip(group, sums, strict=True)]
        return counts, queries

    def _rows(self, check: Check) -> str:
        found = check.target.database.query(check.rows_sql(), self.cancelled)
        which = f"the first {len(found.rows):,} rows are" if found.cut else "rows"
        return f" ({which} in {self.save(found)})"

    def _reference(self, target: Target, reference: Reference) -> Check:
        """Where only one side is in the database, that side is copied into the session."""
        parent = self._find(reference.table)
        if target.in_session and not parent.in_session:
            parent = self._copy(parent, f"DISTINCT {parent.spell(reference.table_column)}")
        elif parent.in_session and not target.in_session:
            target = self._copy(target, "*")
        return checks.orphans(target, [reference.column], parent, [reference.table_column])

    def _copy(self, table: Target, columns: str) -> Target:
        rows = table.database.query(f"SELECT {columns} FROM {table.label}", self.cancelled)
        if rows.cut:
            raise InvalidInput(f"{table.name} is over {rows.cut}, too many to compare with a file")
        return replace(self._find(self.save(rows)), name=table.name)

    def _find(self, name: str) -> Target:
        """A table of the database comes before a sheet of the same name."""
        missing = NotFound(f"there is no table, handle or file {name!r:.80}")
        if self.database is not None and not re.fullmatch(r"result-\d+", name):
            with self.database.connect(self.cancelled) as reader:
                try:
                    return _table(self.database, reader, find_table(reader, name))
                except NotFound as error:
                    missing = error
        path = [
            part.strip('"')
            for part in re.split(r'"\."|(?<=\.xls[xm])[./]|(?<=\.xls|\.ods)[./]', name)
        ]
        if not (found := self.session.find(path)):
            raise NotFound("\n".join([str(missing), *self.session.listing()]))
        artifact, sheet = found
        names = [c.name for c in sheet.columns] if sheet else self.load(artifact.name).columns
        label = quote(artifact.name) + (f".{quote(sheet.name)}" if sheet else "")
        columns = {each: quote(each) for each in names}
        texts = {} if sheet else {each: f"CAST({quote(each)} AS VARCHAR)" for each in names}
        selected = ", ".join(["_line", *columns.values()]) if sheet else "*"
        return Target(artifact.name, self.session, label, columns, texts, True, selected, names)


def _table(database: Database, reader: Reader, table: Table, *, keyed: bool = True) -> Target:
    columns, keys = reader.columns(table), reader.keys(table) if keyed else []
    spelt = {column.name: reader.spell(column.name) for column in columns}
    foreign = [
        (key.columns, _table(database, reader, parent, keyed=False), key.target_columns)
        for key in keys
        if (parent := reader.target_of(key)) and len(key.target_columns) == len(key.columns)
    ]
    is_keyed = any(key.target is None for key in keys)
    return Target(
        table.name,
        database,
        reader.label(table),
        spelt,
        {column.name: spelt[column.name] for column in columns if _TEXT.fullmatch(column.type)},
        in_session=False,
        comparable=[c.name for c in columns if not (is_keyed or _NOT_COMPARABLE.search(c.type))],
        foreign_keys=foreign,
    )
