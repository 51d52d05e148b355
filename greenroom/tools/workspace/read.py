"""This module has the Read tool."""

from typing import Annotated

from pydantic import Field

from greenroom.tools.context import ToolContext
from greenroom.tools.tool import tool
from greenroom.tools.workspace.text import lines_of, open_text, page, shorten
from greenroom.tools.workspace.view import WorkspaceView


@tool(name="Read", idempotent=True)
def read(
    call: ToolContext[WorkspaceView],
    file_path: str,
    offset: Annotated[int, Field(ge=0, description="The number of the first line.")] = 1,
    limit: Annotated[int, Field(ge=1, description="How many lines.")] = 2000,
) -> str:
    """Read a text file in the workspace. Each line comes after its number and a tab."""
    first = max(offset, 1)
    with open_text(call.deps.locate(file_path)) as file:
        numbered = (
            f"{number:6}\t{shorten(line)}"
            for number, line in enumerate(lines_of(file, call.cancelled), 1)
            if number >= first
        )
        text = page(numbered, limit, first)
    return text or ("[The file is empty.]" if first == 1 else f"[There is no line {first}.]")
