"""This module reads uploaded files, and serves artifacts as downloads."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request, Response
from fastapi.responses import FileResponse
from starlette.datastructures import UploadFile

from greenroom import InvalidInput
from greenroom.teams.bi import Artifact

MAX_FILES = 20

_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"files": {"type": "array", "items": _BINARY}}}

# Described by hand, because FastAPI would read a declared form before it knew the caller.
TAKES_FILES: dict[str, Any] = {
    "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}
}
GIVES_A_FILE: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"*/*": {"schema": _BINARY}}}},
}


@asynccontextmanager
async def uploaded(request: Request) -> AsyncIterator[list[UploadFile]]:
    """The form's files, whatever their fields are called."""
    async with request.form(max_files=MAX_FILES, max_fields=MAX_FILES) as form:
        files = []
        for field, value in form.multi_items():
            if not isinstance(value, UploadFile):
                raise InvalidInput(f"{field!r:.60} is not a file; options go in the query string")
            files.append(value)
        if not files:
            raise InvalidInput("send files as multipart/form-data, as in curl -F files=@org.xlsx")
        yield files


def download(artifact: Artifact) -> Response:
    """Only a chart that we drew is shown in place. No file can run a script on this origin."""
    is_picture = artifact.kind == "chart" and artifact.media_type == "image/png"
    is_ours = artifact.kind != "attachment"
    return FileResponse(
        artifact.path,
        filename=artifact.name,
        media_type=artifact.media_type if is_ours else "application/octet-stream",
        content_disposition_type="inline" if is_picture else "attachment",
        headers={
            "Content-Security-Policy": "default-src 'none'; sandbox",
            "Cross-Origin-Resource-Policy": "same-origin",
        },
    )
