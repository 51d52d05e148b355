"""This module puts the rules and hooks of a workspace and an agent around that agent's tools."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from greenroom.base.clock import Clock
from greenroom.base.frozen import EMPTY
from greenroom.base.text import well_formed
from greenroom.base.threads import in_thread
from greenroom.registry.definition import Definition
from greenroom.registry.grants import own_rules
from greenroom.registry.hooks import Hook
from greenroom.registry.rules import ToolRules
from greenroom.registry.tool_lists import Permission, tool_list
from greenroom.registry.tool_names import TASK
from greenroom.tools.context import ToolContext
from greenroom.tools.permissions.commands import fits
from greenroom.tools.permissions.hooks import HookOutcome, HookRunner, is_about
from greenroom.tools.permissions.judge import Judge, judge_name, judge_path
from greenroom.tools.permissions.paths import PathMatcher
from greenroom.tools.permissions.scoped import ScopedTool, permits
from greenroom.tools.permissions.settings import RuleList, Settings
from greenroom.tools.results import ToolResult
from greenroom.tools.tool import Tool, ToolError

_REMEMBERED_CALLS = 256
# Or an agent that may write could remove its own restrictions, or add a hook.
_SELF_PROTECTION = RuleList("Greenroom", (Permission("Edit", "ask", "/.claude/**"),))

_Hooked = dict[str, tuple[dict[str, Any], HookOutcome]]
"""The calls whose hooks have run and that have not started: their arguments, and the outcome."""


@dataclass(frozen=True, slots=True)
class WorkspaceRules:
    """WorkspaceRules is what the host and the settings files say, at one moment."""

    root: Path | None = None
    trusted: bool = False
    host: tuple[RuleList, ...] = ()
    settings: Settings = Settings()  # noqa: RUF009


class Policy:
    """A Policy is all that restricts one agent: the host's rules, the settings' and its own."""

    def __init__(
        self,
        workspace: WorkspaceRules,
        clock: Clock,
        definition: Definition | None = None,
        available: Collection[str] = (),
        aliases: Mapping[str, str] = EMPTY,
    ) -> None:
        self.withheld: dict[str, str] = {}
        """The tools that `guard` withheld because a restriction cannot be enforced, and why."""
        self._workspace = workspace
        self._clock = clock
        self._definition = definition
        self._available = available
        self._aliases = aliases
        settings = workspace.settings
        self._hooks = [replace(hook, trusted=workspace.trusted) for hook in settings.hooks]
        self._lists = [*workspace.host, *settings.rules]
        self._hooked: _Hooked = {}
        self._hooks_by_tool: dict[str, list[Hook] | None] = {}
        self._has_own_rules = False
        if definition is not None:
            is_inside = workspace.trusted and _is_inside(definition.path, workspace.root)
            self._hooks += (replace(h, trusted=h.trusted or is_inside) for h in definition.hooks)
            named = "".join((*(definition.tools or ()), *definition.disallowed_tools))
            self._has_own_rules = bool(definition.permissions or "(" in named or aliases)
        if self._hooks or settings.rules or workspace.trusted:
            self._lists.append(_SELF_PROTECTION)

    def guard(self, tool: Tool, *, is_implied: bool = False) -> Tool | None:
        """Return the tool with its restrictions around it, or `None` if it must be withheld.

        A tool `is_implied` if the agent has it whatever it lists, as it has `read_state`.
        """
        if not (self._lists or self._has_own_rules or self._hooks):
            return tool
        names = self._names_of(tool.name)
        rules = [
            rule
            for name in ([] if tool.name == TASK else names)
            for rule in self._rules(name, by_name_only=is_implied or name != tool.name)
        ]
        can_judge = isinstance(tool, ScopedTool)
        for each in rules:
            if each.best == "deny":
                return None
            if each.worst == "deny" and not can_judge:
                self.withheld[tool.name] = f"{each.source} has a scope that cannot be enforced"
                return None
        if (hooks := self._runnable_hooks(tool.name)) is None:
            return None
        judge = self._judge(tool, rules)
        if judge is None and not hooks:
            return tool
        if tool.approval is True and self._host_decides_approval(tool.name):
            tool = replace(tool, approval=False)
        agent = self._definition.name if self._definition else ""
        runner = HookRunner(tool, hooks, agent, self._workspace.root or Path.cwd(), self._clock)
        guard = _Guard(tool, judge, runner, self._hooked if hooks else None)
        timeout = tool.timeout and tool.timeout + sum(hook.timeout for hook in hooks)
        return replace(tool, approval=guard.approval, handler=guard.handler, timeout=timeout)

    def may_delegate_to(self, agent: str) -> bool:
        """Apply the hooks and settings about `task`. The agent's rules are applied by `grant`."""
        if self._runnable_hooks(TASK) is None:
            return False

        def matches(rule: Permission) -> bool:
            return any(fits(agent.casefold(), name.casefold()) for name in tool_list(rule.scope))

        sources = (ToolRules.of(TASK, each.permissions, each.source) for each in self._lists)
        return all(
            (rule.effect if (rule := each.deciding(matches)) else each.default) == "allow"
            for each in sources
        )

    def reader(self) -> Callable[[Path], bool]:
        """Return a test of whether a file's text may go into the prompt, with nobody asked."""
        root, rules = self._workspace.root, self._exceptions("Read")
        paths = PathMatcher(root) if root else None
        return lambda path: judge_path(paths, path, rules).effect == "allow"

    def skill_chooser(self, *, by_tool: bool) -> Callable[[str], bool]:
        """Return a test of whether the Skill tool, or else the agent's file, may load a skill."""
        rules = self._rules("Skill") if by_tool else self._exceptions("Skill")
        return lambda name: judge_name(name, rules).effect != "deny"

    def _runnable_hooks(self, tool: str) -> list[Hook] | None:
        """Return the hooks about a tool, or `None` if it is withheld because one cannot run."""
        if tool not in self._hooks_by_tool:
            names = self._names_of(tool)
            found = [hook for hook in self._hooks if any(is_about(hook, name) for name in names)]
            if why := next(filter(None, map(_why_it_cannot_run, found)), None):
                self.withheld[tool] = why
            self._hooks_by_tool[tool] = None if why else found
        return self._hooks_by_tool[tool]

    def _judge(self, tool: Tool, rules: list[ToolRules]) -> Callable[[], Judge] | None:
        on_files: list[ToolRules] = []
        on_outputs: list[ToolRules] = []
        match tool.name if isinstance(tool, ScopedTool) else None:
            case "Glob" | "Grep":
                rules = rules + [each for each in self._rules("Read") if each.scoped]
            case "Write" | "Edit":  # Edit would tell what a file holds, by whether text is in it.
                rules = rules + self._exceptions("Read", "Write", "Edit")
            case "Bash":
                on_files, on_outputs = self._exceptions("Read"), self._exceptions("Write", "Edit")
            case "Skill":
                on_files = self._exceptions("Read")
        is_limited = rules or on_files or on_outputs
        return partial(Judge, tool, rules, on_files, on_outputs) if is_limited else None

    def _rules(self, tool: str, *, by_name_only: bool = False) -> list[ToolRules]:
        rules = [ToolRules.of(tool, each.permissions, each.source) for each in self._lists]
        if (definition := self._definition) is not None and self._has_own_rules:
            if by_name_only:  # A list of all that an agent may use does not name such a tool.
                named = tuple(rule for rule in definition.permissions if rule.tool != "*")
                definition = replace(definition, permissions=named)
            rules += own_rules(definition, tool, self._available)
        return [each for each in rules if each.worst != "allow"]

    def _exceptions(self, *tools: str) -> list[ToolRules]:
        """Return the rules that keep these tools from certain paths."""
        rules = (replace(each, default="allow") for tool in tools for each in self._rules(tool))
        return [each for each in rules if each.worst != "allow"]

    def _host_decides_approval(self, tool: str) -> bool:
        host = self._workspace.host
        return any(ToolRules.of(tool, each.permissions, "").default == "ask" for each in host)

    def _names_of(self, tool: str) -> list[str]:
        """A restriction on a tool holds for its alias too, and the other way round."""
        target = self._aliases.get(tool, tool)
        return [target, *(alias for alias, each in self._aliases.items() if each == target)]


@dataclass(frozen=True, slots=True, eq=False)
class _Guard:
    """This checks a call before anybody is asked to approve it, and again when it runs.

    The second check is needed because a person or middleware may change the arguments, and the
    call may run in another process. Hooks run only once for the same call and arguments.
    """

    tool: Tool
    judge: Callable[[], Judge] | None
    hooks: HookRunner
    hooked: _Hooked | None

    async def approval(self, arguments: dict[str, Any], context: ToolContext[Any]) -> bool:
        must_ask = await self._check(arguments)
        outcome = await self.hooks.before(arguments, context)
        if outcome.arguments != arguments:
            must_ask = await self._check(outcome.arguments)
        if self.hooked is not None:
            if len(self.hooked) >= _REMEMBERED_CALLS:
                del self.hooked[next(iter(self.hooked))]
            self.hooked[context.idempotency_key] = (arguments, outcome)
        own = await self.tool.check_approval(outcome.arguments, context)
        return own or must_ask or outcome.must_ask

    async def handler(self, arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
        hooked_with, outcome = (self.hooked or {}).pop(context.idempotency_key, (None, None))
        if outcome is None or hooked_with != arguments:
            outcome = await self.hooks.before(arguments, context)
        was_asked = await self._check(outcome.arguments)
        token = permits.set(self._filter(was_asked)) if self.judge else None
        try:
            result = await self.tool.handler(outcome.arguments, context)
        finally:
            if token is not None:
                permits.reset(token)
        result = await self.hooks.after(outcome, context, result)
        return _with_notes(result, outcome.notes)

    async def _check(self, arguments: dict[str, Any]) -> bool:
        """Say whether the rules ask for a person, or raise `ToolError` if they deny the call."""
        if self.judge is None:
            return False
        verdict = await in_thread(partial(self.judge().call, arguments))
        if verdict.effect == "deny":
            raise ToolError(f"Not permitted: {verdict.reason}.")
        return verdict.effect == "ask"

    def _filter(self, was_asked: bool) -> Callable[[Path | str], bool]:
        assert self.judge is not None
        judge, outer = self.judge(), permits.get()
        if not isinstance(self.tool, ScopedTool):  # It may start a run, whose rules are its own.
            return outer
        enough = ("allow", "ask") if was_asked else ("allow",)
        return lambda subject: outer(subject) and judge.subject(subject).effect in enough


def _why_it_cannot_run(hook: Hook) -> str | None:
    if hook.command is None:
        return f"its {hook.event} hook is not a bash command"
    return None if hook.trusted else f"its {hook.event} hook is in a folder that is not trusted"


def _is_inside(path: str | None, root: Path | None) -> bool:
    return bool(path and root and Path(path).resolve().is_relative_to(root))


def _with_notes(result: Any, notes: Sequence[str]) -> Any:
    if not notes:
        return result
    if isinstance(result, str):
        text = well_formed("\n".join((result, *notes)))
        return ToolResult(text, result.attachments) if isinstance(result, ToolResult) else text
    return [*result, *notes] if isinstance(result, list) else [result, *notes]
