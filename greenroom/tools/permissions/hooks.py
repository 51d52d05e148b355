"""This module runs hooks with Claude Code's input, and reads their exit codes and output."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from pydantic_core import from_json, to_jsonable_python

from greenroom.base.clock import Clock
from greenroom.base.log import logger
from greenroom.base.text import cut
from greenroom.base.threads import in_thread
from greenroom.registry.hooks import Hook
from greenroom.registry.rules import ToolRules
from greenroom.registry.tool_lists import permission
from greenroom.tools.context import ToolContext
from greenroom.tools.patterns import compile_pattern
from greenroom.tools.permissions.judge import Judge
from greenroom.tools.permissions.scoped import ScopedTool
from greenroom.tools.process import run_shell
from greenroom.tools.tool import Tool, ToolError

MAX_OUTPUT_BYTES = 10_000_000
MAX_FEEDBACK = 10_000

_BLOCKS = 2
_THEIR_NAMES = {"task": ("Agent", "Task"), "ask_user_question": ("AskUserQuestion",)}


@dataclass(slots=True)
class HookOutcome:
    """A HookOutcome is what the hooks before a call made of it, if none of them blocked it."""

    arguments: dict[str, Any]
    must_ask: bool = False
    notes: list[str] = field(default_factory=list)


def is_about(hook: Hook, tool: str) -> bool:
    """Say whether a hook may run for some call of a tool."""
    if hook.only_if and _condition(hook, tool).worst == "allow":
        return False
    names, matcher = (tool, *_THEIR_NAMES.get(tool, ())), hook.matcher.strip()
    if re.fullmatch(r"[\w|, -]+", matcher):
        return not set(names).isdisjoint(re.split(r"[|, ]+", matcher))
    try:
        return matcher in ("", "*") or any(map(compile_pattern(matcher), names))
    except ToolError:  # It may be valid in JavaScript, so it may be about any tool.
        return True


@dataclass(frozen=True, slots=True, eq=False)
class HookRunner:
    """A HookRunner runs the hooks that are about one agent's tool, in the order written."""

    tool: Tool
    hooks: Sequence[Hook]
    agent: str
    folder: Path
    clock: Clock

    async def before(self, arguments: dict[str, Any], context: ToolContext[Any]) -> HookOutcome:
        """Raise `ToolError` if a hook blocks the call. A hook's `allow` skips no approval."""
        outcome = HookOutcome(arguments)
        for hook in self.hooks:
            if hook.event == "PreToolUse" and await self._applies(hook, outcome.arguments):
                said = await self._run(hook, self._input(hook, outcome.arguments, context))
                if (reason := _objection(said)) is not None:
                    raise ToolError(f"A hook blocked this call: {reason}")
                outcome.must_ask |= said.get("permissionDecision") in ("ask", "defer")
                outcome.notes += _notes(said.get("additionalContext"))
                if isinstance(updated := said.get("updatedInput"), dict):
                    outcome.arguments = self.tool.parse(json.dumps(updated))
        if outcome.arguments != arguments:
            outcome.notes += _notes(f"the arguments were changed to {outcome.arguments}")
        return outcome

    async def after(self, outcome: HookOutcome, context: ToolContext[Any], result: Any) -> Any:
        """Return the result, or a hook's replacement. Feedback is added to the outcome's notes."""
        for hook in self.hooks:
            if hook.event == "PostToolUse" and await self._applies(hook, outcome.arguments):
                given = self._input(hook, outcome.arguments, context)
                given["tool_response"] = self._response(given["tool_input"], result)
                said = await self._run(hook, given)
                outcome.notes += _notes(_objection(said), said.get("additionalContext"))
                result = said.get("updatedToolOutput", said.get("updatedMCPToolOutput", result))
        return result

    async def _applies(self, hook: Hook, arguments: dict[str, Any]) -> bool:
        if not hook.only_if:
            return True
        judge = Judge(self.tool, [_condition(hook, self.tool.name)])
        return (await in_thread(lambda: judge.call(arguments))).effect != "allow"

    def _input(
        self, hook: Hook, arguments: Mapping[str, Any], context: ToolContext[Any]
    ) -> dict[str, Any]:
        tool, tool_input = self.tool, dict(arguments)
        if isinstance(tool, ScopedTool) and tool.root and "file_path" in tool_input:
            # Hooks expect an absolute path, and a link or `..` must not hide the file from them.
            tool_input["file_path"] = str((tool.root / tool_input["file_path"]).resolve())
        return {
            "session_id": context.session or context.run_id,
            "cwd": str(self.folder),
            "permission_mode": "default",
            "hook_event_name": hook.event,
            "agent_type": self.agent,
            "tool_name": _THEIR_NAMES.get(tool.name, (tool.name,))[0],
            "tool_input": tool_input,
            "tool_use_id": context.call_id,
        }

    def _response(self, tool_input: Mapping[str, Any], result: Any) -> Any:
        match self.tool.name if isinstance(self.tool, ScopedTool) else None:
            case "Bash":
                return {"stdout": result, "stderr": "", "interrupted": False}
            case "Write" | "Edit":
                return {"filePath": tool_input["file_path"], "success": True}
        return result

    async def _run(self, hook: Hook, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return what the hook said as JSON, with its `hookSpecificOutput` at the top."""
        assert hook.command is not None
        document = to_jsonable_python(given, bytes_mode="base64", fallback=str)
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
            stdin.seek(0)
            try:
                async with self.clock.timeout(hook.timeout):
                    status = await run_shell(
                        hook.command,
                        self.folder,
                        stdin=stdin.fileno(),
                        stdout=stdout.fileno(),
                        stderr=stderr.fileno(),
                        variables={"CLAUDE_PROJECT_DIR": str(self.folder)},
                    )
            except TimeoutError:  # It might have blocked the call, had it finished.
                return {"decision": "block", "reason": f"it took over {hook.timeout:g} s."}
            output = stderr if status else stdout
            output.seek(0)
            text = output.read(MAX_OUTPUT_BYTES).decode(errors="replace").strip()
        if status == _BLOCKS:
            return {"decision": "block", "reason": text}
        if status:
            logger(tool=self.tool.name).warning("a hook failed", hook=hook.event, status=status)
            return {}
        try:
            said = from_json(text)
            return {**said, **(said.get("hookSpecificOutput") or {})}
        except (ValueError, TypeError):  # Plain text is for the hook's author.
            return {}


def _condition(hook: Hook, tool: str) -> ToolRules:
    return ToolRules.of(tool, [permission(hook.only_if, "deny")], "if")


def _objection(said: Mapping[str, Any]) -> str | None:
    if said.get("permissionDecision") == "deny":
        reason = said.get("permissionDecisionReason")
    elif said.get("decision") == "block":
        reason = said.get("reason")
    elif said.get("continue") is False:
        reason = said.get("stopReason")
    else:
        return None
    return cut(str(reason or "it gave no reason."), MAX_FEEDBACK)


def _notes(*texts: object) -> list[str]:
    return [f"[A hook says: {cut(str(text), MAX_FEEDBACK)}]" for text in texts if text]
