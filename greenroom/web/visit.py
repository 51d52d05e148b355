"""What a route is given: the caller, admitted, and the things that it may work with."""

from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Path, Request

from greenroom import Runtime
from greenroom.teams.org import Orchestrator
from greenroom.teams.org.files import ArtifactSource
from greenroom.web.caller import Auth, Caller
from greenroom.web.errors import ApiError
from greenroom.web.limits import Counts
from greenroom.web.tails import Tails


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    """One router's."""

    orchestrator: Orchestrator
    agents: Sequence[str]
    artifacts: ArtifactSource
    pool: str | None
    counts: Counts
    tails: Tails


@dataclass(frozen=True, slots=True)
class _Visit:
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
        self.services.counts.runs.take(self.organization)


def admission(auth: Auth, services: Services) -> Callable[..., Coroutine[Any, Any, None]]:
    """The router's dependency. A route that it did not precede fails, and so is never open."""

    async def admit(
        request: Request,
        caller: Annotated[Caller, Depends(auth)],
        organization: Annotated[str, Path(alias="orgId")],
    ) -> None:
        if not isinstance(caller, Caller):
            raise TypeError(f"auth must return a Caller, not a {type(caller).__name__}")
        services.counts.requests.take((caller.organization, caller.user))
        if organization != caller.organization:
            raise ApiError(403, "the caller does not belong to that organization")
        request.state.greenroom_visit = _Visit(caller, services)

    return admit


async def _visit(request: Request) -> _Visit:
    visit: _Visit | None = getattr(request.state, "greenroom_visit", None)
    if visit is None:  # FastAPI goes on to this when the parameters of `auth` are invalid.
        raise ApiError(401, "the request lacks valid credentials")
    return visit


Visit = Annotated[_Visit, Depends(_visit)]


async def _admin_visit(visit: Visit) -> _Visit:
    visit.require_admin()
    return visit


async def _stream_visit(visit: Visit) -> AsyncIterator[_Visit]:
    with visit.services.counts.streams.one_more(visit.organization):
        yield visit


AdminVisit = Annotated[_Visit, Depends(_admin_visit)]
StreamVisit = Annotated[_Visit, Depends(_stream_visit)]
"""Counts as one of the organization's open streams until the response ends."""
