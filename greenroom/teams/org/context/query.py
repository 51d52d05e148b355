"""A query filters, sorts and totals one scope's records."""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

from greenroom import ToolError
from greenroom.teams.org.context.findings import number
from greenroom.teams.org.context.text import PAY_WITHHELD, Table, one_line, plain
from greenroom.teams.org.data.record import Record, targets

_ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


# One test on a column. A docstring would go into the schema of every request.
class Condition(BaseModel, extra="forbid"):
    column: str
    op: Literal["=", "!=", ">", ">=", "<", "<=", "contains"] = "="
    value: str | float | bool | None


def select(table: Table, search: str, where: Sequence[Condition]) -> list[Record]:
    tests = [_test(table, condition) for condition in where]
    if words := search.casefold().split():

        def has_words(record: Record) -> bool:
            cells = (value for column in table.columns for value in table.values(record, column))
            text = " ".join(cells).casefold()
            return all(word in text for word in words)

        tests.append(has_words)
    return [record for record in table.records if all(test(record) for test in tests)]


def ordered(table: Table, records: list[Record], column: str, *, descending: bool) -> list[Record]:
    """Records without a value come last in either direction."""
    _check_column(table, column)

    def key(record: Record) -> Any:
        value = getattr(record, column)
        if isinstance(value, int | float | date):
            return value
        return [text.casefold() for text in table.values(record, column)]

    valued = [record for record in records if table.values(record, column)]
    blank = [record for record in records if not table.values(record, column)]
    return sorted(valued, key=key, reverse=descending) + blank


def totals(
    table: Table, records: list[Record], group_by: str | None, sum_of: str | None
) -> tuple[str, list[str]]:
    """A header and a line for each group, largest first."""
    for column in filter(None, (group_by, sum_of)):
        _check_column(table, column)
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        for group in _groups(table, record, group_by) if group_by else ["all"]:
            groups[group].append(record)
    lines: list[tuple[float, str]] = []
    for group, members in groups.items():
        size, line = float(len(members)), f"{one_line(group, 200)} | {len(members)}"
        if sum_of:
            values = [value for each in members if (value := getattr(each, sum_of)) is not None]
            if not all(isinstance(value, int | float) for value in values):
                raise ToolError(f"{sum_of} does not hold numbers, so it has no sum.")
            size = sum(values)
            figures = f"{number(size)} | {number(size / len(values))}" if values else " | "
            line += f" | {len(values)} | {figures}"
        lines.append((size, line))
    header = f"{group_by or 'group'} | records"
    header += f" | with {sum_of} | sum | mean" if sum_of else ""
    return header, [line for _, line in sorted(lines, key=lambda pair: -pair[0])]


def _groups(table: Table, record: Record, column: str) -> list[str]:
    names = table.values(record, column)
    if column in table.references:  # Two managers may share a name.
        pairs = zip(names, targets(record, column), strict=True)
        names = [name if name in id else f"{name} ({id})" for name, id in pairs]
    return list(dict.fromkeys(names)) or ["(none)"]


def _check_column(table: Table, column: str) -> None:
    if column in table.withheld:
        raise ToolError(PAY_WITHHELD)
    if column not in table.model.model_fields:
        columns = ", ".join(table.model.model_fields)
        raise ToolError(f"{table.scope} has no column {column!r:.60}. It has: {columns}.")


def _test(table: Table, condition: Condition) -> Callable[[Record], bool]:
    column, op = condition.column, condition.op
    _check_column(table, column)
    wanted = plain(condition.value).strip().casefold()

    def matches(record: Record) -> bool:
        value = getattr(record, column)
        if wanted and op != "contains" and isinstance(value, int | float | date):
            return bool(_ORDERINGS.get(op, operator.eq)(value, _like(value, wanted, column)))
        texts = table.values(record, column)
        if column in table.references:
            texts += targets(record, column)
        if op == "contains":
            return any(wanted in text.casefold() for text in texts)
        if op in _ORDERINGS:
            return any(_ORDERINGS[op](text.casefold(), wanted) for text in texts)
        return any(text.casefold() == wanted for text in texts) if wanted else not texts

    return (lambda record: not matches(record)) if op == "!=" else matches


def _like(value: float | date, text: str, column: str) -> float | date:
    """`text` as something that compares with `value`."""
    try:
        if isinstance(value, bool):
            return {"yes": True, "true": True, "no": False, "false": False}[text]
        return type(value).fromisoformat(text) if isinstance(value, date) else float(text)
    except (KeyError, ValueError):
        raise ToolError(f"{column} holds values like {plain(value)}, not {text!r:.60}.") from None
