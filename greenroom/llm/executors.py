"""Connects the conversation's directives to the code that carries them out."""

import asyncio

from greenroom.actors.effects import Result
from greenroom.directives.directive import Directive
from greenroom.directives.router import Router
from greenroom.llm.conversation import AdmitTool, AskModel, CallTool, Conclude, Record
from greenroom.llm.facts import ConversationFact, ToolFinished
from greenroom.llm.model_calls import ask_model, conclude
from greenroom.llm.node import CANCELLED, ConversationServer
from greenroom.llm.tool_calls import admit_tool, call_tool


def add_conversation_executors(router: Router) -> None:
    router.add(AskModel, _ask_model)
    router.add(CallTool, _call_tool)
    router.add(AdmitTool, _admit_tool)
    router.add(Conclude, lambda directive, s: _deliver(s, directive, conclude(s.node)))
    router.add(Record, lambda record, s: _deliver(s, record, record.fact))


async def _ask_model(_: AskModel, server: ConversationServer) -> ConversationFact:
    if server.node.tree.on_winding_down is not None:
        await _until_stopped()
    return await ask_model(server.node)


def _admit_tool(admit: AdmitTool, server: ConversationServer) -> None:
    if server.node.tree.on_winding_down is None:
        _deliver(server, admit, admit_tool(admit, server.node))


async def _call_tool(call: CallTool, server: ConversationServer) -> ConversationFact:
    node = server.node
    fact = await call_tool(call, node)
    if node.tree.on_winding_down is not None and node.may_repeat(call.call.name):
        await _until_stopped()  # The shutdown may have made it fail, so the next owner repeats it.
    if isinstance(fact, ToolFinished) and (child := node.children.get(fact.call_id)):
        child.close(CANCELLED)  # Middleware may end a `task` call without reaching its child.
    return fact


async def _until_stopped() -> None:
    await asyncio.Event().wait()


def _deliver(server: ConversationServer, directive: Directive, fact: ConversationFact) -> None:
    server.effects.deliver(Result(server.effects.reserve(directive), fact))
