"""This module parses lists of tools and permission rules, as people write them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from greenroom.base.errors import InvalidInput

# A scope in brackets may hold commas. One that is never closed runs to the end, and stays a scope.
_ENTRY = re.compile(r"(?:[^,;|\uff0c\u3001\n()]|\((?:[^()]|\([^()]*+\))*+\)|\(.*+|\))++", re.DOTALL)
_EXCEPTION = re.compile(
    r"^[!-]|(?:^|\s)(?:except|excluding|but|without|never|not?)\s", re.IGNORECASE
)
_WORD = re.compile(r"(?:[^\s(]|\s*+\(.*?\)(?=\s|$))++", re.DOTALL)
_QUOTES = " \t\r\n\"'`“”‘’"  # noqa: RUF001
_EVERYTHING = ("*", "**", "**/*")

Effect = Literal["allow", "ask", "deny"]
EFFECTS: tuple[Effect, ...] = ("allow", "ask", "deny")
"""From the most lenient to the strictest."""


@dataclass(frozen=True, slots=True)
class Permission:
    """A Permission is one rule about a tool, or about the commands, paths or agents in `scope`."""

    tool: str
    effect: Effect
    scope: str = "*"

    @property
    def is_scoped(self) -> bool:
        return self.scope not in _EVERYTHING

    def __str__(self) -> str:
        return f"{self.tool}({self.scope})" if self.is_scoped else self.tool


def permission(entry: str, effect: Effect) -> Permission:
    """Read one rule in Claude Code's form, such as `Bash(git log:*)`."""
    name, _, scope = entry.strip().partition("(")
    return Permission(name.strip(), effect, scope.removesuffix(")").strip() or "*")


def tool_list(written: Any) -> tuple[str, ...]:
    """The entries of a comma-separated string or of a list."""
    if isinstance(written, str):
        text = written.strip()
        if text.startswith("["):
            text = text[1:].removesuffix("]")
        entries = (entry.strip().removeprefix("- ") for entry in _ENTRY.findall(text))
        return tuple(filter(None, (entry.strip(_QUOTES) for entry in entries)))
    if not isinstance(written, list | tuple | set | frozenset):
        raise InvalidInput(f"expected names in a list or separated by commas, not {written!r:.60}")
    for entry in written:
        if not isinstance(entry, str):
            raise InvalidInput(f"expected the name of a tool, not {entry!r:.60}")
    # YAML cuts `[Agent(a, b)]` at the comma, so the pieces are put back together first.
    return tool_list(", ".join(entry for entry in written))


def without_exceptions(entries: Iterable[str]) -> tuple[list[str], list[str]]:
    """What a list asks for, and what it takes back, as in `*, !Bash` or `all but Edit, Write`."""
    wanted: list[str] = []
    unwanted: list[str] = []
    is_past_a_word = False
    for entry in entries:
        if is_past_a_word:
            unwanted.append(entry)
        elif found := _EXCEPTION.search(entry.partition("(")[0]):
            wanted += [entry[: found.start()]] if found.start() else []
            unwanted.append(entry[found.end() :])
            is_past_a_word = found[0] not in "!-"
        else:
            wanted.append(entry)
    return wanted, unwanted


def words(entry: str) -> list[str]:
    """Split an entry such as `Read Bash(git log)`, where spaces stand for commas."""
    return _WORD.findall(entry) if " " in entry and len(entry) < 1000 else [entry]


def permission_rules(written: Any) -> tuple[Any, ...]:
    """Rules from a map of tool to effect, a map of tool to scope to effect, or a list of rules."""
    if isinstance(written, str | bool):
        written = {"*": written}
    if isinstance(written, Mapping):
        by_tool = ((str(tool), value) for tool, value in written.items() if tool not in EFFECTS)
        return (*(rule for each in by_tool for rule in _rules(*each)), *_by_effect(written))
    if not isinstance(written, list | tuple):
        raise InvalidInput(f"expected a map such as {{bash: deny}}, not {written!r:.60}")
    return tuple(map(_listed_rule, written))


def _by_effect(written: Mapping[str, Any]) -> list[Permission]:
    """Read Claude Code's `{deny: ["Bash(rm:*)"]}`, in which the stricter rule always wins."""
    rules: list[Permission] = []
    for effect in EFFECTS:
        added = [permission(entry, effect) for entry in tool_list(written.get(effect, ()))]
        whole = {rule.tool for rule in added if not rule.is_scoped}
        rules = [rule for rule in rules if whole.isdisjoint((rule.tool, "*"))] + added
    return rules


def _rules(tool: str, value: Any) -> Iterator[Permission]:
    if isinstance(value, Mapping):
        yield from (Permission(tool, _effect(each), str(scope)) for scope, each in value.items())
    else:
        yield Permission(tool, _effect(value))


def _listed_rule(rule: Any) -> Any:
    if isinstance(rule, Mapping) and "action" in rule:
        scope = str(rule.get("resource", "*"))
        return Permission(str(rule["action"]), _effect(rule.get("effect")), scope)
    if isinstance(rule, str):
        raise InvalidInput(f"expected a map such as {{bash: deny}}, not a list with {rule!r:.60}")
    return rule


def _effect(value: Any) -> Effect:
    """What is not plainly an allowance denies, so that a typo never grants."""
    word = str(value).lower()
    return "allow" if word in ("allow", "true") else "ask" if word == "ask" else "deny"
