"""A check is a SQL condition that holds for the rows which violate it. The engine counts them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field

from greenroom import InvalidInput
from greenroom.teams.bi.catalog import literal
from greenroom.teams.bi.database import Database

_KEY_TEXT = "regexp_replace(CAST({} AS VARCHAR), '([.]0+| 00:00:00)$', '')"
"""So that 7.0 is the key 7, and a day's midnight is that day."""
_Bound = Annotated[float, Field(allow_inf_nan=False)] | str | None


class Reference(BaseModel, extra="forbid"):
    """Each value of the column must be in another table."""

    column: str
    table: Annotated[str, Field(description="A table, a handle or a file.")]
    table_column: str


class Range(BaseModel, extra="forbid"):
    """The column must lie from min to max, which are numbers or ISO dates."""

    column: str
    min: _Bound = None
    max: _Bound = None


class Rule(BaseModel, extra="forbid"):
    """Each row must meet a business rule."""

    name: str
    condition: Annotated[str, Field(description="SQL that is true of a good row.")]


@dataclass(frozen=True, eq=False)
class Target:
    """A target is a table to check, with its names spelt as its database needs them."""

    name: str
    database: Database
    label: str
    columns: Mapping[str, str]
    texts: Mapping[str, str]
    """SQL for the text of each column that can hold an empty string."""
    in_session: bool = True
    selected: str = "*"
    comparable: Sequence[str] = ()
    """The columns by which whole rows are compared. A table with a primary key needs none."""
    foreign_keys: Sequence[tuple[Sequence[str], "Target", Sequence[str]]] = field(default=())

    def column(self, name: str) -> str:
        """Return a column's own name, given it in any letter case."""
        plain = name.strip('"`').casefold()
        for known in (name, *self.columns):
            if known in self.columns and known.casefold() == plain:
                return known
        names = ", ".join(self.columns)
        raise InvalidInput(f"{self.name} has no column {name!r:.80}; it has {names:.1500}")

    def spell(self, name: str) -> str:
        return self.columns[self.column(name)]


@dataclass(frozen=True, slots=True)
class Check:
    """A check has a name for people, and the condition that its violations meet."""

    name: str
    target: Target
    violation: str

    def rows_sql(self) -> str:
        target = self.target
        if " OVER (" not in self.violation:
            return f"SELECT {target.selected}\nFROM {target.label}\nWHERE {self.violation}"
        names = ", ".join(target.columns.values()) if target.selected == "*" else target.selected
        marked = f"SELECT {names}, {_flag(self.violation)} AS violates FROM {target.label}"
        return f"SELECT {names}\nFROM ({marked}) marked\nWHERE violates = 1"


def counts_sql(checks: Sequence[Check]) -> str:
    """Select the number of rows, then each check's violations, in one pass over their target."""
    flags = ",\n".join(f"  {_flag(c.violation)} AS check_{n}" for n, c in enumerate(checks, 1))
    sums = ", ".join(f"sum(check_{n})" for n in range(1, len(checks) + 1))
    return f"SELECT count(*), {sums}\nFROM (SELECT\n{flags}\nFROM {checks[0].target.label}) checked"


def blanks(target: Target, columns: Sequence[str]) -> Iterator[Check]:
    for name in map(target.column, columns):
        empty = f" OR trim({target.texts[name]}) = ''" if name in target.texts else ""
        yield Check(f"Blank {name}", target, f"{target.spell(name)} IS NULL{empty}")


def duplicates(target: Target, key: Sequence[str]) -> Iterator[Check]:
    """Every row of a group counts, the first too. A blank key is a blank, not a duplicate."""
    if columns := [target.spell(name) for name in key or target.comparable]:
        filled = "".join(f" AND {column} IS NOT NULL" for column in columns if key)
        name = f"Rows that share their {', '.join(map(target.column, key))}"
        shared = f"count(*) OVER (PARTITION BY {', '.join(columns)}) > 1{filled}"
        yield Check(name if key else "Rows with an identical row", target, shared)


def orphans(target: Target, columns: Sequence[str], parent: Target, keys: Sequence[str]) -> Check:
    own = [f"{target.label}.{target.spell(name)}" for name in columns]
    other = [f"referred_row.{parent.spell(name)}" for name in keys]
    # One file's ids may be numbers where the other's, with one odd id among them, are text.
    as_text = _KEY_TEXT if target.in_session else "{}"
    pairs = zip(map(as_text.format, own), map(as_text.format, other), strict=True)
    return Check(
        f"{', '.join(map(target.column, columns))} not in {parent.name}",
        target,
        "".join(f"{column} IS NOT NULL AND " for column in own)
        + f"NOT EXISTS (SELECT 1 FROM {parent.label} referred_row WHERE "
        + " AND ".join(f"{mine} = {theirs}" for mine, theirs in pairs)
        + ")",
    )


def out_of_range(target: Target, bounds: Range) -> Check:
    sides = [
        (word, sign, bound if isinstance(bound, str) else Decimal(repr(bound)).normalize())
        for word, sign, bound in (("below", "<", bounds.min), ("above", ">", bounds.max))
        if bound is not None
    ]
    if not sides:
        raise InvalidInput(f"the range of {bounds.column!r:.80} needs a min or a max")
    column = target.column(bounds.column)
    holds_text = column in target.texts and not target.in_session
    if holds_text and any(isinstance(bound, Decimal) for *_, bound in sides):
        raise InvalidInput(
            f"{column} may hold text, where '9' is above 100. Use a rule that casts it to a number"
        )
    words, tests = [], []
    for word, sign, bound in sides:
        is_text = isinstance(bound, str)
        words.append(f"{word} {bound if is_text else format(bound, ',f')}")
        value = literal(bound) if is_text else format(bound, "f")
        if word == "above" and (next_day := _day_after(bound)):  # All of the last day is in range.
            sign, value = ">=", literal(next_day)
        tests.append(f"{target.spell(bounds.column)} {sign} {value}")
    return Check(f"{column} {' or '.join(words)}", target, " OR ".join(tests))


def broken(target: Target, rule: Rule) -> Check:
    """As with a CHECK constraint, a row for which the condition is NULL passes."""
    end = "\n" * ("--" in rule.condition)
    return Check(f"Rule broken: {rule.name}", target, f"NOT ({rule.condition}{end})")


def _day_after(bound: str | Decimal) -> str | None:
    with suppress(ValueError, OverflowError):
        if (day := date.fromisoformat(str(bound))).isoformat() == bound:
            return (day + timedelta(days=1)).isoformat()
    return None


def _flag(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"
