"""This module draws a chart with Matplotlib, and leaves its global state to the host."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from greenroom.teams.bi.charts.fonts import font_families, missing_characters
from greenroom.teams.bi.charts.plan import ChartPlan

_COLOURS = (
    *("#2f6f8f", "#e08e2b", "#4c9a62", "#c4504a", "#8267ab"),
    *("#8a6a4f", "#d684b4", "#5fb8c9", "#b3ad3c", "#8d949b"),
)
_WIDTH, _HEIGHT = 9.0, 5.0
_CHARACTERS_ACROSS = 84


def notes_on(plan: ChartPlan, title: str) -> list[str]:
    """What a reader of the chart should know. These are printed on it too."""
    texts = [title, plan.x_name, plan.y_name, plan.series_name, *plan.labels, *plan.series]
    if missing := missing_characters(texts, font_families()):
        return [
            *plan.notes,
            f"No installed font has {len(missing):,} of the characters, so they show as boxes. "
            "The host needs a font for them, such as Noto Sans CJK.",
        ]
    return list(plan.notes)


def draw(plan: ChartPlan, title: str) -> dict[str, bytes]:
    """The chart as `png` and as `svg`."""
    figure = Figure(figsize=(_WIDTH, _HEIGHT), dpi=130, layout="constrained")
    axes = figure.add_subplot()
    kinds = {"bar": _bars, "stacked_bar": _bars, "histogram": _histogram, "heatmap": _heatmap}
    marks = {**kinds, "pie": _pie}.get(plan.kind, _points)(axes, plan)
    if marks and (len(plan.series) > 1 or plan.parts_of_whole):
        _legend(axes, marks, [_fit(name, 24, 3) for name in plan.series])
    figure.suptitle(_fit(title, 70, 2), x=0.01, ha="left", size=14, **_plain())
    if notes := notes_on(plan, title):
        note = _fit(" ".join(notes), 120, 3)
        figure.supxlabel(note, x=0.01, ha="left", size=9, color="#555555", **_plain())
    return {suffix: _save(figure, suffix) for suffix in ("png", "svg")}


def _bars(axes: Axes, plan: ChartPlan) -> list[Any]:
    count, longest = len(plan.labels), max(map(len, plan.labels))
    sideways = plan.scale == "category" and count * (longest + 2) > _CHARACTERS_ACROSS
    abreast = 1 if plan.kind == "stacked_bar" else len(plan.series)
    labelled = count * abreast <= (60 if sideways else 12)
    add = axes.barh if sideways else axes.bar
    marks = (_stacked if plan.kind == "stacked_bar" else _grouped)(axes, add, plan, labelled)
    if sideways:
        row = max(0.42 if longest > 36 else 0.28, 0.17 * min(abreast, 4))
        axes.figure.set_figheight(min(max(_HEIGHT, 1.4 + row * count), 28))  # type: ignore[union-attr]
        axes.set_yticks(range(count), [_fit(text, 36, 2) for text in plan.labels], **_plain())
        axes.set_ylim(count - 0.4, -0.6)
        axes.margins(x=0.14)
    else:
        _name_ticks(axes, plan.labels)
        axes.set_xlim(-0.6, count - 0.4)
        axes.margins(y=0.1)
    (axes.axvline if sideways else axes.axhline)(0, color="#444444", linewidth=0.8)
    _frame(axes, plan, *((axes.yaxis, axes.xaxis) if sideways else (axes.xaxis, axes.yaxis)))
    return marks


def _grouped(axes: Axes, add: Callable[..., Any], plan: ChartPlan, labelled: bool) -> list[Any]:
    thickness, marks = 0.8 / len(plan.series), []
    for index, values in enumerate(plan.series.values()):
        centres = [place - 0.4 + thickness * (index + 0.5) for place in range(len(values))]
        marks.append(add(centres, values, thickness, color=_COLOURS[index]))
        if labelled:
            axes.bar_label(marks[-1], _figures(values), padding=3, size=9)
    return marks


def _stacked(axes: Axes, add: Callable[..., Any], plan: ChartPlan, labelled: bool) -> list[Any]:
    """Gains pile up from zero and losses down from it, so that neither hides the other."""
    places, marks = range(len(plan.labels)), []
    gains, losses = np.zeros(len(places)), np.zeros(len(places))
    for colour, series in zip(_COLOURS, plan.series.values(), strict=False):
        values = np.nan_to_num(series)
        marks.append(add(places, values, 0.8, np.where(values < 0, losses, gains), color=colour))
        gains, losses = gains + values.clip(min=0), losses + values.clip(max=0)
    axes.use_sticky_edges = bool(not losses.any())
    for bar in (bar for mark in marks[1:] for bar in mark):
        bar.sticky_edges.x.clear()  # Or the axis would end at the top of a pile, with no margin.
        bar.sticky_edges.y.clear()
    if labelled and not losses.any():
        axes.bar_label(marks[-1], _figures(gains.tolist()), padding=3, size=9)
    return marks


def _histogram(axes: Axes, plan: ChartPlan) -> list[Any]:
    edges, base, marks = np.array(plan.positions), np.zeros(len(plan.labels)), []
    for colour, counts in zip(_COLOURS, plan.series.values(), strict=False):
        look: dict[str, Any] = {"align": "edge", "color": colour, "edgecolor": "white"}
        marks.append(axes.bar(edges[:-1], counts, np.diff(edges), base, **look))
        base = base + counts
    axes.set_ylim(0, base.max() * 1.05)
    _number_ticks(axes.xaxis, whole=False, grouped=not 1000 <= edges[0] <= edges[-1] < 3000)
    axes.set_xticks(edges[:: math.ceil(len(edges) / 12)])
    _frame(axes, plan, axes.xaxis, axes.yaxis)
    return marks


def _heatmap(axes: Axes, plan: ChartPlan) -> list[Any]:
    grid = np.array(list(plan.series.values()))
    low, high = np.nanmin(grid), np.nanmax(grid)
    reach = max(-low, high)
    colours, low, high = ("RdBu", -reach, reach) if low < 0 < high else ("Blues", low, high)
    edges = (np.arange(size + 1) - 0.5 for size in reversed(grid.shape))
    cells = axes.pcolormesh(*edges, grid, cmap=colours, vmin=low, vmax=high, edgecolors="white")
    axes.figure.set_figheight(max(_HEIGHT, 1.6 + 0.26 * len(grid)))  # type: ignore[union-attr]
    axes.set_facecolor("#d9d9d9")  # A cell with no value must not pass for the lowest one.
    axes.invert_yaxis()
    axes.set_yticks(range(len(grid)), [_fit(name, 30, 1) for name in plan.series], **_plain())
    _name_ticks(axes, plan.labels)
    axes.set_xlabel(_fit(plan.x_name, 50, 1), **_plain())
    axes.set_ylabel(_fit(plan.series_name, 50, 1), **_plain())
    axes.spines[:].set_visible(False)
    scale = axes.figure.colorbar(cells, ax=axes)
    scale.set_label(_fit(plan.y_name, 50, 1), **_plain())
    _number_ticks(scale.ax.yaxis, whole=False)
    figures = _figures(grid.ravel().tolist())
    if grid.shape[1] * (max(map(len, figures)) + 1) <= _CHARACTERS_ACROSS:
        for (row, column), text in zip(np.ndindex(grid.shape), figures, strict=True):
            is_dark = sum(cells.cmap(cells.norm(grid[row, column]))[:3]) < 1.5
            ink = "white" if is_dark else "black"
            axes.text(column, row, text, ha="center", va="center", size=8, color=ink)
    return []


def _points(axes: Axes, plan: ChartPlan) -> list[Any]:
    x: Any = plan.positions
    everything = [value for values in plan.series.values() for value in values]
    marks: list[Any] = []
    if plan.kind == "area" and plan.parts_of_whole and not any(value < 0 for value in everything):
        layers = [[0 if math.isnan(v) else v for v in values] for values in plan.series.values()]
        marks = axes.stackplot(x, layers, colors=_COLOURS, alpha=0.9)
    else:
        for colour, values in zip(_COLOURS, plan.series.values(), strict=False):
            if plan.kind == "scatter":
                marks.append(axes.scatter(x, values, 22, colour, alpha=0.65, linewidths=0))
                continue
            dotted = None if len(values) <= 40 else _isolated(values)
            marks += axes.plot(x, values, "o-", color=colour, markersize=4, markevery=dotted)
            if plan.kind == "area":
                axes.fill_between(x, values, color=colour, alpha=0.25, linewidth=0)
    if plan.scale == "category":
        _name_ticks(axes, plan.labels)
    elif plan.scale == "time":
        _date_ticks(axes, plan)
    else:
        whole = all(place.is_integer() for place in x)
        _number_ticks(axes.xaxis, whole=whole, grouped=not (whole and 1000 <= x[0] <= x[-1] < 3000))
    _frame(axes, plan, axes.xaxis, axes.yaxis)
    return marks


def _pie(axes: Axes, plan: ChartPlan) -> list[Any]:
    [values] = plan.series.values()
    shares = [value / sum(values) for value in values]
    axes.pie(
        values,
        colors=_COLOURS,
        startangle=90,
        counterclock=False,
        autopct=lambda percent: f"{percent:.0f}%" if percent >= 4 else "",
        pctdistance=0.75,
        textprops={"color": "white", "weight": "bold"},
        wedgeprops={"edgecolor": "white"},
    )
    rows = zip(plan.labels, _figures(values), shares, strict=True)
    names = [f"{_fit(label, 32, 2)}: {figure} ({share:.1%})" for label, figure, share in rows]
    _legend(axes, axes.patches, names)
    return []


def _frame(axes: Axes, plan: ChartPlan, along: Axis, measured: Axis) -> None:
    along.set_label_text(_fit(plan.x_name, 50, 1), **_plain())
    measured.set_label_text(_fit(plan.y_name, 50, 1), **_plain())
    values = (value for values in plan.series.values() for value in values)
    _number_ticks(measured, whole=all(v.is_integer() or math.isnan(v) for v in values))
    measured.grid(True, color="#e3e3e3")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _legend(axes: Axes, marks: Sequence[Any], names: list[str]) -> None:
    legend = axes.legend(marks, names, loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False)
    for text in legend.get_texts():
        text.set(**_plain())


def _name_ticks(axes: Axes, labels: Sequence[str]) -> None:
    """Label every place, or every few where they would collide."""
    slanted = len(labels) * (max(map(len, labels)) + 2) > _CHARACTERS_ACROSS
    places = range(0, len(labels), math.ceil(len(labels) / 26))
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    )
    names = [_fit(labels[place], 26 if slanted else 42, 1) for place in places]
    axes.set_xticks(places, names, **slant, **_plain())


def _date_ticks(axes: Axes, plan: ChartPlan) -> None:
    x: Any = plan.positions
    if len(x) <= 5 and all(len(label) <= len("2025-01-01") for label in plan.labels):
        # Matplotlib would mark hours between a few days, or days between a few months.
        gaps = [later - earlier for earlier, later in pairwise(x)]
        if all(gap * 6 >= x[-1] - x[0] for gap in gaps):
            axes.set_xticks(x, plan.labels)
            return
    locator: Any = dates.AutoDateLocator(minticks=4)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _number_ticks(axis: Axis, *, whole: bool, grouped: bool = True) -> None:
    axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))
    axis.set_major_formatter(lambda value, _: format(value + 0.0, ",.13g" if grouped else ".13g"))


def _figures(values: Sequence[float]) -> list[str]:
    known = [value for value in values if not math.isnan(value)]
    largest = max(map(abs, known), default=0)
    whole = largest >= 100_000 or all(value.is_integer() for value in known)
    style = ",.0f" if whole else ",.2f"
    texts = (format(v, style if v == 0 or 0.1 <= abs(v) < 1e15 else ".3g") for v in values)
    return ["" if text == "nan" else text for text in texts]


def _isolated(values: Sequence[float]) -> list[bool]:
    """The points between two gaps, which a line alone would not show."""
    gaps = [True, *map(math.isnan, values), True]
    return [before and after for before, after in zip(gaps, gaps[2:], strict=False)]


def _fit(text: str, width: int, lines: int) -> str:
    """Wrap, and shorten in the middle: long names often differ only at the end."""
    text = " ".join("".join(each if each.isprintable() else " " for each in text[:1000]).split())
    wrapped, keep = textwrap.wrap(text, width), width * lines // 2
    while len(wrapped) > lines:
        keep -= 1
        wrapped = textwrap.wrap(f"{text[:keep]}…{text[-keep:]}", width)
    return "\n".join(wrapped)


def _plain() -> dict[str, Any]:
    """Text properties for what came from data, where `$` is no formula."""
    return {"parse_math": False, "usetex": False, "fontfamily": font_families()}


def _save(figure: Figure, suffix: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix, bbox_inches="tight", pad_inches=0.2)
    return file.getvalue()
