"""This module compares a file's path with a rule's scope, which is a gitignore pattern."""

import os
import re
import unicodedata
from functools import lru_cache
from pathlib import Path

from greenroom.registry.tool_lists import Permission
from greenroom.tools.patterns import Matcher, compile_pattern, without_braces
from greenroom.tools.tool import ToolError


class PathMatcher:
    """A PathMatcher serves one call, since it remembers where the links in a scope lead.

    In a scope, `//x` is absolute, `~/x` is in the home folder, `/x` and `./x` are in the root, and
    a bare `x` is at any depth. Where there is doubt, a rule that restricts matches and one that
    allows does not.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._compiled: dict[Permission, Matcher] = {}

    def names_of(self, path: str | Path) -> set[str]:
        """Return the path as written, and where it leads if it goes through a link."""
        written = Path(os.path.normpath(self._root / path))
        real = Path(os.path.realpath(self._root / path))
        names = (
            (written, real) if written != real and written.is_relative_to(self._root) else (real,)
        )
        return {_plain(name) for name in names}

    def matches(self, name: str, rule: Permission) -> bool:
        """Say whether a rule covers one of the names that `names_of` gave."""
        if (matcher := self._compiled.get(rule)) is None:
            matcher = self._compiled[rule] = self._compile(rule)
        return matcher(name)

    def _compile(self, rule: Permission) -> Matcher:
        restricts = rule.effect != "allow"
        try:
            scopes = without_braces(rule.scope)
            patterns = {each for scope in scopes for each in self._patterns(scope, restricts)}
            return _matcher(frozenset(patterns), restricts)
        except (ToolError, ValueError):  # Not a pattern, so nobody knows what it should cover.
            return lambda _: restricts

    def _patterns(self, scope: str, restricts: bool) -> set[str]:
        """Return a scope as gitignore patterns that begin at the file system's root."""
        is_bare = not scope.startswith(("/", "./", "../", "~/"))
        if scope.startswith(("//", "~/")):
            places = {os.path.expanduser(scope.removeprefix("/"))}  # noqa: PTH111
        else:
            places = {f"{self._root}/{scope.removeprefix('/')}"}
        if is_bare and (restricts or "/" not in scope.rstrip("/")):
            places.add(f"{self._root}/**/{scope}")
        if restricts:
            # `/home/me/repo/.env` is relative to the root, but its author hardly meant that.
            places |= {scope} if scope.startswith(f"{self._root}/") else set()
            places |= {os.path.realpath(place) for place in places}
        return {self._with_literal_root(os.path.normpath(place)) for place in places}

    def _with_literal_root(self, place: str) -> str:
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        root = f"{self._root}/"
        if place.startswith(root):
            place = GitIgnoreSpecPattern.escape(root) + place.removeprefix(root)
        return _plain(place)


@lru_cache(maxsize=4096)
def _matcher(patterns: frozenset[str], ignore_case: bool) -> Matcher:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    # A pattern that matches a folder covers all that is in it.
    covering = [*patterns, *(f"{pattern}/**" for pattern in patterns)]
    forms = filter(None, (GitIgnoreSpecPattern.pattern_to_regex(each)[0] for each in covering))
    either = re.sub(r"\(\?P<\w+>", "(?:", "|".join(forms))  # A group's name may not repeat.
    matches = compile_pattern(f"(?s-m){either or '$.'}", ignore_case=ignore_case)
    # Brackets may be part of a name, as in the route `[id].tsx`.
    literals = tuple(pattern.replace("\\", "") + "/" for pattern in patterns)
    return lambda name: matches(name[1:]) or f"{name}/".startswith(literals)


def _plain(path: str | Path) -> str:
    return unicodedata.normalize("NFC", os.fsencode(path).decode(errors="replace"))
