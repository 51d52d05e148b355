"""Tools from Model Context Protocol servers. Connecting needs the `mcp` extra."""

from greenroom.tools.mcp.config import read_mcp_json
from greenroom.tools.mcp.server import McpServer, McpUnavailable

__all__ = ["McpServer", "McpUnavailable", "read_mcp_json"]
