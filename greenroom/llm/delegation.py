"""The `task` tool, by which one agent hands work to another."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from greenroom.base.limiter import OverBudget
from greenroom.models.messages import Message
from greenroom.registry.definition import Definition
from greenroom.registry.lookup import describe, unknown_agent
from greenroom.registry.tool_names import TASK
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import Tool, ToolError, ToolSpec

if TYPE_CHECKING:
    from greenroom.llm.node import Node


class ChildWaiting(BaseException):
    """The child waits for a person. It is no failure, so middleware must not catch it as one."""


def task_spec(delegates: Mapping[str, Definition]) -> ToolSpec:
    return ToolSpec(
        name=TASK,
        description=(
            "Hand a task to a sub-agent and get its answer. It sees only your prompt. "
            f"Sub-agents:\n{describe(delegates)}"
        ),
        parameters={
            "type": "object",
            "properties": {
                "subagent_type": {"type": "string", "enum": list(delegates)},
                "prompt": {"type": "string", "description": "The task, with all that it needs"},
                "description": {"type": "string", "description": "The task in a few words"},
            },
            "required": ["subagent_type", "prompt"],
        },
    )


def task_tool(parent: "Node") -> Tool:
    # Calling it again finds the same child, and the budgets bound its time.
    handler = partial(_delegate, parent)
    return Tool(
        name=TASK, description="", parameters={}, handler=handler, timeout=None, idempotent=True
    )


async def _delegate(parent: "Node", arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
    child = parent.children.get(context.call_id) or await _begin(parent, arguments, context.call_id)
    finished = await child.converse()
    if finished is None:
        raise ChildWaiting
    if (error := finished.error) is not None:
        raise ToolError(f"{child.definition.name} gave no answer ({error.kind}): {error.message}")
    return finished.output


async def _begin(parent: "Node", arguments: dict[str, Any], call_id: str) -> "Node":
    name, prompt = _text(arguments, "subagent_type"), _text(arguments, "prompt")
    delegates = parent.outfit.delegates
    if name not in delegates:
        raise ToolError(str(unknown_agent(name, delegates)))
    description = str(arguments.get("description") or "")
    try:
        return await parent.tree.begin(
            delegates[name], Message.user(prompt), parent, call_id, description
        )
    except OverBudget as error:
        raise ToolError(f"{name} was not started: {error}") from None


def _text(arguments: dict[str, Any], name: str) -> str:
    value = arguments.get(name)
    if not isinstance(value, str) or not value.strip():
        raise ToolError(f"Invalid arguments: {name} must be text that is not empty")
    return value
