"""Findings, the checks that compute them, and what a check may read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, TypeVar, cast

from greenroom import NotFound
from greenroom.teams.org.data.record import Record
from greenroom.teams.org.data.scopes import DataScope
from greenroom.teams.org.data.source import Records

R = TypeVar("R", bound=Record)

Severity = Literal["critical", "warning", "info"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholds:
    """The limits that the built-in checks apply. Shares run from 0 to 1."""

    max_load: float = 1.0
    critical_load: float = 1.25
    max_direct_reports: int = 8
    bottleneck_share: float = 0.5
    """Of the longest path through a process."""
    max_goal_lag: float = 0.15
    """By how much a goal's progress may trail the share of its time that has passed."""
    max_revenue_share: float = 0.5
    review_days: int = 365
    automation_hours: float = 40
    """Monthly hours from which a manual activity is worth automating."""


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem or figure that a check found, as in `Finding("Ann", "Ann is overloaded.")`."""

    subject: str
    """The name of what it is about."""
    message: str
    """A sentence with the names and numbers."""
    severity: Severity = "warning"
    value: float = 0
    """Its main number. Among findings of one kind and severity, the highest comes first."""
    kind: str = ""
    """Filled in from the check."""


@dataclass(frozen=True)
class Snapshot:
    """The records of the scopes that one reader may see, and no others."""

    scopes: Mapping[str, DataScope]
    records: Records
    today: date
    thresholds: Thresholds
    _names: dict[str, dict[str, str]] = field(default_factory=dict, init=False, repr=False)

    def of(self, model: type[R]) -> Sequence[R]:
        """The records of the scope that has this model."""
        for name, scope in self.scopes.items():
            if issubclass(scope.model, model):
                return cast(Sequence[R], self.records[name])
        raise NotFound(f"no readable scope holds {model.__name__}; name it in the check's scopes")

    def name(self, scope: str, id: str) -> str:
        """The name of a record, or its id where the scope is not readable."""
        if scope not in self._names:
            self._names[scope] = {record.id: record.name for record in self.records.get(scope, ())}
        return self._names[scope].get(id, id)


@dataclass(frozen=True, slots=True)
class Check:
    """A function that finds one kind of finding, for readers that have all of its `scopes`."""

    kind: str
    scopes: tuple[str, ...]
    find: Callable[[Snapshot], Iterable[Finding]]

    def run(self, snapshot: Snapshot) -> list[Finding]:
        """Its findings, worst first."""
        found = [
            Finding(each.subject, each.message, each.severity, each.value, self.kind)
            for each in self.find(snapshot)
        ]
        return sorted(found, key=lambda finding: (urgency(finding), -finding.value))


def urgency(finding: Finding) -> int:
    return ("critical", "warning", "info").index(finding.severity)


def number(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
