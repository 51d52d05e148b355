"""This module writes records and findings as lines for a model, and counts what they cost."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from greenroom.teams.org.context.findings import Finding, Snapshot
from greenroom.teams.org.data.record import Record, pay_fields, references, targets

CountTokens = Callable[[str], int]

PAY_WITHHELD = "Pay is withheld here, since only admins may see it. Never guess it."

_TOKEN = re.compile(rb"[A-Z]?[a-z]{1,4}|[\x80-\xff]{1,2}| (?=[0-9])|[^ ]")


def estimate_tokens(text: str) -> int:
    """Errs high: a token for each digit, sign, four letters, or two bytes of another script."""
    return len(_TOKEN.findall(text.encode(errors="replace")))


def take(lines: Iterable[str], budget: int, count_tokens: CountTokens) -> tuple[list[str], int]:
    """As many of the first lines as fit, and their cost. The rest are never built."""
    taken: list[str] = []
    spent = 0
    for line in lines:
        cost = count_tokens(line + "\n")
        if spent + cost > budget:
            break
        taken.append(line)
        spent += cost
    return taken, spent


def one_line(text: str, width: int) -> str:
    """So that no value can pose as a heading, a row or a cell."""
    line = " ".join(text.split()).replace("|", "/")
    return line if len(line) <= width else line[: width - 3] + "..."


def finding_line(finding: Finding) -> str:
    return f"- {finding.severity}: {one_line(finding.message, 600)}"


def plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value)


class Table:
    """A table has one scope's records, with names for ids wherever the reader may see them."""

    def __init__(self, snapshot: Snapshot, scope: str) -> None:
        self.scope = scope
        self.records: Sequence[Record] = snapshot.records[scope]
        self.model = snapshot.scopes[scope].model
        self.description = snapshot.scopes[scope].description
        self._snapshot = snapshot
        self.references = references(self.model)
        self.withheld = [] if snapshot.shows_pay else pay_fields(self.model)
        self.columns = [column for column in self.model.model_fields if self._is_used(column)]
        self.header = " | ".join(self.columns)

    def values(self, record: Record, column: str) -> list[str]:
        if ref := self.references.get(column):
            return [self._snapshot.name(ref.scope, id) for id in targets(record, column)]
        value = getattr(record, column)
        if isinstance(value, tuple | list):
            return [plain(item) for item in value]
        return [] if value is None else [plain(value)]

    def line(self, record: Record, width: int) -> str:
        cells = ("; ".join(self.values(record, column)) for column in self.columns)
        return " | ".join(one_line(cell, width) for cell in cells)

    def _is_used(self, column: str) -> bool:
        if column == "id":
            return any(each.id != each.default_id(vars(each)) for each in self.records)
        return any(getattr(record, column) not in (None, ()) for record in self.records)
