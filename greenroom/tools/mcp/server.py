"""This module defines `McpServer`, which says how to reach a server."""

import inspect
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import urlsplit

from greenroom.base.checks import PositiveCount, PositiveSeconds, check
from greenroom.base.errors import GreenroomError, InvalidInput
from greenroom.base.frozen import EMPTY
from greenroom.base.scope import DEFAULT_TENANT, Scope, check_name
from greenroom.registry.tool_names import valid_name
from greenroom.tools.tool import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from httpx2 import Auth
else:  # Pydantic reads these annotations, and httpx2 is slow to import.
    Auth = Any

T = TypeVar("T")
OfScope = Callable[[Scope], T | Awaitable[T]]

MAX_NAME = 40
"""So that a server's name is whole in each of its tools' names, and can select them."""


class McpUnavailable(GreenroomError):
    """A required MCP server could not be reached when the runtime started."""


@dataclass(frozen=True, slots=True)
class McpServer:
    """An McpServer is a `command` to talk to over stdio, or the `url` of a streamable HTTP server.

    For example, `McpServer("tides", command="tide-server")`, or with each tenant's own token,
    `McpServer("desk", url=url, headers=lambda scope: {"Authorization": tokens[scope.tenant]})`.
    """

    name: str
    _: KW_ONLY
    command: str | None = None
    args: Sequence[str | os.PathLike[str]] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default=EMPTY, repr=False)
    """Of the host's own variables, the server gets only PATH, HOME and a few like them."""
    cwd: str | os.PathLike[str] | None = None
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] | OfScope[Mapping[str, str]] = field(default=EMPTY, repr=False)
    """A function is called with the run's scope before each call. It may be async."""
    auth: Auth | OfScope[Auth] | None = field(default=None, repr=False)
    """An OAuth provider of the SDK, or a function that gives the provider of a scope's tenant."""
    required: bool = True
    """Whether the runtime refuses to start without it. If not, it keeps trying."""
    approval: bool = False
    """Whether a person must approve each call."""
    timeout: float | None = DEFAULT_TIMEOUT
    """Seconds for one call."""
    connect_timeout: float = 30.0
    per_tenant: bool = False
    """Whether each tenant has its own connection. A function in `headers` or `auth` implies it."""
    list_as: str = DEFAULT_TENANT
    """The tenant whose credentials list the tools, which are then offered to every tenant."""
    max_connections: int = 100
    """How many connections the tenants may have open in all."""
    idle_timeout: float = 300.0
    """Seconds after its last call at which a tenant's connection is closed."""

    def __post_init__(self) -> None:
        check_name("an MCP server's name", self.name)
        check_name("list_as", self.list_as)
        check(PositiveCount, max_connections=self.max_connections)
        check(PositiveSeconds, idle_timeout=self.idle_timeout)
        if callable(self.headers) or callable(self.auth):
            object.__setattr__(self, "per_tenant", True)
        if problem := self._problem():
            raise InvalidInput(f"MCP server {self.name!r}: {problem}")

    @property
    def prefix(self) -> str:
        """What the name of each of its tools begins with."""
        return f"mcp__{valid_name(self.name)}__"

    async def resolve(self, setting: Literal["headers", "auth"], scope: Scope) -> "McpServer":
        """Return a copy that has, in place of a function, what the function gives for `scope`."""
        if not callable(function := getattr(self, setting)):
            return self
        try:
            value = function(scope)
            value = await value if inspect.isawaitable(value) else value
        except Exception as error:
            # Only the type, since code that handles keys may put one in its message.
            cause = f"`{setting}` raised {type(error).__name__} for the tenant {scope.tenant!r}"
            raise InvalidInput(cause) from None
        if value is None or callable(value):  # The call would go out with no credentials.
            raise InvalidInput(f"`{setting}` gave nothing for the tenant {scope.tenant!r}")
        return replace(self, **{setting: value})

    def redact(self, text: str) -> str:
        """`text` without this server's settings, any of which may be a key."""
        words = [word for value in self._header_values() for word in value.split()]
        for secret in (self.url or "", *words, *self.env.values()):
            text = text.replace(secret, "…") if len(secret) >= 8 else text
        return text

    def _header_values(self) -> list[str]:
        return [] if callable(self.headers) else [*self.headers.values()]

    def _problem(self) -> str | None:
        if len(self.name) > MAX_NAME or "__" in f"{valid_name(self.name)}_":
            return f"use up to {MAX_NAME} letters, digits and '-', as its name goes into its tools'"
        if bool(self.command) == bool(self.url):
            return "give either `command` or `url`"
        if self.url and urlsplit(self.url).scheme not in ("http", "https"):
            return "`url` must begin with http:// or https://"
        if isinstance(self.args, str):
            return "`args` is a list, with one item for each argument"
        if self.command and (self.auth is not None or callable(self.headers)):
            return "credentials are sent only to a `url`; give a `command` its own in `env`"
        if not (callable(self.headers) or isinstance(self.headers, Mapping)):
            return "`headers` must be a mapping, or a function that gives one for a scope"
        if not (self.auth is None or callable(self.auth) or hasattr(self.auth, "async_auth_flow")):
            return "`auth` must be an httpx2.Auth, such as those in mcp.client.oauth"
        if not all(isinstance(each, str) for each in (*self.env.values(), *self._header_values())):
            return "the values of `env` and `headers` must be text"
        return None
