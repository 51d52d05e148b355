"""These executors carry out a conversation's directives, but for those in `model_calls`.

What concerns the actor or the run's phase is done here. The functions in `tool_calls` get only a
directive and the conversation's fixed context, and return a fact.
"""

from functools import partial

from greenroom.directives.router import Router
from greenroom.llm.conversation import (
    Abort,
    AdmitTool,
    CallTool,
    Park,
    Record,
)
from greenroom.llm.delegation import built_in_tool
from greenroom.llm.facts import ConversationFact, ToolFinished
from greenroom.llm.tool_calls import admit_tool, call_tool, check_and_admit_tool, has_checks
from greenroom.llm.tree import CANCELLED, ConversationServer
from greenroom.registry.tool_names import TASK
from greenroom.tools.tool import Tool


def add_conversation_executors(router: Router) -> None:
    router.add(AdmitTool, _admit_tool)
    router.add(CallTool, _call_tool)
    router.add(Record, lambda it, server: server.deliver(it, it.fact))
    router.add(Abort, _abort)
    router.add(Park, lambda _, server: server.report_rest())


def _admit_tool(admit: AdmitTool, server: ConversationServer) -> None:
    if server.tree.phase == "draining":
        return
    tool = _tool(server, admit.call.name)
    if tool is not None and has_checks(admit, tool, server.context):
        server.carry_out(admit, partial(_check_tool, admit, tool, server))
    else:
        server.deliver(admit, admit_tool(admit, tool, server.context))


async def _check_tool(admit: AdmitTool, tool: Tool, server: ConversationServer) -> ConversationFact:
    await server.until_saved()
    fact = await check_and_admit_tool(admit, tool, server.context)
    if server.tree.phase == "draining":
        await server.halt()
    return fact


async def _call_tool(directive: CallTool, server: ConversationServer) -> ConversationFact:
    call, context, tree = directive.call, server.context, server.tree
    await server.until_saved()
    fact = await call_tool(directive, _tool(server, call.name), context)
    if tree.phase == "draining" and context.toolset.may_repeat(call.name):
        await server.halt()  # The shutdown may have made it fail, so the next owner repeats it.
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
