"""The `task` tool hands work to a sub-agent, and waits for its answer."""

from functools import partial
from typing import Any

from greenroom.base.limiter import OverBudget
from greenroom.llm.tool_calls import ChildWaiting
from greenroom.llm.tree import ConversationServer
from greenroom.models.messages import Message
from greenroom.registry.lookup import unknown_agent
from greenroom.registry.tool_names import TASK
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import Tool, ToolError


def task_tool(parent: ConversationServer) -> Tool:
    # Calling it again finds the same child, and the budgets bound its time.
    handler = partial(_delegate, parent)
    return Tool(
        name=TASK, description="", parameters={}, handler=handler, timeout=None, idempotent=True
    )


async def _delegate(
    parent: ConversationServer, arguments: dict[str, Any], context: ToolContext[Any]
) -> Any:
    child = parent.sub_agents.get(context.call_id) or await _begin(
        parent, arguments, context.call_id
    )
    finished = await child.work()
    if finished is None:
        raise ChildWaiting
    if (error := finished.error) is not None:
        raise ToolError(f"{child.name} gave no answer ({error.kind}): {error.message}")
    return finished.output


async def _begin(
    parent: ConversationServer, arguments: dict[str, Any], call_id: str
) -> ConversationServer:
    name, prompt = _text(arguments, "subagent_type"), _text(arguments, "prompt")
    delegates = parent.context.toolset.delegates
    if name not in delegates:
        raise ToolError(str(unknown_agent(name, delegates)))
    description = str(arguments.get("description") or "")
    try:
        return await parent.tree.add(
            delegates[name], Message.user(prompt), parent, call_id, description
        )
    except OverBudget as error:
        raise ToolError(f"{name} was not started: {error}") from None


def _text(arguments: dict[str, Any], name: str) -> str:
    value = arguments.get(name)
    if not isinstance(value, str) or not value.strip():
        raise ToolError(f"Invalid arguments: {name} must be text that is not empty")
    return value
