"""These executors admit and run tool calls. Each ends in a fact, whatever the tool does."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_core import from_json

from greenroom.base.frozen import freeze
from greenroom.base.ids import new_id
from greenroom.base.log import log_error
from greenroom.base.results import Pause, RunError
from greenroom.base.scope import Scope
from greenroom.base.text import cut, well_formed
from greenroom.llm import facts
from greenroom.llm.answers import ASK_USER
from greenroom.llm.conversation import AdmitTool, CallTool
from greenroom.llm.guardrails import overriding
from greenroom.llm.middleware import Middleware, ToolRequest, wrap
from greenroom.llm.services import ConversationContext
from greenroom.models.messages import ToolCall
from greenroom.tools.context import ToolContext
from greenroom.tools.results import ToolResult, with_attachments_of
from greenroom.tools.tool import Tool, ToolError, takes_context

calling_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("greenroom_calling", default=())
"""The runs whose tools the current code is inside, and which it therefore must not wait for."""
_NO_DEADLINE = nullcontext()


class ChildWaiting(BaseException):
    """A sub-agent waits for a person. That is no failure, so middleware must not catch it."""


class ToolOverBudget(ToolError):
    """A budget kept a sub-agent from its task, which the run's caller must hear of too."""


def has_checks(admit: AdmitTool, tool: Tool, context: ConversationContext) -> bool:
    """Whether the host's code has a say in a call. Most calls are admitted without waiting."""
    is_open = admit.answer is None or admit.answer.decision == "approved"
    if not is_open or admit.call.problem is not None:
        return False
    return callable(tool.approval) or bool(overriding(context.services.middleware, "check_tool"))


async def check_and_admit_tool(
    admit: AdmitTool, tool: Tool, context: ConversationContext
) -> facts.ConversationFact:
    """Policy has its say before a person is asked, and again on what the person approved."""
    call, answer, services = admit.call, admit.answer, context.services
    policies = overriding(services.middleware, "check_tool")
    deadline = services.supervisor.system.clock.timeout(tool.timeout)
    try:
        arguments = tool.parse(call.arguments)
    except Exception as error:
        return _failure(call, error, context)
    try:
        async with deadline:
            # Making a tool's dependencies may be costly, so only for code that can see them.
            needs_deps = policies or (callable(tool.approval) and takes_context(tool.approval))
            own = await _tool_context(call, context, with_deps=bool(needs_deps))
            for policy in policies:
                await policy.check_tool(
                    ToolRequest(tool=tool.name, arguments=arguments, context=own)
                )
            is_new = answer is None or answer.arguments is not None
            needs_approval = is_new and await tool.check_approval(arguments, own)
    except ToolError as refusal:
        return replace(_failure(call, refusal, context), outcome="denied")
    except (Exception, SystemExit) as error:
        if deadline.expired:
            why = f"{call.name} could not be checked within {tool.timeout:g} s, and did not run."
            return facts.failed_call(call.id, call.name, why, "timed_out")
        return _failure(call, error, context)
    return admit_tool(admit, tool, context, needs_approval)


def admit_tool(
    admit: AdmitTool,
    tool: Tool | None,
    context: ConversationContext,
    needs_approval: bool | None = None,
) -> facts.ConversationFact:
    call, answer = admit.call, admit.answer
    if answer is not None and answer.decision != "approved":
        return _decided(call, answer)
    try:
        if tool is None:
            names = ", ".join(context.toolset.names) or "none"
            raise ToolError(f"there is no tool named {call.name!r:.80}. Your tools: {names}")
        if call.problem is not None:
            raise ToolError(f"Invalid arguments: {call.problem}")
        if needs_approval is None:
            tool.parse(call.arguments)
            needs_approval = bool(tool.approval)
        must_wait = answer is None and (tool.name == ASK_USER or needs_approval)
        arguments = freeze(from_json(call.arguments))
    except Exception as error:
        return _failure(call, error, context)
    if not must_wait:
        return facts.ToolStarted(call.id, tool.name, arguments)
    now, run_id = context.services.supervisor.system.clock.now(), str(context.scope.run_id)
    expires_at = None if tool.expires_after is None else now + tool.expires_after
    kind: Any = "question" if tool.name == ASK_USER else "approval"
    pause = Pause(new_id("pause"), kind, tool.name, arguments, context.path, run_id, expires_at)
    return facts.PauseOpened(call.id, pause)


async def call_tool(
    directive: CallTool, tool: Tool | None, context: ConversationContext
) -> facts.ConversationFact:
    call, services = directive.call, context.services
    if tool is None or (directive.again and not tool.idempotent):
        return facts.unknown_call(call.id, call.name)
    clock = services.supervisor.system.clock
    deadline = None if tool.timeout is None else clock.timeout(tool.timeout)
    try:
        async with deadline or _NO_DEADLINE:
            result = await _invoke(tool, call, context)
    except ChildWaiting:
        return facts.ToolWaiting(call.id, call.name)
    except (asyncio.CancelledError, KeyboardInterrupt):
        raise
    except BaseException as error:  # Such as argparse's SystemExit, which would end the whole loop.
        if deadline and deadline.expired:
            why = f"{call.name} did not finish within {tool.timeout:g} s."
            return facts.failed_call(call.id, call.name, why, "timed_out")
        return _failure(call, error, context)
    text = cut(well_formed(result[:]), services.max_result_length)
    attachments = result.attachments if isinstance(result, ToolResult) else ()
    if directive.is_edited:
        text = f"[A person changed the arguments to {call.arguments}]\n{text}"
    return facts.ToolFinished(call.id, call.name, "ok", text, attachments=attachments)


async def _invoke(tool: Tool, call: ToolCall, context: ConversationContext) -> str:
    own = await _tool_context(call, context)
    request = ToolRequest(tool=tool.name, arguments=tool.parse(call.arguments), context=own)
    try:
        if not (middleware := context.services.middleware):
            return await _run(tool, call, context, request)
        return await _run_inside(middleware, partial(_run, tool, call, context), request)
    except BaseException:
        own.cancelled.set()
        raise


async def _run(
    tool: Tool, call: ToolCall, context: ConversationContext, request: ToolRequest
) -> str:
    await context.recorder.confirm()  # As late as can be, since middleware may have waited.
    if call.name in context.toolset.tools:  # A built-in's result needs its other facts.
        context.recorder.keep_result(context.path, call.id)
    return await tool.call(dict(request.arguments), request.context)


async def _run_inside(
    middleware: Sequence[Middleware],
    run: Callable[[ToolRequest], Awaitable[str]],
    request: ToolRequest,
) -> str:
    """Middleware may edit a result as text, and its attachments stay."""
    made = ""

    async def proceed(final: ToolRequest) -> str:
        nonlocal made
        return (made := await run(final))

    edited = await wrap(proceed, [each.around_tool for each in middleware])(request)
    return with_attachments_of(made, edited)


async def _tool_context(
    call: ToolCall, context: ConversationContext, *, with_deps: bool = True
) -> ToolContext[Any]:
    scope = context.scope
    calling_scopes.set((*calling_scopes.get(), scope))
    deps = await context.services.deps(scope) if with_deps else None
    return ToolContext(deps=deps, scope=scope, agent_path=context.path, call_id=call.id)


def _decided(call: ToolCall, answer: facts.PauseAnswered) -> facts.ToolFinished:
    if answer.decision == "answered":
        return facts.ToolFinished(call.id, call.name, "ok", answer.text)
    why = "nobody answered in time." if answer.decision == "expired" else "a person declined."
    return facts.failed_call(call.id, call.name, f"{why} {answer.text}".strip(), "denied")


def _failure(
    call: ToolCall, error: BaseException, context: ConversationContext
) -> facts.ToolFinished:
    if isinstance(error, ToolError):
        why = cut(well_formed(str(error)), context.services.max_result_length)
    else:
        scope = context.scope
        labels = {"tenant": scope.tenant, "run": scope.run_id, "agent": context.path}
        log_error("tool failed", error, tool=call.name, **labels)
        why = f"{call.name} raised {type(error).__name__}."
    failed = facts.failed_call(call.id, call.name, why)
    is_over_budget = isinstance(error, ToolOverBudget)
    return replace(failed, warning=RunError("budget", why)) if is_over_budget else failed
