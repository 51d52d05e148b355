"""This module reads `.mcp.json` files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json

from greenroom.base.errors import InvalidInput, LimitReached, NotFound, explain
from greenroom.base.log import logger
from greenroom.tools.mcp.server import McpServer

MAX_FILE_BYTES = 1024 * 1024

_VARIABLE = re.compile(r"\$\{(?:env:)?([\w:-]+?)(?::-([^}]*+))?\}")
_MODEL_KEY = re.compile(r"(AZURE_)?(OPENAI|ANTHROPIC)_\w*(KEY|TOKEN)")
_FOLDER_VARIABLES = ("workspaceFolder", "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT")
_TYPES = ("stdio", "http", "streamablehttp")


class _Entry(BaseModel):
    """This is one server, as the file writes it."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    type: str = "stdio"
    command: str | None = None
    args: list[str] = []
    env: dict[str, str | bool] = {}
    cwd: str = "."
    url: str | None = None
    headers: dict[str, str] = {}
    disabled: bool = False


def read_mcp_json(
    path: str | os.PathLike[str], *, variables: Mapping[str, str] | None = None
) -> list[McpServer]:
    """The servers that a file lists, none of them `required`.

    `${NAME}` comes from `variables`, or else from the environment less its model keys.
    """
    file = Path(path).expanduser().absolute()
    if variables is None:
        variables = {k: v for k, v in os.environ.items() if not _MODEL_KEY.fullmatch(k)}
    variables = {**dict.fromkeys(_FOLDER_VARIABLES, str(file.parent)), **variables}
    servers = []
    for name, written in _entries(file).items():
        try:
            entry = _Entry.model_validate(written)
            if re.sub("[-_]", "", entry.type.lower()) not in _TYPES:
                logger(server=name).warning("left out an MCP server", unsupported=entry.type)
            elif not entry.disabled:
                servers.append(_server(name, entry, file.parent, variables))
        except ValidationError as error:
            raise InvalidInput(f"{file}: MCP server {name!r}: {explain(error)}") from None
        except InvalidInput as error:
            raise InvalidInput(f"{file}: {error}") from None
    return servers


def _entries(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise NotFound(f"there is no file of MCP servers at {file}")
    if (size := file.stat().st_size) > MAX_FILE_BYTES:
        raise LimitReached(f"{file} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
    try:
        document = from_json(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InvalidInput(f"{file} is not JSON in UTF-8: {error}") from None
    if isinstance(document, dict):  # VS Code says "servers", and a plugin may say neither.
        document = document.get("mcpServers", document.get("servers", document))
    if not isinstance(document, dict):
        raise InvalidInput(f'{file}: expected {{"mcpServers": {{"name": {{"command": ...}}}}}}')
    return document


def _server(name: str, entry: _Entry, folder: Path, variables: Mapping[str, str]) -> McpServer:
    def value(found: re.Match[str]) -> str:
        variable, default = found.groups()
        if variable not in variables and default is None:
            withheld = "is a model key, which no server gets unless it is in `variables`"
            cause = withheld if _MODEL_KEY.fullmatch(variable) else "is not set"
            raise InvalidInput(f"MCP server {name!r}: {variable} {cause}")
        return variables.get(variable) or default or ""

    def expand(text: str | bool) -> str:
        return str(text).lower() if isinstance(text, bool) else _VARIABLE.sub(value, text)

    return McpServer(
        name,
        command=entry.command and expand(entry.command),
        args=tuple(map(expand, entry.args)),
        env={key: expand(text) for key, text in entry.env.items()},
        cwd=folder / expand(entry.cwd),
        url=entry.url and expand(entry.url),
        headers={key: expand(text) for key, text in entry.headers.items()},
        required=False,
    )
