"""Carries out the directives about tool calls. Each ends in a fact, whatever the tool does."""

from collections.abc import Awaitable
from contextvars import ContextVar
from typing import Any

from pydantic_core import from_json

from greenroom.base.frozen import freeze
from greenroom.base.ids import new_id
from greenroom.base.log import log_error
from greenroom.base.results import Pause
from greenroom.base.scope import Scope
from greenroom.base.text import cut, well_formed
from greenroom.llm import facts
from greenroom.llm.answers import ASK_USER
from greenroom.llm.conversation import AdmitTool, CallTool
from greenroom.llm.delegation import ChildWaiting, task_tool
from greenroom.llm.middleware import ToolRequest, wrap
from greenroom.llm.node import Node
from greenroom.models.messages import ToolCall
from greenroom.registry.tool_names import TASK
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import Tool, ToolError

calling_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("greenroom_calling", default=())
"""The runs whose tools the current code is inside, and which it therefore must not wait for."""

_UNKNOWN = (
    "its outcome is unknown. It was interrupted after it started, and may have taken effect. "
    "Check before you repeat it."
)


def admit_tool(admit: AdmitTool, node: Node) -> facts.ConversationFact:
    call, answer = admit.call, admit.answer
    if answer is not None and answer.decision != "approved":
        return _decided(call, answer)
    try:
        tool = _find(node, call.name)
        if call.problem is not None:
            raise ToolError(f"Invalid arguments: {call.problem}")
        parsed = tool.parse(call.arguments)
        must_wait = answer is None and (tool.name == ASK_USER or tool.needs_approval(parsed))
        arguments = freeze(from_json(call.arguments))
    except Exception as error:
        return _failure(call, error, node)
    if not must_wait:
        return facts.ToolStarted(call.id, tool.name, arguments)
    now, run_id = node.tree.services.supervisor.system.clock.now(), str(node.tree.scope.run_id)
    expires_at = None if tool.expires_after is None else now + tool.expires_after
    kind: Any = "question" if tool.name == ASK_USER else "approval"
    pause = Pause(new_id("pause"), kind, tool.name, arguments, node.path, run_id, expires_at)
    return facts.PauseOpened(call.id, pause)


async def call_tool(directive: CallTool, node: Node) -> facts.ConversationFact:
    call, services = directive.call, node.tree.services
    try:
        tool = _find(node, call.name)
    except ToolError:
        return facts.failed_call(call.id, call.name, _UNKNOWN, "unknown")
    if directive.again and not tool.idempotent:
        return facts.failed_call(call.id, call.name, _UNKNOWN, "unknown")
    deadline = services.supervisor.system.clock.timeout(tool.timeout)
    try:
        async with deadline:
            text = await _invoke(tool, call, node)
    except ChildWaiting:
        return facts.ToolWaiting(call.id, call.name)
    except (Exception, SystemExit) as error:  # As from argparse, which would end the whole loop.
        if deadline.expired:
            why = f"{call.name} did not finish within {tool.timeout:g} s."
            return facts.failed_call(call.id, call.name, why, "timed_out")
        return _failure(call, error, node)
    text = cut(well_formed(text), services.max_result_length)
    answer = node.state.call(call.id).answer
    if answer is not None and answer.arguments is not None:
        text = f"[A person changed the arguments to {call.arguments}]\n{text}"
    return facts.ToolFinished(call.id, call.name, "ok", text)


async def _invoke(tool: Tool, call: ToolCall, node: Node) -> str:
    scope, services = node.tree.scope, node.tree.services
    calling_scopes.set((*calling_scopes.get(), scope))
    deps = await services.deps(scope)
    context = ToolContext(deps=deps, scope=scope, agent_path=node.path, call_id=call.id)
    request = ToolRequest(tool=tool.name, arguments=tool.parse(call.arguments), context=context)
    layers = [middleware.around_tool for middleware in services.middleware]

    def call_it(final: ToolRequest) -> Awaitable[str]:
        return tool.call(dict(final.arguments), final.context)

    try:
        return await wrap(call_it, layers)(request)
    except BaseException:
        context.cancelled.set()
        raise


def _find(node: Node, name: str) -> Tool:
    outfit = node.outfit
    if name == TASK and (outfit.delegates or node.children):
        return task_tool(node)
    if name not in outfit.tools:
        names = ", ".join(spec.name for spec in outfit.specs) or "none"
        raise ToolError(f"there is no tool named {name!r:.80}. Your tools: {names}")
    return outfit.tools[name]


def _decided(call: ToolCall, answer: facts.PauseAnswered) -> facts.ToolFinished:
    if answer.decision == "answered":
        return facts.ToolFinished(call.id, call.name, "ok", answer.text)
    why = "nobody answered in time." if answer.decision == "expired" else "a person declined."
    return facts.failed_call(call.id, call.name, f"{why} {answer.text}".strip(), "denied")


def _failure(call: ToolCall, error: BaseException, node: Node) -> facts.ToolFinished:
    if isinstance(error, ToolError):
        why = cut(well_formed(str(error)), node.tree.services.max_result_length)
    else:
        scope = node.tree.scope
        labels = {"tenant": scope.tenant, "run": scope.run_id, "agent": node.path}
        log_error("tool failed", error, tool=call.name, **labels)
        why = f"{call.name} raised {type(error).__name__}."
    return facts.failed_call(call.id, call.name, why)
