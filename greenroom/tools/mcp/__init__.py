"""This package offers the tools of Model Context Protocol servers. It needs the `mcp` extra."""

from greenroom.tools.mcp.config import read_mcp_json
from greenroom.tools.mcp.server import McpServer, McpUnavailable

__all__ = ["McpServer", "McpUnavailable", "read_mcp_json"]
