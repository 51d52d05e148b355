"""This module parses front matter: as YAML where that works, and otherwise key by key."""

import re
import textwrap
import unicodedata
from typing import Any

import yaml

from greenroom.base.errors import LimitReached
from greenroom.registry import bounded_yaml
from greenroom.registry.document import ParseError
from greenroom.registry.entries import Entry, split_entries
from greenroom.registry.keys import RESTRICTING, STRUCTURED, TOOL_LISTS, known_key

_BLOCK_MARK = re.compile(r"[|>][-+0-9]{0,2}[^\S\n]*(\n|$)")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*", re.MULTILINE)
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\ufeff\u200b]")
_DECORATED_TOOLS = re.compile(r"[^\w\s#<-]++(disallowed|allowed)?[-_]?tools\W{0,4}:", re.IGNORECASE)
_MISTYPED_TOOLS = re.compile(
    r"(?i:(allowed )?tools?)\b[\s:=\[\"']*+(Read|Glob|Grep|Write|Edit|Bash)\b"
)
_MISTYPED_BAN = re.compile(r"\W*+(disallowed|denied|forbidden) tools?\W{0,4}:", re.IGNORECASE)
_QUOTE_PAIRS = ('""', "''", "“”", "‘’")  # noqa: RUF001


def parse(text: str, first_line: int = 1) -> tuple[dict[str, Any], dict[str, int]]:
    """Each key's value, and its line."""
    text = _as_seen(text)
    entries = split_entries(text, first_line)
    _refuse_repeats(entries)
    try:
        values = _as_yaml(text, entries)
        if values is None:
            values = {entry.key: _value(entry) for entry in entries}
    except LimitReached as error:
        raise ParseError(str(error), first_line) from None
    is_restricted = any(known_key(key) in RESTRICTING for key in values)
    _refuse_unread_limits(text, first_line, is_restricted)
    for entry in entries:
        misread = {"name": int | float | list, "model": int | float}.get(entry.meaning or "", ())
        if isinstance(values.get(entry.key), misread):
            values[entry.key] = _as_text(entry)
    return values, {entry.key: entry.line for entry in entries}


def _as_seen(text: str) -> str:
    """Two texts that look the same in an editor mean the same."""
    text = unicodedata.normalize("NFC", _UNSEEN.sub("", text)).replace("\xa0", " ")
    return "\n".join(line.rstrip() for line in text.split("\n"))


def _refuse_unread_limits(text: str, first_line: int, is_restricted: bool) -> None:
    """Taken for prose, a line such as `**tools**: Read` would restrict nothing."""
    for number, line in enumerate(text.split("\n"), first_line):
        if _MISTYPED_BAN.match(line):
            raise ParseError("this line is not read as a key; write `disallowedTools: ...`", number)
        if not is_restricted and (_DECORATED_TOOLS.match(line) or _MISTYPED_TOOLS.match(line)):
            raise ParseError("this line is not read as a key; write it as `tools: ...`", number)


def _as_yaml(text: str, entries: list[Entry]) -> dict[str, Any] | None:
    """`None` if it is not YAML, or if YAML would lose a key that restricts the agent."""
    # YAML would cut an unquoted description at ` #`, and read its `user:` lines as keys.
    plain = [entry for entry in entries if entry.is_prose]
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


def _refuse_repeats(entries: list[Entry]) -> None:
    seen: dict[str, Entry] = {}
    for entry in entries:
        if entry.meaning in RESTRICTING:
            first = seen.setdefault(entry.meaning, entry)
            if first.text.strip() != entry.text.strip():
                message = f"`{entry.key}` is also given at line {first.line}; keep one of them"
                raise ParseError(message, entry.line)


def _value(entry: Entry) -> Any:
    if entry.is_prose:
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
    raise ParseError(f"`{entry.key}` is not valid YAML: {cause}", entry.line + offset)


def _as_spaces(indent: re.Match[str]) -> str:
    return " " * len(indent[0].expandtabs(2))


def _as_text(entry: Entry) -> str:
    return _unquoted(_COMMENT.sub("", entry.text).strip())


def _prose(entry: Entry) -> str:
    first, *rest = entry.lines
    while rest and (not rest[-1].strip() or rest[-1].lstrip().startswith("#")):
        rest.pop()
    if entry.is_prose and all(line[:1].isspace() for line in rest):
        return _unquoted(" ".join(line.strip() for line in [first, *rest]).strip())
    text = _BLOCK_MARK.sub("", first, count=1) if first[:1] in "|>" else first
    return _unquoted(f"{text.rstrip()}\n{textwrap.dedent(chr(10).join(rest))}".strip())


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] + text[-1] in _QUOTE_PAIRS else text
