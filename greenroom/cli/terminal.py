"""Text from models, tools and files is written so that a terminal does not obey it."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import greenroom

# Control characters but tab and newline, what reorders a line, and what cannot be encoded.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Spell out what a terminal would obey, so that a person sees all of it."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = escape_controls(" ".join(text[: width and width * 10].split()))
    return line if width is None or len(line) <= width else line[: width - 3] + "..."


def write(text: str) -> None:
    """To standard output, which holds only what the command was asked for."""
    print(escape_controls(text), flush=True)


def write_json(value: Any) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=2), flush=True)


def write_found(value: Any, lines: Iterable[str], if_empty: str = "", *, as_json: bool) -> None:
    """Write `value` as JSON, or else its `lines`, or else note that there are none."""
    if as_json:
        write_json(value)
    elif text := "\n".join(lines):
        write(text)
    else:
        note(if_empty)


def note(text: str) -> None:
    """To standard error, which holds progress, questions and errors."""
    print(escape_controls(text), file=sys.stderr, flush=True)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Report one of Greenroom's errors whole, even if it has several lines, and exit with 2."""
    try:
        yield
    except greenroom.GreenroomError as error:
        note(f"error: {error}")
        raise SystemExit(2) from None


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask(prompt: str) -> str:
    """Read a line, with editing where the terminal has it. Raises `EOFError` at its end."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401

        return input(prompt)
    if is_interactive():
        print(prompt, end="", file=sys.stderr, flush=True)
    return input()


def duration(seconds: float) -> str:
    if seconds < 1000:
        return f"{max(seconds, 0):.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.0f} h"
