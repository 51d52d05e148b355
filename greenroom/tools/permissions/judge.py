"""This module decides whether the rules allow one call, ask a person about it, or deny it."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from greenroom.registry.rules import ToolRules
from greenroom.registry.tool_lists import EFFECTS, Effect, Permission
from greenroom.tools.permissions import commands
from greenroom.tools.permissions.paths import PathMatcher
from greenroom.tools.permissions.scoped import ScopedTool
from greenroom.tools.tool import Tool

_MAX_EXPANSIONS = 1000
_MAX_PATH_LENGTH = 4096
_HOME = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/)")


@dataclass(frozen=True, slots=True)
class Verdict:
    """A Verdict is what becomes of a call, with the reason that the model is given."""

    effect: Effect = "allow"
    reason: str = ""


class Judge:
    """A Judge applies the rules about one tool to one call. It reads the disk, so it blocks.

    `on_files` are the rules about the files that a command or a skill reads, and `on_outputs`
    those about the files that a command is redirected to.
    """

    def __init__(
        self,
        tool: Tool,
        rules: Sequence[ToolRules],
        on_files: Sequence[ToolRules] = (),
        on_outputs: Sequence[ToolRules] = (),
    ) -> None:
        self._name = tool.name if isinstance(tool, ScopedTool) else None
        self._rules = rules
        self._on_files = on_files
        self._on_outputs = on_outputs
        self._root = tool.root if isinstance(tool, ScopedTool) else None
        self._paths = PathMatcher(self._root) if self._root else None

    def call(self, arguments: Mapping[str, Any]) -> Verdict:
        """Judge a call by its parsed arguments."""
        match self._name:
            case "Read" | "Write" | "Edit":
                return self._path(arguments["file_path"], self._rules)
            case "Glob" | "Grep":
                return self._search(arguments.get("path", "."))
            case "Bash":
                return _strictest(self._line(arguments["command"]))
            case "Skill":
                return self.subject(arguments["skill"].strip().removeprefix("/"))
            case "WebFetch":
                return self.subject(_host(arguments["url"]))
        return _strictest(Verdict(each.worst, f"{each.source} denies it") for each in self._rules)

    def subject(self, subject: Path | str) -> Verdict:
        """Judge one file, host or skill that a call comes to."""
        if isinstance(subject, Path):
            return self._path(subject, self._on_files if self._name == "Skill" else self._rules)
        return judge_name(subject, self._rules)

    def _path(self, path: str | Path, rules: Sequence[ToolRules]) -> Verdict:
        return judge_path(self._paths, path, rules)

    def _search(self, path: str) -> Verdict:
        """A folder may be searched whatever it holds, since each result is judged in its turn."""
        if not _could_be_a_path(path) or os.path.isfile(Path(self._root or "", path)):  # noqa: PTH113
            return self._path(path, self._rules)
        return Verdict("ask" if any(each.default == "ask" for each in self._rules) else "allow")

    def _line(self, line: str) -> Iterator[Verdict]:
        try:
            found = commands.parse(line)
        except commands.Unjudgeable as why:
            for each in self._rules:
                advice = "Write each command out in plain words"
                reason = (
                    f"{each.source} limits commands, and this cannot be judged: {why}. {advice}"
                )
                yield Verdict(each.worst, reason)
            yield from self._named_files(
                re.split(r"""[\s;&|<>()'"`]+""", line[: commands.MAX_LENGTH])
            )
            return
        for command in found:
            shown = f"{command} (with a redirection)" if command.files else str(command)
            yield _decide(self._rules, shown, partial(_covers, command))
            yield from self._named_files([*command.words[1:], *command.files])
            yield from (self._path(_with_home(file), self._on_outputs) for file in command.files)
        # A rule such as `curl * | sh` is about more than one command.
        for each in self._rules:
            for rule in each.scoped:
                if rule.effect != "allow" and re.search("[|;&>]", rule.scope):
                    whole = ToolRules(each.source, scoped=(rule,))
                    yield _decide([whole], line, lambda rule: commands.fits(line, rule.scope))

    def _named_files(self, words: Iterable[str]) -> Iterator[Verdict]:
        """Catch the plain ways to read a file, as `cat .env` and `git show HEAD:.env` are."""
        if self._root is None or not self._on_files:
            return
        parts = {part for word in words for part in (word, *re.split("[:=@]", word))}
        for part in {*parts, *map(_with_home, parts)}:
            if part and _could_be_a_path(part):
                is_local = not part.startswith("/") and ".." not in part
                pattern = part if is_local else glob.escape(part)
                if pattern != part:  # Not expanded, since that could search the whole disk.
                    yield self._path(part, self._on_files)
                for name in islice(glob.iglob(pattern, root_dir=self._root), _MAX_EXPANSIONS):  # noqa: PTH207
                    yield self._path(name, self._on_files)


def judge_path(paths: PathMatcher | None, path: str | Path, rules: Sequence[ToolRules]) -> Verdict:
    """Judge a file by each of its names. With no workspace, no rule is about any path."""
    if paths is None or not rules:
        return Verdict()
    if not _could_be_a_path(str(path)):
        return Verdict("deny", f"a path has at most {_MAX_PATH_LENGTH} characters, and no NUL")
    names = paths.names_of(path)
    return _strictest(_decide(rules, str(path), partial(paths.matches, name)) for name in names)


def judge_name(name: str, rules: Sequence[ToolRules]) -> Verdict:
    """Judge a skill by its name, or a host by a scope such as `domain:example.com`."""

    def matches(rule: Permission) -> bool:
        return commands.fits(name.lower(), rule.scope.lower().removeprefix("domain:"))

    return _decide(rules, name, matches)


def _covers(command: commands.Command, rule: Permission) -> bool:
    return command.is_within(rule.scope) if rule.effect == "allow" else command.may_be(rule.scope)


def _decide(
    sources: Iterable[ToolRules], subject: str, matches: Callable[[Permission], bool]
) -> Verdict:
    def verdict(rules: ToolRules) -> Verdict:
        rule = rules.deciding(matches)
        if (effect := rule.effect if rule else rules.default) != "deny":
            return Verdict(effect)
        if rule is not None:
            return Verdict(rule.effect, f"{rules.source} denies {subject!r:.200} by {rule}")
        allowed = ", ".join(rule.scope for rule in rules.scoped if rule.effect != "deny")
        return Verdict(
            rules.default, f"{rules.source} allows only {allowed:.500}, not {subject!r:.200}"
        )

    return _strictest(map(verdict, sources))


def _strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: EFFECTS.index(verdict.effect), default=Verdict())


def _with_home(word: str) -> str:
    """Spell out the home folder at the start of a word, as the shell will."""
    return _HOME.sub(lambda _: os.path.expanduser("~"), word)  # noqa: PTH111


def _could_be_a_path(text: str) -> bool:
    return "\0" not in text and len(text) <= _MAX_PATH_LENGTH


def _host(url: str) -> str:
    from yarl import URL

    try:
        return (URL(url.strip()).raw_host or "").rstrip(".")
    except ValueError:
        return ""
