"""This module finds the lines that Grep shows: those that match, and their neighbours."""

import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from greenroom.tools.patterns import Matcher
from greenroom.tools.workspace.text import stop_if

Marked = Iterable[tuple[str, bool]]
"""A file's lines, each with whether it is part of a match."""


def mark_across_lines(lines: list[str], matches: Matcher, cancelled: threading.Event) -> Marked:
    """The engine says whether text matches but not where, so each match is found by bisection."""

    def within(start: int, end: int) -> bool:
        stop_if(cancelled)
        return matches("\n".join(lines[start:end]))

    done = 0
    while (end := _nearest_end(done, len(lines), within)) is not None:
        start = done + bisect_left(range(done, end), True, key=lambda n: not within(n, end)) - 1
        yield from ((lines[n], n >= start) for n in range(done, end))
        done = end
    yield from ((line, False) for line in lines[done:])


def _nearest_end(start: int, last: int, within: Callable[[int, int], bool]) -> int | None:
    # Doubling keeps the cost of a match in proportion to its distance, not to the file.
    reach = 1
    while start < last:
        ends = range(start + 1, min(start + reach, last) + 1)
        if within(start, ends[-1]):
            return ends[bisect_left(ends, True, key=lambda end: within(start, end))]
        if ends[-1] == last:
            break
        reach *= 2
    return None


def with_context(marked: Marked, before: int, after: int) -> Iterator[tuple[int, str, bool]]:
    """The matching lines and their neighbours, each once, with their numbers."""
    held: deque[tuple[int, str, bool]] = deque(maxlen=before)
    show_until = 0
    for number, (line, is_match) in enumerate(marked, 1):
        if is_match:
            yield from held
            held.clear()
            show_until = number + after
        if number <= show_until:
            yield number, line, is_match
        else:
            held.append((number, line, False))
