"""This module draws a chart with Matplotlib, and leaves its global state to the host."""

import io
import math
import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from greenroom.teams.bi.charts.plan import ChartPlan

_COLOURS = (
    *("#2f6f8f", "#e08e2b", "#4c9a62", "#c4504a", "#8267ab"),
    *("#8a6a4f", "#d684b4", "#5fb8c9", "#b3ad3c", "#8d949b"),
)
# Matplotlib's own font has no Chinese, Japanese or Korean.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "WenQuanYi Zen Hei", "Microsoft YaHei", "Arial Unicode MS")
_WIDTH, _HEIGHT = 9.0, 5.0
_CHARACTERS_ACROSS = 84


def draw(plan: ChartPlan, title: str) -> dict[str, bytes]:
    """The chart as `png` and as `svg`."""
    figure = Figure(figsize=(_WIDTH, _HEIGHT), dpi=130, layout="constrained")
    axes = figure.add_subplot()
    marks = {"bar": _bars, "pie": _pie}.get(plan.kind, _points)(axes, plan)
    if plan.kind != "pie" and (len(plan.series) > 1 or plan.parts_of_whole):
        _legend(axes, marks, [_fit(name, 24, 3) for name in plan.series])
    figure.suptitle(_fit(title, 70, 2), x=0.01, ha="left", size=14, **_plain())
    if plan.notes:
        note = _fit(" ".join(plan.notes), 120, 2)
        figure.supxlabel(note, x=0.01, ha="left", size=9, color="#555555", **_plain())
    return {suffix: _save(figure, suffix) for suffix in ("png", "svg")}


def _bars(axes: Axes, plan: ChartPlan) -> list[Any]:
    count, longest = len(plan.labels), max(map(len, plan.labels))
    sideways = plan.scale == "category" and count * (longest + 2) > _CHARACTERS_ACROSS
    thickness, marks = 0.8 / len(plan.series), []
    labelled = count * len(plan.series) <= (60 if sideways else 12)
    for index, values in enumerate(plan.series.values()):
        centres = [place - 0.4 + thickness * (index + 0.5) for place in range(count)]
        add = axes.barh if sideways else axes.bar
        marks.append(add(centres, values, thickness, color=_COLOURS[index]))
        if labelled:
            axes.bar_label(marks[-1], _figures(values), padding=3, size=9)
    if sideways:
        row = max(0.42 if longest > 36 else 0.28, 0.17 * min(len(plan.series), 4))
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
    installed = font_manager.get_font_names()
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": fonts}


def _save(figure: Figure, suffix: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix, bbox_inches="tight", pad_inches=0.2)
    return file.getvalue()
