"""Calling a tool the way the runtime does."""

import json

from greenroom.tools.context import ToolContext


async def call(tool, arguments=None, /, *, context=None, **more):
    parsed = tool.parse(json.dumps({**(arguments or {}), **more}))
    return await tool.call(parsed, context or ToolContext(deps=None))
