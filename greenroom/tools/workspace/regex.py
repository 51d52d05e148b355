"""This module matches the regular expressions that a model wrote.

One pattern such as `(a+)+$` can keep `re` busy for ever while it holds the interpreter lock.
Pydantic ships Rust's engine, which takes linear time and speaks ripgrep's dialect.
"""

import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from pydantic_core import SchemaError, SchemaValidator, core_schema

from greenroom.tools.tool import ToolError
from greenroom.tools.workspace.text import stop_if

Matcher = Callable[[str], bool]
Marked = Iterable[tuple[str, bool]]
"""A file's lines, each with whether it is part of a match."""


def compile_pattern(pattern: str, *, ignore_case: bool, multiline: bool) -> Matcher:
    flags = "m" + "i" * ignore_case + "s" * multiline
    schema = core_schema.str_schema(pattern=f"(?{flags}){pattern}", regex_engine="rust-regex")
    try:
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        cause = str(error).splitlines()[-1].strip().removeprefix("error: ")
        raise ToolError(f"The pattern is not a valid regular expression: {cause}") from None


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
