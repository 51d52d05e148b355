"""Asks for a reply that fits a JSON schema, and leaves that JSON as the reply's text."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json, to_json

from greenroom.tools.tool import ToolSpec

_NAME = "final_result"
_DESCRIPTION = "Give your final answer. Call it alone, and last."
_WRAPPER = "value"


class Output:
    def __init__(
        self, schema: Mapping[str, Any], tools: tuple[ToolSpec, ...], *, by_tool: bool
    ) -> None:
        # Providers take only an object at the root, so a list or a number travels inside one.
        self._wrapped = schema.get("type") != "object"
        self._schema = _wrap(schema) if self._wrapped else schema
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

    def unwrap(self, text: str) -> str:
        """What does not fit is left as it is, for the conversation to have repaired."""
        if not self._wrapped:
            return text
        try:
            found = from_json(text)
        except ValueError:
            return text
        if isinstance(found, dict) and found.keys() == {_WRAPPER}:
            return to_json(found[_WRAPPER]).decode()
        return text


def _wrap(schema: Mapping[str, Any]) -> dict[str, Any]:
    inner = dict(schema)
    definitions = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
    return {"type": "object", "properties": {_WRAPPER: inner}, "required": [_WRAPPER]} | definitions
