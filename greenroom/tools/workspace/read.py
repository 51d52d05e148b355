"""This module has the Read tool."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

from greenroom.base.attachments import File
from greenroom.tools.context import ToolContext
from greenroom.tools.results import MAX_ATTACHED
from greenroom.tools.tool import ToolError, tool
from greenroom.tools.workspace.text import lines_of, open_regular, open_text, page, shorten
from greenroom.tools.workspace.view import WorkspaceView

_SIGNATURES = (
    (rb"\x89PNG\r\n\x1a\n", "image/png"),
    (rb"\xff\xd8\xff", "image/jpeg"),
    (rb"GIF8[79]a", "image/gif"),
    (rb"(?s)RIFF.{4}WEBP", "image/webp"),
    (rb"%PDF-\d", "application/pdf"),
)


@tool(name="Read", idempotent=True)
def read(
    call: ToolContext[WorkspaceView],
    file_path: str,
    offset: Annotated[int, Field(ge=0, description="The number of the first line.")] = 1,
    limit: Annotated[int, Field(ge=1, description="How many lines.")] = 2000,
) -> str | File:
    """Read a text file, image or PDF in the workspace. Lines come after their number and a tab."""
    first, path = max(offset, 1), call.deps.locate(file_path)
    if (viewable := _as_attachment(path)) is not None:
        return viewable
    with open_text(path) as file:
        numbered = (
            f"{number:6}\t{shorten(line)}"
            for number, line in enumerate(lines_of(file, call.cancelled), 1)
            if number >= first
        )
        text = page(numbered, limit, first)
    return text or ("[The file is empty.]" if first == 1 else f"[There is no line {first}.]")


def _as_attachment(path: Path) -> File | None:
    """The first bytes decide, since a provider refuses an image whose declared type is wrong."""
    with open_regular(path) as file:
        start = file.peek()
        for signature, media_type in _SIGNATURES:
            if re.match(signature, start):
                if len(data := file.read(MAX_ATTACHED + 1)) > MAX_ATTACHED:
                    raise ToolError(f"{path.name} is over the limit of {MAX_ATTACHED:,} bytes.")
                return File.from_bytes(data, media_type, path.name)
    return None
