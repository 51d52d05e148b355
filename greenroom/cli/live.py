"""On a terminal, a run is drawn as a tree. It is all Rich `Text`, so nothing is read as markup."""

import threading
from collections.abc import Iterator
from typing import Self

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from greenroom import Clock, Signal
from greenroom.cli.terminal import duration, escape_controls, one_line
from greenroom.cli.tree import Conversation, RunTree, Step

_FRAMES_A_SECOND = 8
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MARKS = {
    "ok": ("✓", "green"),
    "waiting": ("?", "yellow"),
    "stopped": ("-", "yellow"),
    "cancelled": ("-", "yellow"),
}
_TODO_MARKS = {"completed": ("☑", "dim"), "in_progress": ("▸", "bold"), "cancelled": ("☒", "dim")}


class LiveTree:
    """This view redraws a run's tree in place as signals arrive."""

    def __init__(self, tree: RunTree, clock: Clock, console: Console | None = None) -> None:
        self._tree, self._clock = tree, clock
        self._console = console or Console(stderr=True)
        self._lock = threading.Lock()  # Rich draws from a thread of its own.
        self._live = Live(
            self,
            console=self._console,
            refresh_per_second=_FRAMES_A_SECOND,
            transient=True,
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        self._tree.stop()
        for row in self._rows(self._console.width):
            self._console.print(row)

    def show(self, signal: Signal) -> None:
        with self._lock:
            self._tree.add(signal.type, signal.data, signal.agent_path, signal.timestamp)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Only the newest lines, since what has scrolled off the screen cannot be redrawn."""
        with self._lock:
            rows, root = self._rows(options.max_width), self._tree.root
            if root is not None and root.draft:
                rows += Text(escape_controls(root.draft)).wrap(console, options.max_width)
        yield from rows[-max(console.height - 2, 1) :]

    def _rows(self, width: int) -> list[Text]:
        root = self._tree.root
        return [] if root is None else list(_rows(root, "", "", self._clock.now(), width))


def _rows(step: Step, branch: str, indent: str, now: float, width: int) -> Iterator[Text]:
    yield _row(step, branch, now, width)
    if isinstance(step, Conversation):
        for number, child in enumerate(step.steps.values(), 1):
            fork, stem = ("└─ ", "   ") if number == len(step.steps) else ("├─ ", "│  ")
            yield from _rows(child, indent + fork, indent + stem, now, width)
        for status, text in step.todos:  # Last, so that they stay on the screen.
            mark, style = _TODO_MARKS.get(status, ("☐", ""))
            row = Text.assemble((indent, "dim"), (f"{mark} {one_line(text, width)}", style))
            row.truncate(width, overflow="ellipsis")
            yield row


def _row(step: Step, branch: str, now: float, width: int) -> Text:
    spinner = _SPINNER[int(now * _FRAMES_A_SECOND) % len(_SPINNER)]
    mark = (spinner, "cyan") if step.state == "working" else _MARKS.get(step.state, ("✗", "red"))
    figures = [] if step.state == "waiting" else [duration((step.ended or now) - step.started)]
    style, detail = "cyan", one_line(step.problem or step.detail, width)
    if isinstance(step, Conversation):
        style = "bold"
        figures.insert(0, f"{step.tokens:,} tokens")
        if branch and step.draft:
            detail = one_line(step.draft[-max(width - len(branch) - len(step.name) - 30, 1) :])
    row = Text.assemble((branch, "dim"), mark, " ", (one_line(step.name, 64), style))
    row.append(f" {detail}" if detail else "", "red" if step.problem else None)
    tail = f"  {', '.join(figures)}" if figures else ""
    row.truncate(max(width - len(tail), 1), overflow="ellipsis")
    row.append(tail, "dim")
    row.truncate(width)
    return row
