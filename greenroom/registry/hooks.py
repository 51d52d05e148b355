"""This module reads the `hooks` of a Claude Code agent or settings file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError

from greenroom.base.errors import InvalidInput, explain

HookEvent = Literal["PreToolUse", "PostToolUse"]

MAX_HOOKS = 100
TOOL_EVENT_KEY = re.compile(r"""^[\s"'-]*+(Pre|Post)ToolUse["']?\s*+:""", re.I | re.M)

_EVENTS: tuple[HookEvent, ...] = ("PreToolUse", "PostToolUse")


@dataclass(frozen=True, slots=True)
class Hook:
    """A Hook is a shell command that runs before or after each call of the tools it matches."""

    event: HookEvent
    command: str | None
    """`None` for a kind of hook that Greenroom cannot run, such as a prompt."""
    matcher: str = ""
    """Names such as `Edit|Write`, or a regular expression. An empty one matches every tool."""
    only_if: str = ""
    """A rule such as `Bash(git push *)`, which the call must match as well."""
    timeout: float = 60.0
    trusted: bool = True
    """Whether the host trusts the file that it came from."""


class _Written(BaseModel):
    """This is one hook as a file writes it, or a group of them under one matcher."""

    model_config = ConfigDict(defer_build=True, extra="allow")

    matcher: str | None = None
    hooks: "list[_Written] | None" = None
    type: str = "command"
    command: str | None = None
    timeout: PositiveFloat = 60.0


def read_hooks(written: Any, *, trusted: bool = True) -> tuple[tuple[Hook, ...], list[str]]:
    """Return the hooks for before and after a tool, and the names of the other events."""
    if not isinstance(written, Mapping):
        raise InvalidInput("expected a map such as {PreToolUse: [{matcher: ..., hooks: [...]}]}")
    hooks: list[Hook] = []
    others: list[str] = []
    for name, groups in written.items():
        key = str(name).replace("_", "").replace("-", "").lower()
        if (event := next((each for each in _EVENTS if each.lower() == key), None)) is None:
            others.append(str(name))
            continue
        try:
            listed = groups if isinstance(groups, list | None) else [groups]
            hooks += _flattened(
                event, _Written.model_validate({"hooks": listed or []}), "", trusted
            )
        except ValidationError as error:
            raise InvalidInput(f"{name}: {explain(error)}") from None
    if len(hooks) > MAX_HOOKS:
        raise InvalidInput(f"there are {len(hooks)} hooks; the limit is {MAX_HOOKS}")
    return tuple(hooks), others


def _flattened(event: HookEvent, written: _Written, matcher: str, trusted: bool) -> Iterator[Hook]:
    matcher = written.matcher or matcher
    if written.hooks is not None:
        for each in written.hooks:
            yield from _flattened(event, each, matcher, trusted)
        return
    extra = written.model_extra or {}
    # With `args` or another shell, the command would mean something else to bash.
    is_bash = written.type == "command" and extra.get("shell", "bash") == "bash"
    command = written.command if is_bash and "args" not in extra else None
    yield Hook(event, command, matcher, str(extra.get("if") or ""), written.timeout, trusted)
