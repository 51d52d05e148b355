"""This module reads the restrictions in a workspace's Claude Code settings files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json

from greenroom.base.errors import InvalidInput, explain
from greenroom.registry.hooks import Hook, read_hooks
from greenroom.registry.sources import Notice
from greenroom.registry.tool_lists import Effect, Permission, permission

SETTINGS_FILES = (".claude/settings.json", ".claude/settings.local.json")
MAX_FILE_BYTES = 1024 * 1024

_CHANGING = ("Write", "Edit", "Bash")
_ALSO_COVERS = {"Read": ("Glob", "Grep"), "Edit": ("Write",)}


@dataclass(frozen=True, slots=True)
class RuleList:
    """A RuleList is the permissions that are judged together, and the name of their source."""

    source: str
    permissions: tuple[Permission, ...]


@dataclass(frozen=True, slots=True)
class Settings:
    """Settings holds what restricts every agent in a workspace."""

    rules: tuple[RuleList, ...] = ()
    hooks: tuple[Hook, ...] = ()
    warnings: tuple[Notice, ...] = ()
    errors: tuple[Notice, ...] = ()
    """A file that cannot be read may have denied anything, so `rules` then denies everything."""


class _Permissions(BaseModel):
    """This is the `permissions` key of a settings file."""

    model_config = ConfigDict(defer_build=True, extra="allow")

    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    defaultMode: str | None = None


class _File(BaseModel):
    """This is a settings file, with the keys that restrict an agent."""

    model_config = ConfigDict(defer_build=True, extra="allow")

    permissions: _Permissions | None = None
    hooks: dict[str, Any] | None = None
    disableAllHooks: bool | None = None
    sandbox: dict[str, Any] | None = None


def read_settings(root: Path) -> Settings:
    """Read a workspace's settings as they are now. Unchanged files are not parsed again."""
    contents: list[tuple[str, bytes]] = []
    for name in SETTINGS_FILES:
        file = root / name
        try:
            if file.is_file():
                with file.open("rb") as opened:
                    contents.append((name, opened.read(MAX_FILE_BYTES + 1)))
            elif file.exists() or file.is_symlink():
                return _broken(file, "it is not a regular file, or is a link to nothing")
        except OSError as error:
            return _broken(file, f"it cannot be read: {error.strerror}")
    return _parse(root, tuple(contents))


@lru_cache(maxsize=32)
def _parse(root: Path, contents: tuple[tuple[str, bytes], ...]) -> Settings:
    files: dict[str, _File] = {}
    hooks: list[Hook] = []
    warnings: list[Notice] = []
    for name, content in contents:
        try:
            file = files[name] = _file(content)
            own, other_events = read_hooks(file.hooks or {}, trusted=False)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else str(error)
            return _broken(root / name, cause)
        hooks += own
        warnings += (Notice(str(root / name), each) for each in _warnings(file, other_events))
    if _last(file.disableAllHooks for file in files.values()):
        hooks = []
    return Settings(tuple(_rules(files)), tuple(dict.fromkeys(hooks)), tuple(warnings))


def _file(content: bytes) -> _File:
    if len(content) > MAX_FILE_BYTES:
        raise InvalidInput(f"it is over the limit of {MAX_FILE_BYTES:,} bytes")
    try:
        document = from_json(content.decode("utf-8-sig").strip() or "{}")
    except ValueError as error:
        raise InvalidInput(f"it is not JSON in UTF-8: {error}") from None
    return _File.model_validate(document)


def _rules(files: Mapping[str, _File]) -> Iterator[RuleList]:
    """The lists of both files add up. Of a single value, the local file's wins."""
    written = {name: file.permissions for name, file in files.items() if file.permissions}
    for name, each in written.items():
        for rules in (_permissions(each.deny, "deny"), _permissions(each.ask, "ask")):
            if rules:
                yield RuleList(name, rules)
    mode = _last(each.defaultMode for each in written.values())
    if mode == "plan":
        yield RuleList("the settings' plan mode", _permissions(_CHANGING, "deny"))
    elif mode == "dontAsk":
        allowed = _permissions([rule for each in written.values() for rule in each.allow], "allow")
        denied = _permissions([*_CHANGING, "WebFetch"], "deny")
        yield RuleList("the settings' dontAsk mode", denied + allowed)
    if _last((file.sandbox or {}).get("enabled") for file in files.values()):
        yield RuleList(
            "the settings' sandbox, which Greenroom lacks", (Permission("Bash", "deny"),)
        )


def _permissions(entries: Any, effect: Effect) -> tuple[Permission, ...]:
    rules = [permission(entry, effect) for entry in entries]
    return (*rules, *(replace(r, tool=t) for r in rules for t in _ALSO_COVERS.get(r.tool, ())))


def _warnings(file: _File, other_events: list[str]) -> Iterator[str]:
    rules = file.permissions or _Permissions()
    keys = [key for key in file.model_extra or () if key != "$schema"]
    keys += (f"permissions.{key}" for key in rules.model_extra or ())
    keys += (f"hooks.{event}" for event in other_events)
    if rules.defaultMode not in (None, "default", "plan", "dontAsk"):
        keys.append("permissions.defaultMode")
    yield from (f"`{key}` has no effect" for key in keys)
    if rules.allow and rules.defaultMode != "dontAsk":
        yield "`permissions.allow` has no effect: only the host can let a call run unasked"
    if (file.sandbox or {}).get("enabled"):
        yield "`sandbox` cannot be enforced, so Bash is withheld"


def _last(values: Iterator[Any]) -> Any:
    return [None, *(value for value in values if value is not None)][-1]


def _broken(file: Path, cause: str) -> Settings:
    everything = RuleList(f"{file.name}, which is broken", (Permission("*", "deny"),))
    return Settings((everything,), errors=(Notice(str(file), cause),))
