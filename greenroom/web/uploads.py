"""This module reads uploaded files, and serves artifacts as downloads."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile

from greenroom import File, InvalidInput
from greenroom.models import VIEWABLE_TYPES
from greenroom.teams.bi import Artifact

M = TypeVar("M", bound=BaseModel)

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


def takes_files_and(fields: type[BaseModel]) -> dict[str, Any]:
    """Describe a form that has a model's fields beside its files."""
    schema = fields.model_json_schema()
    schema["properties"] |= _FORM["properties"]
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


@asynccontextmanager
async def uploaded_with(
    fields: type[M], request: Request
) -> AsyncIterator[tuple[M, list[UploadFile]]]:
    async with request.form(max_files=MAX_FILES, max_fields=MAX_FILES) as form:
        texts = {name: value for name, value in form.multi_items() if isinstance(value, str)}
        try:
            given = fields.model_validate(texts)
        except ValidationError as error:
            raise RequestValidationError(error.errors(include_url=False)) from None
        yield given, [value for _, value in form.multi_items() if isinstance(value, UploadFile)]


async def as_prompt_file(upload: UploadFile) -> File:
    """Clients often declare no type, so the name is asked first."""
    name = (upload.filename or "")[-200:]
    media_type = mimetypes.guess_type(name)[0] or upload.content_type or ""
    return prompt_file(await upload.read(), media_type, name or None)


def prompt_file(data: bytes, media_type: str, name: str | None) -> File:
    if media_type not in (*VIEWABLE_TYPES, "application/json") and media_type[:5] != "text/":
        what = name or media_type
        raise InvalidInput(f"{what!r:.60} is not a PNG, JPEG, GIF, WebP, PDF or text file")
    return File.from_bytes(data, media_type, name)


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
