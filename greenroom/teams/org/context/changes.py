"""This module compares versions of an organization's data: its records, and its findings."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, Literal

from greenroom.teams.org.context.findings import SEVERITIES, Finding, Severity, Snapshot, urgency
from greenroom.teams.org.context.text import one_line, plain
from greenroom.teams.org.data.record import Record
from greenroom.teams.org.models import Model

Movement = Literal["began", "worsened", "improved", "cleared", "changed"]

_ORDER = ("worsened", "began", "cleared", "improved", "changed")


class FieldChange(Model):
    """This is one field's value before and after. A reference is given as ids."""

    field: str
    old: Any
    new: Any


class RecordChange(Model):
    """This is a record that was added, changed or removed."""

    scope: str
    id: str
    name: str
    change: Literal["added", "changed", "removed"]
    fields: tuple[FieldChange, ...]

    def line(self) -> str:
        if self.change != "changed":
            return one_line(f"{self.scope}: {self.name} was {self.change}", 300)
        fields = (f"{each.field} {_shown(each.old)} to {_shown(each.new)}" for each in self.fields)
        return one_line(f"{self.scope}: {self.name}: {'; '.join(fields)}", 400)


class TrendPoint(Model):
    """This is a finding in one version of the data. Where there was none, only `at` is set."""

    at: datetime | None
    """Null for data that was stored with no date."""
    severity: Severity | None = None
    value: float | None = None
    figure: str | None = None
    """The value with its unit, such as `145% load`."""


class Trend(Model):
    """A trend says how a finding moved. `changed` is for a figure that is neither good nor bad."""

    key: str
    kind: str
    subject: str
    change: Movement
    severity: Severity
    message: str
    """The latest that there was."""
    points: tuple[TrendPoint, ...]

    def line(self) -> str:
        steps = [next(run) for _, run in groupby(self.points, lambda point: point.figure)]
        figures = ", then ".join(
            f"{step.figure or 'no finding'} ({_day(step.at)})" for step in steps
        )
        verdict = f"{self.change}: {self.subject}, {self.kind.replace('_', ' ')}"
        return one_line(f"{verdict}: {figures}", 700)


class Changes(Model):
    """This is what differs between the data of `start` and that of `end`."""

    start: datetime | None = None
    """Null if there was no earlier data, or it was stored with no date."""
    end: datetime | None = None
    """Null if no import changed anything."""
    findings: tuple[Trend, ...] = ()
    records: tuple[RecordChange, ...] = ()

    def lines(self) -> list[str]:
        moved = [each.line() for each in self.findings] + [each.line() for each in self.records]
        return [f"- {line}" for line in moved]


class ImportChanges(Changes):
    """This is what one import changed. `end` is its date."""

    number: int
    by: str | None = None


def record_changes(before: Snapshot, after: Snapshot) -> tuple[RecordChange, ...]:
    return tuple(each for scope in after.scopes for each in _scope_changes(scope, before, after))


def trends(versions: Sequence[tuple[datetime | None, Sequence[Finding]]]) -> tuple[Trend, ...]:
    """The findings that differ between the first version and the last, worst news first."""
    indexed = [(at, {finding.key: finding for finding in found}) for at, found in versions]
    first, last = indexed[0][1], indexed[-1][1]
    latest = {key: finding for _, found in indexed for key, finding in found.items()}
    moved = []
    for key, finding in latest.items():
        # One that came and went within the period has cleared.
        old = first.get(key) if key in first or key in last else finding
        if change := movement(old, last.get(key)):
            moved.append(
                Trend(
                    key=key,
                    kind=finding.kind,
                    subject=finding.subject,
                    change=change,
                    severity=finding.severity,
                    message=finding.message,
                    points=tuple(_point(at, found.get(key)) for at, found in indexed),
                )
            )
    moved.sort(key=lambda each: (_ORDER.index(each.change), SEVERITIES.index(each.severity)))
    return tuple(moved)


def movement(old: Finding | None, new: Finding | None) -> Movement | None:
    was_problem = old is not None and old.severity != "info"
    is_problem = new is not None and new.severity != "info"
    if was_problem != is_problem:
        return "began" if is_problem else "cleared"
    if old is None or new is None:
        return None
    before, after = ((-urgency(each), round(each.value, 6)) for each in (old, new))
    if before == after:
        return None
    if not is_problem:
        return "changed"
    return "worsened" if after > before else "improved"


def _scope_changes(scope: str, before: Snapshot, after: Snapshot) -> Iterator[RecordChange]:
    old, new = ({each.id: each for each in side.records[scope]} for side in (before, after))
    for id, record in (old | new).items():
        if old.get(id) == new.get(id):
            continue
        was, now = _values(old.get(id)), _values(new.get(id))
        yield RecordChange(
            scope=scope,
            id=id,
            name=record.name,
            change="changed" if was and now else "added" if now else "removed",
            fields=tuple(
                FieldChange(field=field, old=was.get(field), new=now.get(field))
                for field in was | now
                if was.get(field) != now.get(field)
            ),
        )


def _values(record: Record | None) -> dict[str, Any]:
    values = record.model_dump(mode="json", exclude={"id"}) if record else {}
    return {field: value for field, value in values.items() if value not in (None, [])}


def _point(at: datetime | None, finding: Finding | None) -> TrendPoint:
    if finding is None:
        return TrendPoint(at=at)
    return TrendPoint(at=at, severity=finding.severity, value=finding.value, figure=finding.figure)


def _shown(value: Any) -> str:
    text = ", ".join(map(plain, value)) if isinstance(value, list) else plain(value)
    return one_line(text, 100) or "nothing"


def _day(at: datetime | None) -> str:
    return f"{at:%Y-%m-%d}" if at else "earlier"
