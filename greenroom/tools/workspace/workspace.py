"""This module defines `Workspace`: the folder that agents work in, and what they may do there."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import Tool, ToolError
from greenroom.tools.workspace.view import WorkspaceView

TOOL_NAMES = ("Read", "Glob", "Grep", "Write", "Edit", "Bash")


@dataclass(frozen=True, slots=True, init=False)
class Workspace:
    """A Workspace is a folder for agents to work in: `Workspace("repo", allow=["Edit"])`.

    Reading is free, and each change that is not allowed waits for a person.
    """

    root: Path
    allow: tuple[str, ...] = ()
    """Tools that run without approval."""
    deny: tuple[str, ...] = ()
    """Tools that do not exist for this workspace, even if allowed."""

    def __init__(
        self, root: str | os.PathLike[str], allow: Iterable[str] = (), deny: Iterable[str] = ()
    ) -> None:
        # Absolute, because a run may continue in a process with another working folder.
        folder = Path(root).expanduser().resolve()
        if not os.fspath(root) or not folder.is_dir():
            raise InvalidInput(f"a workspace must be an existing folder, and '{root}' is not one")
        object.__setattr__(self, "root", folder)
        object.__setattr__(self, "allow", _tool_names("allow", allow))
        object.__setattr__(self, "deny", _tool_names("deny", deny))

    def tools(self, clock: Clock | None = None) -> tuple[Tool, ...]:
        """The tools that are not denied. `clock` times Bash's deadline."""
        # On use: building the schemas takes longer than importing everything else here.
        from greenroom.tools.workspace import read, search, shell, write

        view = WorkspaceView(self.root, clock or Clock())
        tools = (
            read.read,
            search.glob,
            search.grep,
            write.write,
            write.edit,
            shell.bash,
        )
        return tuple(self._bind(tool, view) for tool in tools if tool.name not in self.deny)

    def _bind(self, tool: Tool, view: WorkspaceView) -> Tool:
        async def handler(arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
            try:
                return await tool.handler(arguments, replace(context, deps=view))
            except OSError as error:
                subject = arguments.get("file_path") or arguments.get("path") or tool.name
                raise ToolError(f"{subject}: {error.strerror}") from error

        approval = tool.name not in self.allow and tool.approval
        return replace(tool, handler=handler, approval=approval)


def _tool_names(option: str, given: Iterable[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given)
    for name in names:
        if name not in TOOL_NAMES:
            raise InvalidInput(f"{option}: {name!r} is not one of {', '.join(TOOL_NAMES)}")
    return tuple(name for name in TOOL_NAMES if name in names)
