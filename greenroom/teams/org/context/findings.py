"""Findings are computed by checks, each from a snapshot of what it may read."""

from collections import Counter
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
SEVERITIES = ("critical", "warning", "info")


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholds:
    """These are the limits that the built-in checks apply. Shares run from 0 to 1."""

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
    critical_overspend: float = 0.1
    """The share of a budget by which spending may pass it before that is critical."""


@dataclass(frozen=True, slots=True)
class Finding:
    """A finding is a problem or figure from a check: `Finding("Ann", "Ann is overloaded.")`."""

    subject: str
    """The name of what it is about."""
    message: str
    """A sentence with the names and numbers."""
    severity: Severity = "warning"
    value: float = 0
    """Its main number. Among findings of one kind and severity, the highest comes first."""
    kind: str = ""
    """Filled in from the check."""
    record: tuple[str, str] | None = field(default=None, compare=False)
    """The scope and id of the record that it is about, from which it is explained."""
    key: str = field(default="", compare=False)
    """What identifies it from one import to the next. The check puts its kind, and the record's
    id, before any text given here to tell it from another of that record's."""
    figure: str = field(default="", compare=False)
    """Filled in from the check: `value` with its unit."""


@dataclass(frozen=True)
class Snapshot:
    """This holds the records of the scopes that one reader may see, and no others."""

    scopes: Mapping[str, DataScope]
    records: Records
    today: date
    thresholds: Thresholds
    shows_pay: bool = True
    """If not, every field that is marked as `Pay` is empty."""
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
    """A check finds one kind of finding, for readers that have all of its `scopes`."""

    kind: str
    scopes: tuple[str, ...]
    find: Callable[[Snapshot], Iterable[Finding]]
    figure: str = "{}"
    """The format of a finding's value, such as `{:.0%} load`. A higher value is worse."""

    def run(self, snapshot: Snapshot) -> list[Finding]:
        """Its findings, worst first."""
        found: list[Finding] = []
        seen: Counter[str] = Counter()
        for each in self.find(snapshot):
            names = [*(each.record or ()), each.key] if each.record or each.key else [each.subject]
            key = ":".join(filter(None, (self.kind, *names)))
            seen[key] += 1
            key += f"#{seen[key]}" if seen[key] > 1 else ""
            figure = self.figure.format(number(each.value) if "{}" in self.figure else each.value)
            values = each.subject, each.message, each.severity, each.value
            found.append(Finding(*values, self.kind, each.record, key, figure))
        return sorted(found, key=lambda finding: (urgency(finding), -finding.value))


def urgency(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def number(value: float) -> str:
    """With two decimals at most, or with three significant digits below 1."""
    return f"{value:.3g}" if 0 < abs(value) < 1 else f"{value:,.2f}".rstrip("0").rstrip(".")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
