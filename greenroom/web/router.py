"""`create_router` builds the API as a router, for a service to include in its own app."""

from collections.abc import Iterator, Sequence

from fastapi import APIRouter, Depends

from greenroom.memory import Memory
from greenroom.teams.org import Orchestrator
from greenroom.teams.org.files import ArtifactSource
from greenroom.web.ag_ui import router as ag_ui
from greenroom.web.caller import Auth
from greenroom.web.context import Services, admission, check_router_options
from greenroom.web.guard import guarded_router
from greenroom.web.limits import Limits, counters_of
from greenroom.web.routes import agents as agent_routes
from greenroom.web.routes import (
    alerts,
    assistant,
    conversations,
    data,
    files,
    insights,
    learning,
    memories,
    records,
    runs,
    runtime,
    schedules,
    session,
    sessions,
)
from greenroom.web.tails import Tails

ORGANIZATION = "/api/organizations/{orgId}"


def create_router(
    orchestrator: Orchestrator,
    *,
    auth: Auth,
    agents: Sequence[str] = (),
    artifacts: ArtifactSource = None,
    pool: str | None = None,
    limits: Limits | None = None,
) -> APIRouter:
    """Every route depends on `auth`, which returns the `Caller` or raises `HTTPException`.

    `agents` are the registered agents that callers may start runs of, and may hold `*`. Those runs
    take workers from the pool named `pool`, and their files are served from `artifacts`. Both
    default to the orchestrator's.
    """
    router = APIRouter()
    for part in api_routers(orchestrator, auth, agents, artifacts, pool, limits or Limits()):
        router.include_router(part)
    return router


def api_routers(
    orchestrator: Orchestrator,
    auth: Auth,
    agents: Sequence[str],
    artifacts: ArtifactSource,
    pool: str | None,
    limits: Limits,
) -> Iterator[APIRouter]:
    """Make a router for each group of routes. FastAPI builds nested ones twice, which is slow."""
    check_router_options(auth, agents)
    services = Services(
        orchestrator=orchestrator,
        agents=tuple(agents),
        artifacts=orchestrator.artifacts if artifacts is None else artifacts,
        pool=pool or orchestrator.pool,
        memory=Memory(orchestrator.runtime),
        counters=counters_of(limits, orchestrator.runtime),
        tails=Tails(orchestrator.runtime),
    )
    admitted = [Depends(admission(auth, services))]
    chat = (agent_routes, assistant, conversations)
    organization = (data, records, insights, alerts, learning)
    running = (runs, ag_ui, sessions, files, memories)
    for module in (*chat, *running, *organization, schedules, runtime):
        tag = module.__name__.removesuffix(".router").rpartition(".")[2]
        part = guarded_router(limits, prefix=ORGANIZATION, dependencies=admitted, tags=[tag])
        module.add_routes(part)
        yield part
    yield session.session_router(orchestrator, auth, limits)
