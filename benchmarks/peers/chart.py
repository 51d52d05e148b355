"""Draws the CPU that a run takes in each mode."""

from matplotlib.figure import Figure

BASELINE = "Greenroom, earlier"
TITLES = {
    "plain": "Plain",
    "streamed": "Streamed, every delta read",
    "responses": "Responses",
    "sqlite": "With SQLite",
}


def draw(report, path):
    names = list(dict.fromkeys(name for mode in TITLES for name in report.get(mode, ())))
    names = [name for name in names if name != BASELINE]
    figure = Figure(figsize=(11, 3), layout="constrained")
    for axes, (mode, title) in zip(figure.subplots(1, 4, sharey=True), TITLES.items(), strict=True):
        values = [report.get(mode, {}).get(name, 0) for name in names]
        colours = ["#1f8a5b" if name == "Greenroom" else "#9aa3ad" for name in names]
        bars = axes.barh(names, values, color=colours)
        axes.bar_label(bars, [f"{value:.1f}" if value else "" for value in values], padding=3)
        axes.set(title=title, xlim=(0, max([1, *values]) * 1.25), xticks=[], ylim=(len(names), -1))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
    figure.supxlabel("CPU ms per delegated run; less is better", fontsize=10)
    figure.savefig(path, dpi=130)
