"""Linking turns the names that people type into ids, and checks that records fit together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from greenroom.teams.org.data.cells import PLACEHOLDERS, fold
from greenroom.teams.org.data.models import Activity
from greenroom.teams.org.data.problems import Place, Problems, suggest
from greenroom.teams.org.data.record import Record, references, targets
from greenroom.teams.org.data.scopes import DataScope


@dataclass(slots=True)
class Row:
    """A row is a record, and where in the files it came from."""

    place: Place
    record: Record
    stored: bool = False
    """It was there before the import, so its references are ids already."""


@dataclass
class Linker:
    """This resolves the references of one import's rows."""

    scopes: Mapping[str, DataScope]
    rows: Mapping[str, Sequence[Row]]
    rejected: Mapping[str, set[str]]
    """The folded names and ids of bad rows, which need no second complaint."""
    problems: Problems

    def __post_init__(self) -> None:
        self._by_id: dict[str, dict[str, Row]] = defaultdict(dict)
        self._by_name: dict[tuple[str, str], list[Row]] = defaultdict(list)

    def link(self) -> None:
        """Put ids in every row's references, and report duplicates, dangling names and cycles."""
        for name in self.scopes:
            if name != "activities":
                self._index(name)
        for row in self.rows["activities"]:
            self._settle_activity_id(row)
        self._index("activities")
        for name, scope in self.scopes.items():
            refs = references(scope.model)
            for row in self.rows[name]:
                ids = {field: self._resolve(row, field, ref.scope) for field, ref in refs.items()}
                if any(value != getattr(row.record, field) for field, value in ids.items()):
                    row.record = row.record.model_copy(update=ids)
            for field, ref in refs.items():
                if ref.acyclic and ref.scope == name:
                    self._report_cycles(name, field)

    def _index(self, scope: str) -> None:
        for row in self.rows[scope]:
            first = self._by_id[scope].setdefault(fold(row.record.id), row)
            if first is row:
                self._by_name[scope, fold(row.record.name)].append(row)
            else:
                message = f"{row.record.id!r} is already at {first.place}"
                self.problems.add(row.place, None, f"{message}; remove one, or give each an id")

    def _settle_activity_id(self, row: Row) -> None:
        """Its default id holds its process, however that was spelled."""
        values = vars(row.record)
        if not row.stored and row.record.id == Activity.default_id(values):
            found = self._find("processes", values["process"], row)
            if len(found) == 1:
                id = Activity.default_id({**values, "process": found[0].record.id})
                row.record = row.record.model_copy(update={"id": id})

    def _find(self, scope: str, text: str, asker: Row) -> list[Row]:
        if row := self._by_id[scope].get(fold(text)):
            return [row]
        if asker.stored:
            return []
        if scope == "activities" and isinstance(asker.record, Activity):
            sibling = Activity.default_id({"process": asker.record.process, "name": text})
            if row := self._by_id[scope].get(fold(sibling)):
                return [row]
        return self._by_name.get((scope, fold(text)), [])

    def _resolve(self, row: Row, field: str, scope: str) -> Any:
        value = getattr(row.record, field)
        if not value:
            return value
        if isinstance(value, str):
            optional = type(row.record).model_fields[field].default is None
            blank = optional and self._is_blank(row, scope, value)
            return None if blank else self._id(row, field, scope, value)
        texts = [part for text in value for part in self._split(row, scope, text)]
        texts = [text for text in texts if not self._is_blank(row, scope, text)]
        return tuple(dict.fromkeys(self._id(row, field, scope, text) for text in texts))

    def _is_blank(self, row: Row, scope: str, text: str) -> bool:
        return text.casefold() in PLACEHOLDERS and not (row.stored or self._find(scope, text, row))

    def _split(self, row: Row, scope: str, text: str) -> list[str]:
        """A comma separates names, unless it is part of one."""
        if "," not in text or row.stored or self._find(scope, text, row):
            return [text]
        return [part.strip() for part in text.split(",") if part.strip()]

    def _id(self, row: Row, field: str, scope: str, text: str) -> str:
        found = self._find(scope, text, row)
        if len(found) == 1:
            return found[0].record.id
        if found:
            ids = ", ".join(each.record.id for each in found[:5])
            message = f"{len(found):,} {scope} are named {text!r}; use an id, such as {ids}"
            self.problems.add(row.place, field, message)
        elif fold(text) in self.rejected.get(scope, ()):
            pass
        elif row.stored:
            message = f"{row.record.name!r} refers to {text!r}, which the new {scope} lack"
            self.problems.add(row.place, field, message)
        else:
            hint = suggest(text, (each.record.name for each in self.rows[scope]))
            self.problems.add(row.place, field, f"{text!r} is not among the {scope}{hint}")
        return text

    def _report_cycles(self, scope: str, field: str) -> None:
        rows = {row.record.id: row for row in self._by_id[scope].values()}
        for cycle in _cycles({id: targets(row.record, field) for id, row in rows.items()}):
            names = [rows[id].record.name for id in cycle[:10]]
            names += ["..."] * (len(cycle) > 10) + names[:1]
            message = f"it leads round in a cycle: {' > '.join(names)}"
            self.problems.add(rows[cycle[0]].place, field, message)


def _cycles(edges: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """A depth-first search. graphlib would stop at the first cycle, and people want them all."""
    finished: set[str] = set()
    for start in edges:
        path = {} if start in finished else {start: iter(edges[start])}
        while path:
            following = next(path[next(reversed(path))], None)
            if following is None:
                finished.add(path.popitem()[0])
            elif following in path:
                walked = list(path)
                yield walked[walked.index(following) :]
            elif following in edges and following not in finished:
                path[following] = iter(edges[following])
