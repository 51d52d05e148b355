"""Front matter as people write it: YAML where that works, and key by key where it does not."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from greenroom.base.errors import LimitReached
from greenroom.registry import bounded_yaml
from greenroom.registry.fences import Unreadable
from greenroom.registry.keys import RESTRICTING, STRUCTURED, TOOL_LISTS, known_key

_KEY = re.compile(r"""([^\S\n]*+)["']?([A-Za-z_$][\w.$-]*+)["']?[^\S\n]*+([:：=])(\s*+)""")  # noqa: RUF001
_SPEAKERS = ("user", "assistant", "commentary", "human")
# Each is a key in some files, and a label in the examples of others.
_LABELS = ("agent", "ai", "claude", "context", "example", "input", "note", "output", "system")
_BLOCK_MARK = re.compile(r"[|>][-+0-9]{0,2}[^\S\n]*(\n|$)")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*", re.MULTILINE)
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\ufeff\u200b]")
_DECORATED_TOOLS = re.compile(r"[^\w\s#<-]++(disallowed|allowed)?[-_]?tools\W{0,4}:", re.IGNORECASE)
_QUOTE_PAIRS = ('""', "''", "“”", "‘’")  # noqa: RUF001


@dataclass(slots=True)
class _Entry:
    key: str
    line: int
    lines: list[str]
    """What follows the colon, then the lines below."""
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


def parse(text: str, first_line: int = 1) -> tuple[dict[str, Any], dict[str, int]]:
    """Each key's value, and its line."""
    text = _as_seen(text)
    entries = list(_entries(text.split("\n"), first_line))
    _refuse_repeats(entries)
    try:
        values = _as_yaml(text, entries)
        if values is None:
            values = {entry.key: _value(entry) for entry in entries}
    except LimitReached as error:
        raise Unreadable(str(error), first_line) from None
    if not any(known_key(key) in RESTRICTING for key in values):
        _refuse_decorated_tools(text, first_line)
    for entry in entries:
        if entry.meaning == "name" and isinstance(values.get(entry.key), int | float):
            values[entry.key] = _as_text(entry)
    return values, {entry.key: entry.line for entry in entries}


def _as_seen(text: str) -> str:
    """Two texts that look the same in an editor mean the same."""
    text = unicodedata.normalize("NFC", _UNSEEN.sub("", text)).replace("\xa0", " ")
    return "\n".join(line.rstrip() for line in text.split("\n"))


def _refuse_decorated_tools(text: str, first_line: int) -> None:
    """Taken for prose, a line such as `**tools**: Read` would restrict nothing."""
    for number, line in enumerate(text.split("\n"), first_line):
        if _DECORATED_TOOLS.match(line):
            raise Unreadable("this line is not read as a key; write it as `tools: ...`", number)


def _as_yaml(text: str, entries: list[_Entry]) -> dict[str, Any] | None:
    """`None` if it is not YAML, or if YAML would lose a key that restricts the agent."""
    # YAML would cut an unquoted description at ` #`, and read its `user:` lines as keys.
    plain = [entry for entry in entries if entry.meaning == "description" and entry.is_plain]
    lines = text.split("\n")
    if plain and not text.lstrip().startswith("{"):
        lines = [f"{e.key}: ''\n" if e is plain[-1] else e.source for e in entries]
    try:
        values = bounded_yaml.load("\n".join(lines))
    except yaml.YAMLError:
        return None
    if not isinstance(values, dict):
        return None
    if any(entry.meaning in RESTRICTING and entry.key not in values for entry in entries):
        return None
    return values | {entry.key: _prose(entry) for entry in plain}


def _entries(lines: list[str], first_line: int) -> Iterator[_Entry]:
    at_margin = {match[2] for line in lines if (match := _KEY.match(line)) and not match[1]}
    entry: _Entry | None = None
    for number, line in enumerate(lines, first_line):
        match = _KEY.match(line)
        if match and _starts_entry(match, entry, at_margin):
            if entry:
                yield entry
            entry = _Entry(match[2], number, [line[match.end() :]])
        elif entry:
            entry.lines.append(line)
            entry.runs_on |= line[:1] not in " \t#"
        elif line.lstrip().startswith("{"):
            return  # JSON, which is YAML too.
        if entry and "example>" in line:
            entry.in_example = line.rfind("<example>") > line.rfind("</example>")
    if entry:
        yield entry


def _starts_entry(match: re.Match[str], above: _Entry | None, at_margin: set[str]) -> bool:
    indent, key, colon, space = match.groups()
    meaning = known_key(key)
    if above is None:
        return True
    if indent:  # A slip of the space bar must not fold `tools` into the text above.
        return above.is_plain and meaning in RESTRICTING and key not in at_margin
    if key[0].isupper() and key.lower() in at_margin:
        return False
    if meaning in RESTRICTING:
        return True
    is_tidy = colon == ":" and (bool(space) or match.end() == len(match.string))
    if above.meaning != "description":
        return meaning is not None or is_tidy
    if (above.in_example and key not in ("model", "color")) or (above.runs_on and key in _LABELS):
        return False
    return meaning is not None or (is_tidy and not key[0].isupper() and key not in _SPEAKERS)


def _refuse_repeats(entries: list[_Entry]) -> None:
    seen: dict[str, _Entry] = {}
    for entry in entries:
        if entry.meaning in RESTRICTING:
            first = seen.setdefault(entry.meaning, entry)
            if first.text.strip() != entry.text.strip():
                message = f"`{entry.key}` is also given at line {first.line}; keep one of them"
                raise Unreadable(message, entry.line)


def _value(entry: _Entry) -> Any:
    if entry.meaning == "description" and entry.is_plain:
        return _prose(entry)
    try:
        values = bounded_yaml.load(re.sub(r"(?m)^[^\S\n]+", _as_spaces, entry.source))
        if list(values) == [entry.key]:
            return values[entry.key]
        cause, offset = "it runs into another key", 0
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or "it holds a control character"
        offset = min(mark.line, entry.text.rstrip().count("\n")) if mark else 0
    if entry.meaning in (None, "description"):
        return _prose(entry)
    text = _as_text(entry)
    is_closed = all(text.count(left) == text.count(right) for left, right in ("[]", "{}"))
    is_list = entry.meaning in TOOL_LISTS and not re.search(r"(?m)^[^(\n]*:(\s|$)", text)
    is_line = entry.meaning not in STRUCTURED | TOOL_LISTS and "\n" not in text
    if is_closed and (is_list or is_line):
        return text
    raise Unreadable(f"`{entry.key}` is not valid YAML: {cause}", entry.line + offset)


def _as_spaces(indent: re.Match[str]) -> str:
    return " " * len(indent[0].expandtabs(2))


def _as_text(entry: _Entry) -> str:
    return _unquoted(_COMMENT.sub("", entry.text).strip())


def _prose(entry: _Entry) -> str:
    first, *rest = entry.lines
    while rest and (not rest[-1].strip() or rest[-1].lstrip().startswith("#")):
        rest.pop()
    if entry.is_plain and all(line[:1].isspace() for line in rest):
        return _unquoted(" ".join(line.strip() for line in [first, *rest]).strip())
    text = _BLOCK_MARK.sub("", first, count=1) if first[:1] in "|>" else first
    return _unquoted(f"{text.rstrip()}\n{textwrap.dedent(chr(10).join(rest))}".strip())


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] + text[-1] in _QUOTE_PAIRS else text
