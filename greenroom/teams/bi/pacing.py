"""This module keeps one reply from starting hundreds of queries at once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from greenroom import Tool, ToolContext
from greenroom.base.fairness import TenantSlots


def paced(tools: Iterable[Tool], at_once: int) -> list[Tool]:
    """Return the same tools, sharing `at_once` slots for each tenant."""
    slots = TenantSlots(at_once)

    def pace(tool: Tool) -> Tool:
        async def handler(arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
            async with slots.of(context.tenant):
                return await tool.handler(arguments, context)

        return replace(tool, handler=handler)

    return [pace(tool) for tool in tools]
