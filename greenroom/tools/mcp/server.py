"""This module defines `McpServer`, which says how to reach a server."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import urlsplit

from greenroom.base.errors import GreenroomError, InvalidInput
from greenroom.base.frozen import EMPTY
from greenroom.base.scope import check_name
from greenroom.registry.tool_names import valid_name
from greenroom.tools.tool import DEFAULT_TIMEOUT

MAX_NAME = 40
"""So that a server's name is whole in each of its tools' names, and can select them."""


class McpUnavailable(GreenroomError):
    """A required MCP server could not be reached when the runtime started."""


@dataclass(frozen=True, slots=True)
class McpServer:
    """A `command` to start and talk to over stdio, or the `url` of a streamable HTTP server."""

    name: str
    _: KW_ONLY
    command: str | None = None
    args: Sequence[str | os.PathLike[str]] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default=EMPTY, repr=False)
    """Of the host's own variables, the server gets only PATH, HOME and a few like them."""
    cwd: str | os.PathLike[str] | None = None
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default=EMPTY, repr=False)
    required: bool = True
    """Whether the runtime refuses to start without it. If not, it keeps trying."""
    approval: bool = False
    """Whether a person must approve each call."""
    timeout: float | None = DEFAULT_TIMEOUT
    """Seconds for one call."""
    connect_timeout: float = 30.0

    def __post_init__(self) -> None:
        check_name("an MCP server's name", self.name)
        if problem := self._problem():
            raise InvalidInput(f"MCP server {self.name!r}: {problem}")

    @property
    def prefix(self) -> str:
        """What the name of each of its tools begins with."""
        return f"mcp__{valid_name(self.name)}__"

    def redact(self, text: str) -> str:
        """`text` without this server's settings, any of which may be a key."""
        words = [word for value in self.headers.values() for word in value.split()]
        for secret in (self.url or "", *words, *self.env.values()):
            text = text.replace(secret, "…") if len(secret) >= 8 else text
        return text

    def _problem(self) -> str | None:
        if len(self.name) > MAX_NAME or "__" in f"{valid_name(self.name)}_":
            return f"use up to {MAX_NAME} letters, digits and '-', as its name goes into its tools'"
        if bool(self.command) == bool(self.url):
            return "give either `command` or `url`"
        if self.url and urlsplit(self.url).scheme not in ("http", "https"):
            return "`url` must begin with http:// or https://"
        if isinstance(self.args, str):
            return "`args` is a list, with one item for each argument"
        if not all(isinstance(each, str) for each in (*self.env.values(), *self.headers.values())):
            return "the values of `env` and `headers` must be text"
        return None
