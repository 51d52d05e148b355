"""This is the table from a conversation's directives to the functions that carry them out.

Those functions get a directive and the conversation's fixed context, and return a fact. What
concerns the actor or the run's phase is done here.
"""

import asyncio
from functools import partial

from greenroom.actors.effects import Result
from greenroom.directives.directive import Directive
from greenroom.directives.router import Router
from greenroom.llm.conversation import (
    Abort,
    AdmitTool,
    AskModel,
    CallTool,
    Conclude,
    Park,
    Record,
    read_inbox,
)
from greenroom.llm.delegation import built_in_tool
from greenroom.llm.facts import ConversationFact, ToolFinished
from greenroom.llm.model_calls import ask_model, conclude
from greenroom.llm.tool_calls import admit_tool, call_tool, check_and_admit_tool, has_checks
from greenroom.llm.tree import CANCELLED, ConversationServer
from greenroom.registry.tool_names import TASK
from greenroom.tools.tool import Tool


def add_conversation_executors(router: Router) -> None:
    router.add(AskModel, _ask_model)
    router.add(AdmitTool, _admit_tool)
    router.add(CallTool, _call_tool)
    router.add(Conclude, lambda it, server: _deliver(server, it, conclude(it, server.context)))
    router.add(Record, lambda it, server: _deliver(server, it, it.fact))
    router.add(Abort, _abort)
    router.add(Park, lambda _, server: server.report_rest())


async def _ask_model(ask: AskModel, server: ConversationServer) -> ConversationFact:
    await _until_saved(server)
    if server.tree.phase == "draining":
        await _until_stopped()
    if (collecting := server.tree.collect_input()) is not None:
        await asyncio.shield(collecting)
    if server.state.inbox:  # A message that was sent before the request starts is part of it.
        return read_inbox(server.state)
    return await ask_model(ask, server.context)


def _admit_tool(admit: AdmitTool, server: ConversationServer) -> None:
    if server.tree.phase == "draining":
        return
    tool = _tool(server, admit.call.name)
    if tool is not None and has_checks(admit, tool, server.context):
        server.carry_out(admit, partial(_check_tool, admit, tool, server))
    else:
        _deliver(server, admit, admit_tool(admit, tool, server.context))


async def _check_tool(admit: AdmitTool, tool: Tool, server: ConversationServer) -> ConversationFact:
    await _until_saved(server)
    fact = await check_and_admit_tool(admit, tool, server.context)
    if server.tree.phase == "draining":
        await _until_stopped()
    return fact


async def _call_tool(directive: CallTool, server: ConversationServer) -> ConversationFact:
    call, context, tree = directive.call, server.context, server.tree
    await _until_saved(server)
    fact = await call_tool(directive, _tool(server, call.name), context)
    if tree.phase == "draining" and context.toolset.may_repeat(call.name):
        await _until_stopped()  # The shutdown may have made it fail, so the next owner repeats it.
    child = server.sub_agents.get(call.id)
    if isinstance(fact, ToolFinished) and child is not None and child.state.finished is None:
        child.abort(CANCELLED)  # Middleware may end a `task` call without reaching its child.
        await child.ended
    return fact


def _abort(abort: Abort, server: ConversationServer) -> None:
    if server.tree.phase != "draining":  # Its tools have their grace, and the next owner goes on.
        server.abort(abort.reason)


def _tool(server: ConversationServer, name: str) -> Tool | None:
    toolset = server.context.toolset
    if (tool := toolset.tools.get(name)) is not None:
        return tool
    built_in = built_in_tool(server, name)
    return built_in and toolset.policy.guard(built_in, is_implied=name != TASK)


async def _until_saved(server: ConversationServer) -> None:
    """No side effect starts before its cause is recorded."""
    if (saving := server.tree.recorder.saved()) is not None:
        await asyncio.shield(saving)  # Other runs may wait for the same commit.
    await server.tree.recorder.confirm()  # The process may have been paused since.


async def _until_stopped() -> None:
    await asyncio.Event().wait()


def _deliver(server: ConversationServer, directive: Directive, fact: ConversationFact) -> None:
    server.effects.deliver(Result(server.effects.reserve(directive), fact))
