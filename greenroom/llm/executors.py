"""Connects the conversation's directives to the code that carries them out."""

from greenroom.actors.effects import Result
from greenroom.directives.directive import Directive
from greenroom.directives.router import Router
from greenroom.llm.asking import ask_model, conclude
from greenroom.llm.calling import admit_tool, call_tool
from greenroom.llm.conversation import AdmitTool, AskModel, CallTool, Conclude, Record
from greenroom.llm.facts import ConversationFact
from greenroom.llm.node import ConversationServer


def add_conversation_executors(router: Router) -> None:
    router.add(AskModel, _ask_model)
    router.add(CallTool, _call_tool)
    router.add(AdmitTool, lambda admit, s: _deliver(s, admit, admit_tool(admit, s.node)))
    router.add(Conclude, lambda directive, s: _deliver(s, directive, conclude(s.node)))
    router.add(Record, lambda record, s: _deliver(s, record, record.fact))


async def _ask_model(_: AskModel, server: ConversationServer) -> ConversationFact:
    return await ask_model(server.node)


async def _call_tool(call: CallTool, server: ConversationServer) -> ConversationFact:
    return await call_tool(call, server.node)


def _deliver(server: ConversationServer, directive: Directive, fact: ConversationFact) -> None:
    server.effects.deliver(Result(server.effects.reserve(directive), fact))
