"""This module finds where each key of front matter starts and ends, even in invalid YAML.

An unquoted description may contain `: ` and ` #`, and runs over `<example>` blocks and lines such
as `user: ...` and `Context: ...`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from greenroom.registry.keys import MODES, RESTRICTING, known_key

_KEY = re.compile(r"""([^\S\n]*+)["']?([A-Za-z_$][\w.$-]*+)["']?[^\S\n]*+([:：=])(\s*+)""")  # noqa: RUF001
_SPEAKERS = ("user", "assistant", "commentary", "human")
# Each is a key in some files, and a label in the examples of others.
_LABELS = ("agent", "ai", "claude", "context", "example", "input", "note", "output", "system")
# YAML would take these for a comment, an anchor or a list.
_MARKED_PROSE = re.compile(r"#\w|&\w++ \w|\[[^\"'].*+\Z")


@dataclass(slots=True)
class Entry:
    """An Entry is one key of front matter, with the lines of its value."""

    key: str
    line: int
    lines: list[str]
    """What follows the colon, then the lines below."""
    head: str = ""
    """Its first line, up to the value."""
    in_example: bool = False
    runs_on: bool = False
    """Whether it has gone on over a line that is not indented, which YAML would not allow."""

    @property
    def meaning(self) -> str | None:
        return known_key(self.key)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def source(self) -> str:
        return f"{self.key}: {self.text}\n"

    @property
    def is_plain(self) -> bool:
        """Whether its value starts on the key's line, with no YAML mark."""
        return self.lines[0][:1] not in "\"'|>&*[{#"

    @property
    def is_prose(self) -> bool:
        """Whether it is an unquoted description, on the key's line or below it."""
        text = self.text.strip()
        is_marked = text[:1] in "\"'|>&*[{#-" and not _MARKED_PROSE.match(text)
        return self.meaning == "description" and (self.is_plain or not is_marked)


def split_entries(text: str, first_line: int) -> list[Entry]:
    return _with_whole_description(list(_entries(text.split("\n"), first_line)))


def _entries(lines: list[str], first_line: int) -> Iterator[Entry]:
    at_margin = {match[2] for line in lines if (match := _KEY.match(line)) and not match[1]}
    entry: Entry | None = None
    closed_at = max(
        (n for n, line in enumerate(lines, first_line) if "</example>" in line), default=0
    )
    for number, line in enumerate(lines, first_line):
        match = _KEY.match(line)
        if match and _starts_entry(match, entry, at_margin, number < closed_at):
            if entry:
                yield entry
            entry = Entry(match[2], number, [line[match.end() :]], match[0])
        elif entry:
            entry.lines.append(line)
            entry.runs_on |= line[:1] not in " \t#"
        elif line.lstrip().startswith("{"):
            return  # JSON, which is YAML too.
        if entry and "example>" in line:
            entry.in_example = line.rfind("<example>") > line.rfind("</example>")
    if entry:
        yield entry


def _starts_entry(
    match: re.Match[str], above: Entry | None, at_margin: set[str], example_ends_below: bool
) -> bool:
    indent, key, colon, space = match.groups()
    meaning = known_key(key)
    if above is None:
        return True
    if indent:  # A slip of the space bar must not fold `tools` into the text above.
        return above.is_plain and meaning in RESTRICTING | MODES and key not in at_margin
    if key[0].isupper() and key.lower() in at_margin:
        return False
    if meaning in RESTRICTING | MODES:
        return True
    is_tidy = colon == ":" and (bool(space) or match.end() == len(match.string))
    if above.meaning != "description":
        return meaning is not None or is_tidy
    if above.in_example and (example_ends_below or key not in ("model", "color")):
        return False
    if key == "Steps" or (above.runs_on and key in _LABELS):
        return False
    return meaning is not None or (is_tidy and not key[0].isupper() and key not in _SPEAKERS)


def _with_whole_description(entries: list[Entry]) -> list[Entry]:
    """A line like `reason: ...` is no key if the description's prose goes on below it."""
    for start, description in enumerate(entries):
        if description.meaning == "description" and description.runs_on:
            unknown = list(takewhile(lambda entry: entry.meaning is None, entries[start + 1 :]))
            while unknown and not _goes_on_in_prose(unknown[-1]):
                unknown.pop()
            for entry in unknown:
                description.lines += [entry.head + entry.lines[0], *entry.lines[1:]]
            return entries[: start + 1] + entries[start + 1 + len(unknown) :]
    return entries


def _goes_on_in_prose(entry: Entry) -> bool:
    return entry.key in _SPEAKERS or any(line[:1] not in " \t#-]}" for line in entry.lines[1:])
