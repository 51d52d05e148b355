"""An output form is one way of asking a model for a reply that fits a JSON schema."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from greenroom.models.refusals import Feature
from greenroom.tools.tool import ToolSpec

NAME = "final_result"

_DESCRIPTION = "Give your final answer. Call it alone, and last."


@dataclass(frozen=True, slots=True)
class OutputForm:
    """An output form is a schema for the provider to enforce, a tool, or a line in the prompt."""

    schema: Mapping[str, Any] | None = None
    tool: ToolSpec | None = None
    """A call to it becomes the reply's text."""
    is_forced: bool = False
    instruction: str = ""


UNTYPED = OutputForm()


def choose_form(
    schema: Mapping[str, Any], tools: tuple[ToolSpec, ...], mode: str, refused: frozenset[Feature]
) -> OutputForm:
    """Return the strictest form that `mode` allows and the provider has not refused."""
    if mode == "json_schema" or (mode == "auto" and "json_schema" not in refused):
        return OutputForm(schema)
    if "output_tool" in refused and not tools:
        shown = to_json(schema).decode()
        return OutputForm(instruction=f"Answer with only JSON that fits this schema:\n{shown}")
    name = NAME
    while any(tool.name == name for tool in tools):
        name += "_"
    tool = ToolSpec(name=name, description=_DESCRIPTION, parameters=schema)
    if "forced_tool" in refused:
        return OutputForm(tool=tool, instruction=f"Give your final answer by calling {name}.")
    return OutputForm(tool=tool, is_forced=True)
