"""This module turns a result's columns into series, and checks them before anything is drawn."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from greenroom import InvalidInput, LimitReached
from greenroom.teams.bi.rows import Cell, Rows, number_text

ChartKind = Literal["bar", "line", "area", "scatter", "pie"]
Scale = Literal["category", "number", "time"]
Position = float | datetime

MAX_SERIES = 10
MAX_SLICES = 10
MAX_NAMED_BARS = 60
MAX_BARS = 400
MAX_POINTS = 20_000

_DATE = re.compile(r"[12]\d{3}-\d\d(-\d\d([ T].+)?)?")


@dataclass(frozen=True, slots=True)
class ChartPlan:
    """A chart plan is the labels and values that a chart will show."""

    kind: ChartKind
    x_name: str
    y_name: str
    scale: Scale
    labels: Sequence[str]
    positions: Sequence[Position]
    series: dict[str, list[float]]
    """One value for each position, which is NaN where there is none."""
    parts_of_whole: bool = False
    notes: tuple[str, ...] = ()
    """How the chart differs from the rows. These are printed on it."""


def plan_chart(
    result: Rows, kind: ChartKind, x: str, y: Sequence[str], split_by: str | None = None
) -> ChartPlan:
    if not y or sum((len(y) > 1, bool(split_by), kind == "pie")) > 1:
        raise InvalidInput("give one y column with split_by, and one without split_by for a pie")
    places = result.column(x)
    series = {name: [_number(name, cell) for cell in result.column(name)] for name in y}
    blanks = sum(math.isnan(value) for values in series.values() for value in values)
    if blanks == len(places) * len(series):
        raise InvalidInput("the result has no values to draw")
    notes = [f"Empty values not drawn: {blanks:,}."] if blanks else []
    if split_by:
        places, series = _split(places, result.column(split_by), series[y[0]], kind)
    _check_count(len(series), MAX_SERIES, "series")
    _check_count(len(places), MAX_POINTS, "points")

    scale, positions = _arrange(places, kind, sort_bars=bool(split_by))
    order = list(positions)
    if kind == "scatter" and scale == "category":
        raise InvalidInput(f"a scatter chart needs numbers or dates for x, unlike {x!r}")
    if unplaced := len(places) - len(order):
        notes.append(f"Rows with no {x} not drawn: {unplaced:,}.")
    if kind in ("line", "area") and len({places[row] for row in order}) < len(order):
        raise InvalidInput(f"{x!r} repeats; aggregate by it, or name a column in split_by")
    if kind == "bar":
        _check_count(len(order), MAX_NAMED_BARS if scale == "category" else MAX_BARS, "bars")
    plan = ChartPlan(
        kind,
        x,
        y[0] if len(y) == 1 else "",
        scale,
        [_label(places[row]) for row in order],
        list(positions.values()),
        {name: [values[row] for row in order] for name, values in series.items()},
        bool(split_by),
        tuple(notes),
    )
    return _slices(plan) if kind == "pie" else plan


def _split(
    places: list[Cell], groups: list[Cell], values: list[float], kind: ChartKind
) -> tuple[list[Cell], dict[str, list[float]]]:
    """Make a series of each group's rows."""
    names = list(map(_label, groups))
    _check_count(len(set(names)), MAX_SERIES, "series")
    keys: Sequence[Cell] = range(len(places)) if kind == "scatter" else places
    [((place, name), most)] = Counter(zip(keys, names, strict=True)).most_common(1)
    if most > 1:
        raise InvalidInput(f"{most} rows have {_label(place):.80} and {name:.80}; aggregate them")
    found = dict(zip(zip(keys, names, strict=True), values, strict=True))
    distinct = dict(zip(keys, places, strict=True))
    return list(distinct.values()), {
        name: [found.get((key, name), math.nan) for key in distinct]
        for name in dict.fromkeys(names)
    }


def _arrange(
    places: list[Cell], kind: ChartKind, *, sort_bars: bool
) -> tuple[Scale, dict[int, Position]]:
    """The rows to draw, in order, with their positions. Bars keep the order of the query."""
    scale, positions = _locate(places)
    order, ascending = list(range(len(places))), sorted(positions, key=positions.__getitem__)
    if kind not in ("bar", "pie") and scale != "category":
        return scale, {row: positions[row] for row in ascending}
    if sort_bars and len(ascending) == len(order):
        order = ascending
    if order not in (ascending, ascending[::-1]):
        scale = "category"  # A ranking of ids or days, in which each bar needs its label.
    return scale, {row: float(place) for place, row in enumerate(order)}


def _locate(places: list[Cell]) -> tuple[Scale, dict[int, Position]]:
    """Each row's position, if the column is all numbers or all dates."""
    known = {row: cell for row, cell in enumerate(places) if cell is not None}
    if known and all(type(cell) in (int, Decimal) for cell in known.values()):
        return "number", {row: float(Decimal(cell)) for row, cell in known.items()}
    try:
        return "time" if known else "category", {row: _moment(cell) for row, cell in known.items()}
    except ValueError:
        return "category", {}


def _moment(cell: Cell) -> datetime:
    if not (isinstance(cell, str) and _DATE.fullmatch(cell)):
        raise ValueError(cell)
    moment = datetime.fromisoformat(f"{cell}-01" if len(cell) == len("2025-01") else cell)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _slices(plan: ChartPlan) -> ChartPlan:
    [(name, values)] = plan.series.items()
    if any(value < 0 for value in values) or not any(value > 0 for value in values):
        raise InvalidInput("a pie needs positive values and no negative ones; draw a bar chart")
    pairs = zip(values, plan.labels, strict=True)
    slices = sorted((pair for pair in pairs if not math.isnan(pair[0])), key=lambda pair: -pair[0])
    notes = plan.notes
    if len(slices) > MAX_SLICES:
        slices, rest = slices[: MAX_SLICES - 1], slices[MAX_SLICES - 1 :]
        slices.append((math.fsum(value for value, _ in rest), f"{len(rest):,} others"))
        notes += (f"The {len(rest):,} smallest values share one slice.",)
    return replace(
        plan,
        labels=[label for _, label in slices],
        positions=range(len(slices)),
        series={name: [value for value, _ in slices]},
        notes=notes,
    )


def _number(column: str, cell: Cell) -> float:
    try:
        value = math.nan if cell is None else float(Decimal(cell))
    except (ArithmeticError, ValueError):
        raise InvalidInput(f"y needs numbers, but {column!r} holds {cell!r:.60}") from None
    if abs(value) > 1e100:
        raise InvalidInput(f"{column!r} holds {cell!s:.60}, which is too large to draw")
    return value


def _label(cell: Cell) -> str:
    text = number_text(cell) if isinstance(cell, Decimal) else "" if cell is None else str(cell)
    midnight = _DATE.fullmatch(text) and re.fullmatch(r"[ T]00:00:00(\+00(:00)?)?", text[10:])
    return text[:10] if midnight else text.strip() or "(empty)"


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitReached(
            f"{count:,} {what} would be unreadable, and the limit is {limit:,}; "
            "get a result with the top ones, or with larger groups"
        )
