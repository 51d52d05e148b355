"""Writing text that came from models, tools and files, so that it stays text."""

import json
import re
import sys
from contextlib import suppress
from typing import Any

# Control characters but tab and newline, what reorders a line, and what cannot be encoded.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Spell out what a terminal would obey, so that a person sees all of it."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = inert(" ".join(text[: width and width * 10].split()))
    return line if width is None or len(line) <= width else line[: width - 3] + "..."


def write(text: str) -> None:
    """To standard output, which holds only what the command was asked for."""
    print(inert(text), flush=True)


def write_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)


def note(text: str) -> None:
    """To standard error, which holds progress, questions and errors."""
    print(inert(text), file=sys.stderr, flush=True)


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
