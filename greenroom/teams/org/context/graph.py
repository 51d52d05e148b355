"""This is the graph of an organization's records, whose edges are their references."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from greenroom.teams.org.context.findings import Snapshot
from greenroom.teams.org.context.text import one_line
from greenroom.teams.org.data.models import Resource
from greenroom.teams.org.data.record import Record, references, targets
from greenroom.teams.org.models import Model


class Link(Model):
    """A link is one statement of a chain. It follows from the last one of a smaller `depth`."""

    depth: int
    text: str
    scope: str
    id: str
    """With `scope`, the record that it is about."""
    evidence: dict[str, Any]
    """The fields of that record on which it rests."""

    def line(self) -> str:
        return f"{'  ' * self.depth}- {one_line(self.text, 400)}"


class Edge(NamedTuple):
    """An edge is a record, and the field by which it refers to another."""

    scope: str
    field: str
    record: Record


class Graph:
    """A graph indexes a snapshot's records both ways. It has no scope that the reader lacks."""

    def __init__(self, org: Snapshot) -> None:
        self.org = org
        self._records = {(s, each.id): each for s in org.scopes for each in org.records[s]}
        self._incoming: dict[tuple[str, str], list[Edge]] = defaultdict(list)
        for name, scope in org.scopes.items():
            for field, ref in references(scope.model).items():
                for record in org.records[name]:
                    for id in dict.fromkeys(targets(record, field)):
                        self._incoming[ref.scope, id].append(Edge(name, field, record))

    def get(self, scope: str, id: str | None) -> Any:
        """A record, or `None` if it is missing or its scope is not readable."""
        return self._records.get((scope, id or ""))

    def incoming(self, scope: str, id: str) -> Sequence[Edge]:
        return self._incoming.get((scope, id), ())

    def referring(self, scope: str, id: str, source: str, field: str) -> list[Any]:
        """The records of `source` whose `field` holds this record."""
        return [e.record for e in self.incoming(scope, id) if (e.scope, e.field) == (source, field)]

    def holders(self, scope: str, id: str) -> list[Resource]:
        """The active resources that have a role or a function."""
        held = self.referring(scope, id, "resources", scope)
        return [each for each in held if each.status == "active"]

    def sole_functions(self, person: Resource) -> list[str]:
        """The ids of the functions that no other active resource has."""
        holders = {id: self.holders("functions", id) for id in person.functions}
        return [id for id in holders if all(each.id == person.id for each in holders[id])]

    def link(self, depth: int, scope: str, record: Record, text: str, *fields: str) -> Link:
        evidence = record.model_dump(mode="json", include=set(fields))
        return Link(depth=depth, text=text, scope=scope, id=record.id, evidence=evidence)


def listed(names: Iterable[str], most: int = 5) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if every[most:] else "")
