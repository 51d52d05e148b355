"""This module offers a server's resources to a model, as two more of the server's tools."""

from typing import Any

import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import MCPError

from greenroom.tools.tool import ToolError


class ResourceTool(types.Tool):
    """A ResourceTool is listed with a server's tools, and is answered from its resources."""


_READ_ONLY = types.ToolAnnotations(read_only_hint=True)
LIST = ResourceTool(
    name="list_resources",
    description="List this server's resources, and the URI templates that lead to more.",
    input_schema={"properties": {"cursor": {"type": "string", "description": "For the next page"}}},
    annotations=_READ_ONLY,
)
READ = ResourceTool(
    name="read_resource",
    description="Read one of this server's resources.",
    input_schema={"properties": {"uri": {"type": "string"}}, "required": ["uri"]},
    annotations=_READ_ONLY,
)


async def call(client: Client, tool: ResourceTool, given: dict[str, Any]) -> types.CallToolResult:
    """Answer in the form of a tool's result, so that both are shown to the model in one way."""
    uri, cursor = given.get("uri"), given.get("cursor") or None
    if not isinstance(cursor, str | None) or (tool is READ and not isinstance(uri, str)):
        raise ToolError(f"Invalid arguments: {'uri' if tool is READ else 'cursor'} must be text")
    if tool is LIST:
        text = "\n".join(await listing(client, cursor)) or "[No resources.]"
        return types.CallToolResult(content=[types.TextContent(text=text)])
    contents = (await client.read_resource(str(uri))).contents
    return types.CallToolResult(content=[types.EmbeddedResource(resource=c) for c in contents])


async def listing(client: Client, cursor: str | None = None) -> list[str]:
    """Return a line for each resource on one page. The first page has the templates too."""
    page = await client.list_resources(cursor=cursor)
    lines = [_line(each.uri, each) for each in page.resources]
    if cursor is None:
        try:
            templates = (await client.list_resource_templates()).resource_templates
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND:
                raise
        else:
            lines += (_line(each.uri_template, each) for each in templates)
    if page.next_cursor:
        lines.append(f"[There is more: continue with cursor={page.next_cursor!r}.]")
    return lines


def _line(uri: str, entry: types.Resource | types.ResourceTemplate) -> str:
    return " - ".join(filter(None, (uri, entry.title or entry.name, entry.description)))
