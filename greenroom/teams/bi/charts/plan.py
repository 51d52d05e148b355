"""This module turns a result's columns into series, and checks them before anything is drawn."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from greenroom import InvalidInput, LimitReached
from greenroom.teams.bi.rows import Cell, Rows, number_text

ChartKind = Literal["bar", "line", "area", "scatter", "pie", "stacked_bar", "histogram", "heatmap"]
Scale = Literal["category", "number", "time"]
Position = float | datetime

MAX_SERIES = 10
MAX_SLICES = 10
MAX_NAMED_BARS = 60
MAX_BARS = 400
MAX_POINTS = 20_000
MAX_HEATMAP_SIDE = 60
MAX_BINS = 40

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
    series_name: str = ""


def plan_chart(
    result: Rows, kind: ChartKind, x: str, y: Sequence[str], split_by: str | None = None
) -> ChartPlan:
    if kind == "histogram":
        return _histogram(result, x, y, split_by)
    if kind in ("stacked_bar", "heatmap") and len(y) < 2 and not split_by:
        raise InvalidInput(f"a {kind} needs a column in split_by, or several y columns")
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
        if kind == "heatmap" and _locate(groups := result.column(split_by))[0] != "category":
            ordered = sorted(set(groups), key=lambda cell: (cell is None, cell))
            series = {name: series[name] for name in map(_label, ordered)}
    _check_series(len(series), kind)
    _check_count(len(places), MAX_POINTS, "points")

    scale, positions = _arrange(places, kind, sort_bars=bool(split_by))
    order = list(positions)
    if kind == "scatter" and scale == "category":
        raise InvalidInput(f"a scatter chart needs numbers or dates for x, unlike {x!r}")
    if unplaced := len(places) - len(order):
        notes.append(f"Rows with no {x} not drawn: {unplaced:,}.")
    _check_places([places[row] for row in order], x, kind, scale)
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
        split_by or "",
    )
    return _slices(plan) if kind == "pie" else plan


def _check_places(places: list[Cell], x: str, kind: ChartKind, scale: Scale) -> None:
    # Adding up the repeats would be wrong for averages and shares, and only the query knows.
    for label, count in Counter(map(_label, places)).most_common(1):
        if count > 1 and kind != "scatter":
            raise InvalidInput(
                f"{x!r} repeats ({count:,} rows have {label:.80}); aggregate by it, or name a "
                "column in split_by"
            )
    if kind == "heatmap":
        _check_count(len(places), MAX_HEATMAP_SIDE, "columns")
    elif kind in ("bar", "stacked_bar"):
        _check_count(len(places), MAX_NAMED_BARS if scale == "category" else MAX_BARS, "bars")


def _histogram(result: Rows, x: str, y: Sequence[str], split_by: str | None) -> ChartPlan:
    """Count the rows in equal ranges of x. The positions are the edges of the ranges."""
    if len(y) == 1 and _locate(result.column(x))[0] != "number":
        x = y[0]  # Asked like a bar chart, with labels as x and values as y.
    if [name.casefold() for name in y] not in ([], [x.casefold()]):
        raise InvalidInput("a histogram counts the rows by the numbers in x, so leave out y")
    values = [_number(x, cell, "x") for cell in result.column(x)]
    groups = list(map(_label, result.column(split_by))) if split_by else ["rows"] * len(values)
    _check_series(len(set(groups)), "histogram")
    known = [(v, group) for v, group in zip(values, groups, strict=True) if not math.isnan(v)]
    if not known:
        raise InvalidInput("the result has no values to draw")
    edges = _bin_edges([value for value, _ in known])
    series = {group: [0.0] * (len(edges) - 1) for _, group in known}
    for value, group in known:
        series[group][bisect_right(edges, value) - 1] += 1
    labels = [f"{low:,.13g} to {high:,.13g}" for low, high in pairwise(edges)]
    blanks = len(values) - len(known)
    notes = (f"Empty values not drawn: {blanks:,}.",) if blanks else ()
    return ChartPlan("histogram", x, "rows", "number", labels, edges, series, bool(split_by), notes)


def _bin_edges(values: list[float]) -> list[float]:
    """Round edges, worked out in decimal so that 0.3 falls in the range that starts at 0.3."""
    low, high = Decimal(repr(min(values))), Decimal(repr(max(values)))
    wanted = min(MAX_BINS, math.ceil(2 * len(values) ** (1 / 3)) + 4)
    least = (high - low) / wanted or abs(high) or Decimal(1)
    if all(value.is_integer() for value in values):
        least = max(least, Decimal(1))
    widths = (Decimal(step).scaleb(least.adjusted()) for step in (1, 2, 5, 10))
    width = next(width for width in widths if width >= least)
    edges = [float(n * width) for n in range(math.floor(low / width), math.floor(high / width) + 2)]
    return [*edges[:-1], max(edges[-1], math.nextafter(float(high), math.inf))]


def _split(
    places: list[Cell], groups: list[Cell], values: list[float], kind: ChartKind
) -> tuple[list[Cell], dict[str, list[float]]]:
    """Make a series of each group's rows."""
    names = list(map(_label, groups))
    _check_series(len(set(names)), kind)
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
    if kind in ("line", "area", "scatter") and scale != "category":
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


def _number(column: str, cell: Cell, axis: str = "y") -> float:
    try:
        value = math.nan if cell is None else float(Decimal(cell))
    except (ArithmeticError, ValueError):
        raise InvalidInput(f"{axis} needs numbers, but {column!r} holds {cell!r:.60}") from None
    if abs(value) > 1e100:
        raise InvalidInput(f"{column!r} holds {cell!s:.60}, which is too large to draw")
    return value


def _label(cell: Cell) -> str:
    text = number_text(cell) if isinstance(cell, Decimal) else "" if cell is None else str(cell)
    midnight = _DATE.fullmatch(text) and re.fullmatch(r"[ T]00:00:00(\+00(:00)?)?", text[10:])
    return text[:10] if midnight else text.strip() or "(empty)"


def _check_series(count: int, kind: ChartKind) -> None:
    limit, what = (MAX_HEATMAP_SIDE, "rows") if kind == "heatmap" else (MAX_SERIES, "series")
    _check_count(count, limit, what)


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitReached(
            f"{count:,} {what} would be unreadable, and the limit is {limit:,}; "
            "get a result with the top ones, or with larger groups"
        )
