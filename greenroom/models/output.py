"""Asks for a reply that fits a JSON schema, and leaves that JSON as the reply's text."""

from collections.abc import Mapping
from typing import Any

from greenroom.tools.tool import ToolSpec

_NAME = "final_result"
_DESCRIPTION = "Give your final answer. Call it alone, and last."


class Output:
    def __init__(
        self, schema: Mapping[str, Any], tools: tuple[ToolSpec, ...], *, by_tool: bool
    ) -> None:
        self._schema = schema
        self.tool: ToolSpec | None = None
        if by_tool:
            name = _NAME
            while any(tool.name == name for tool in tools):
                name += "_"
            self.tool = ToolSpec(name=name, description=_DESCRIPTION, parameters=self._schema)

    @property
    def fields(self) -> dict[str, Any]:
        if self.tool is not None:
            return {"tool_choice": "required"}
        schema = {"name": _NAME, "schema": self._schema}
        return {"response_format": {"type": "json_schema", "json_schema": schema}}
