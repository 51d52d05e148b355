"""This module defines `Workspace`: the folder that agents work in, and what they may do there."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from greenroom.base.checks import check
from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.registry.sources import LoadSummary, Notice
from greenroom.registry.tool_lists import Effect, Permission, permission
from greenroom.registry.tool_names import WORKSPACE_TOOLS
from greenroom.tools.context import ToolContext
from greenroom.tools.permissions.policy import Policy, WorkspaceRules
from greenroom.tools.permissions.scoped import ScopedTool
from greenroom.tools.permissions.settings import RuleList, read_settings
from greenroom.tools.tool import Tool, ToolError
from greenroom.tools.workspace.view import WorkspaceView

SKILL_FOLDERS = (".greenroom/skills", ".claude/skills", ".agents/skills")


@dataclass(frozen=True, slots=True, init=False)
class Workspace:
    """A Workspace is a folder for agents to work in: `Workspace("repo", allow=["Bash(git:*)"])`.

    Reading is free, and each change that is not allowed waits for a person. A rule is a tool's
    name, with or without a scope. The folder's own settings and agents can only narrow the rules.
    """

    root: Path
    allow: tuple[str, ...] = ()
    """Calls that run without approval."""
    deny: tuple[str, ...] = ()
    """Calls that are refused, even if allowed. A tool that is denied whole is not offered."""
    ask: tuple[str, ...] = ()
    """Calls that need approval, even if allowed."""
    trusted: bool = False
    """Whether the folder's hooks may run. They are commands, and nobody is asked about them."""
    instructions: bool = False
    """Whether its CLAUDE.md or AGENTS.md is added to each agent's prompt."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        *,
        ask: Iterable[str] = (),
        trusted: bool = False,
        instructions: bool = False,
    ) -> None:
        # Absolute, because a run may continue in a process with another working folder.
        folder = Path(root).expanduser().resolve()
        if not os.fspath(root) or not folder.is_dir():
            raise InvalidInput(f"a workspace must be an existing folder, and '{root}' is not one")
        check(bool, trusted=trusted, instructions=instructions)
        object.__setattr__(self, "root", folder)
        object.__setattr__(self, "allow", _checked("allow", allow))
        object.__setattr__(self, "deny", _checked("deny", deny))
        object.__setattr__(self, "ask", _checked("ask", ask))
        object.__setattr__(self, "trusted", trusted)
        object.__setattr__(self, "instructions", instructions)

    def tools(self, clock: Clock | None = None) -> tuple[Tool, ...]:
        """Return the tools, under the rules and settings as they are now. `clock` times Bash."""
        clock = clock or Clock()
        policy = Policy(workspace_rules(self), clock)
        return tuple(filter(None, map(policy.guard, unguarded_tools(self, clock))))

    def check(self) -> LoadSummary:
        """Return the `errors` and `warnings` about the folder's settings files and skills."""
        from greenroom.registry.skills import find_skills

        settings = read_settings(self.root)
        skills, errors = find_skills(skill_folders(self))
        warnings = (*settings.warnings, *(each for skill in skills for each in skill.warnings))
        if settings.hooks and not self.trusted:
            guarded = ", ".join(dict.fromkeys(hook.matcher or "*" for hook in settings.hooks))
            message = f"the settings have hooks, so without trust agents lose: {guarded}"
            warnings += (Notice(str(self.root / ".claude"), message),)
        return LoadSummary(errors=(*settings.errors, *errors), warnings=warnings)


def skill_folders(workspace: Workspace) -> tuple[Path, ...]:
    return tuple(filter(Path.is_dir, (workspace.root / name for name in SKILL_FOLDERS)))


def workspace_rules(workspace: Workspace) -> WorkspaceRules:
    """Return the host's rules, with what the folder's settings say now."""

    def rules(entries: Iterable[str], effect: Effect) -> list[Permission]:
        return [permission(entry, effect) for entry in entries]

    scoped = [rule for rule in rules(workspace.allow, "allow") if rule.tool not in workspace.allow]
    # As in Claude Code, an allowance to edit some paths is one to write them too.
    scoped += [replace(rule, tool="Write") for rule in scoped if rule.tool == "Edit"]
    asking = {rule.tool for rule in scoped} & {"Write", "Edit", "Bash"} - set(workspace.allow)
    lists = (
        rules(sorted(asking), "ask") + scoped,
        rules(workspace.ask, "ask"),
        [rule for rule in rules(workspace.deny, "deny") if rule.tool not in workspace.deny],
    )
    host = tuple(RuleList("the host", tuple(each)) for each in lists if each)
    return WorkspaceRules(workspace.root, workspace.trusted, host, read_settings(workspace.root))


def unguarded_tools(workspace: Workspace, clock: Clock) -> tuple[Tool, ...]:
    """Return the tools that are not denied whole. A `Policy` must still guard them."""
    # On use: building the schemas takes longer than importing everything else here.
    from greenroom.tools.workspace import read, search, shell, write

    view = WorkspaceView(workspace.root, clock)
    tools = (read.read, search.glob, search.grep, write.write, write.edit, shell.bash)
    return tuple(_bind(tool, view, workspace) for tool in tools if tool.name not in workspace.deny)


def _bind(tool: Tool, view: WorkspaceView, workspace: Workspace) -> Tool:
    async def handler(arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
        try:
            return await tool.handler(arguments, replace(context, deps=view))
        except OSError as error:
            subject = arguments.get("file_path") or arguments.get("path") or tool.name
            raise ToolError(f"{subject}: {error.strerror}") from error

    approval = tool.name not in workspace.allow and tool.approval
    return ScopedTool.of(tool, handler=handler, approval=approval, root=view.root)


def _checked(option: Effect, given: Iterable[str]) -> tuple[str, ...]:
    """Return the rules in one order and spelling, so that equal workspaces compare equal."""
    rules = set()
    for entry in (given,) if isinstance(given, str) else given:
        rule = permission(str(entry), option)
        if rule.tool not in WORKSPACE_TOOLS:
            raise InvalidInput(f"{option}: {entry!r} is not one of {', '.join(WORKSPACE_TOOLS)}")
        if "(" in entry and (not entry.rstrip().endswith(")") or entry.rstrip().endswith("()")):
            raise InvalidInput(f"{option}: write {entry!r} in the form 'Bash(git log:*)'")
        rules.add(rule)
    return tuple(map(str, sorted(rules, key=lambda r: (WORKSPACE_TOOLS.index(r.tool), r.scope))))
