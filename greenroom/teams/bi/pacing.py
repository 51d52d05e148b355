"""This module keeps one reply from starting hundreds of queries at once."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from greenroom import Tool, ToolContext


def paced(tools: Iterable[Tool], at_once: int) -> list[Tool]:
    """The same tools, sharing `at_once` places for each tenant, so that none holds up another."""
    places: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def pace(tool: Tool) -> Tool:
        async def handler(arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
            async with places.setdefault(context.tenant, asyncio.Semaphore(at_once)):
                return await tool.handler(arguments, context)

        return replace(tool, handler=handler)

    return [pace(tool) for tool in tools]
