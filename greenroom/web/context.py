"""A `RequestContext` gives a route its admitted caller and the router's services."""

from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Path, Request

from greenroom import InvalidInput, Runtime
from greenroom.memory import Memory
from greenroom.teams.org import Orchestrator
from greenroom.teams.org.files import ArtifactSource
from greenroom.web.caller import Auth, Caller
from greenroom.web.errors import ApiError
from greenroom.web.limits import LimitCounters
from greenroom.web.tails import Tails


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    """These are the objects that the routes of one router share."""

    orchestrator: Orchestrator
    agents: Sequence[str]
    artifacts: ArtifactSource
    pool: str | None
    memory: Memory
    counters: LimitCounters
    tails: Tails


@dataclass(frozen=True, slots=True)
class RequestContext:
    """The context of a request is its caller and the router's services."""

    caller: Caller
    services: Services

    @property
    def organization(self) -> str:
        return self.caller.organization

    @property
    def orchestrator(self) -> Orchestrator:
        return self.services.orchestrator

    @property
    def runtime(self) -> Runtime:
        return self.orchestrator.runtime

    def require_admin(self, to: str = "do this") -> None:
        if not self.caller.is_admin:
            raise ApiError(403, f"only an admin may {to}")

    def count_run(self) -> None:
        self.services.counters.runs.take(self.organization)


def check_router_options(auth: Auth, agents: Sequence[str]) -> None:
    if not callable(auth):
        raise InvalidInput("auth must be a FastAPI dependency that returns a Caller")
    if isinstance(agents, str):
        raise InvalidInput(f"agents is a list of names, as in [{agents!r}]")


def admission(auth: Auth, services: Services) -> Callable[..., Coroutine[Any, Any, None]]:
    """The router's dependency. A route that it did not precede fails, and so is never open."""

    async def admit(
        request: Request,
        caller: Annotated[Caller, Depends(auth)],
        organization: Annotated[str, Path(alias="orgId")],
    ) -> None:
        services.counters.admit(caller)
        if organization != caller.organization:
            raise ApiError(403, "the caller does not belong to that organization")
        request.state.greenroom_context = RequestContext(caller, services)

    return admit


async def _context(request: Request) -> RequestContext:
    ctx: RequestContext | None = getattr(request.state, "greenroom_context", None)
    if ctx is None:  # FastAPI goes on to this when the parameters of `auth` are invalid.
        raise ApiError(401, "the request lacks valid credentials")
    return ctx


Context = Annotated[RequestContext, Depends(_context)]


async def _admin_context(ctx: Context) -> RequestContext:
    ctx.require_admin()
    return ctx


async def _stream_context(ctx: Context) -> AsyncIterator[RequestContext]:
    with ctx.services.counters.open_stream(ctx.organization):
        yield ctx


AdminContext = Annotated[RequestContext, Depends(_admin_context)]
StreamContext = Annotated[RequestContext, Depends(_stream_context)]
"""It counts as one of the organization's open streams until the response ends."""
