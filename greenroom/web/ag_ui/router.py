"""These are the AG-UI routes: one for the REST API, and one for a host with no orchestrator."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import ConfigDict, Field

from greenroom import NotFound, Runtime
from greenroom.web.caller import Auth, Caller
from greenroom.web.context import StreamContext, check_router_options
from greenroom.web.guard import guarded_router
from greenroom.web.limits import Limits, counters_of
from greenroom.web.ownership import startable
from greenroom.web.schema import Body, Name
from greenroom.web.streams import streaming

if TYPE_CHECKING:
    from greenroom.web.ag_ui.threads import Prepare, Prepared

_PATH = "/ag-ui/{agent:path}"

AgentName = Annotated[str, Path(min_length=1, max_length=200)]


class RunAgentInput(Body):
    """This is the protocol's request. The official package checks the rest of its fields."""

    model_config = ConfigDict(extra="allow")

    thread_id: Name
    run_id: Name
    messages: list[Any] = Field(max_length=10_000)


def create_ag_ui_router(
    runtime: Runtime,
    *,
    auth: Auth,
    agents: Sequence[str],
    pool: str | None = None,
    limits: Limits | None = None,
) -> APIRouter:
    """Serve registered agents at `POST /ag-ui/{agent}`, with no orchestrator.

        app.include_router(create_ag_ui_router(rt, auth=signed_in, agents=["clerk"]))

    The arguments are as for `create_router`.
    """
    check_router_options(auth, agents)
    limits = limits or Limits()
    counters, patterns = counters_of(limits, runtime), tuple(agents)
    router = guarded_router(limits, tags=["ag_ui"])

    async def admit(caller: Annotated[Caller, Depends(auth)]) -> AsyncIterator[Caller]:
        counters.admit(caller)
        with counters.open_stream(caller.organization):
            yield caller

    @router.post(_PATH, **streaming(dict[str, Any]))
    async def run_registered_agent(
        caller: Annotated[Caller, Depends(admit)],
        agent: AgentName,
        body: RunAgentInput,
        request: Request,
    ) -> Response:
        async def prepare(prompt: str) -> "Prepared":
            if agent not in startable(runtime, caller, patterns):
                raise NotFound(f"there is no agent {agent!r:.60}")
            return agent, {"pool": pool}

        counters.runs.take(caller.organization)
        return await _respond(request, runtime, caller, agent, prepare)

    return router


def add_routes(router: APIRouter) -> None:
    router.post(_PATH, **streaming(dict[str, Any]))(run_agent)


async def run_agent(
    ctx: StreamContext, agent: AgentName, body: RunAgentInput, request: Request
) -> Response:
    """Stream a run of one of `definitions`, `assistant`, a specialist's key or an agent's id."""
    ctx.count_run()
    return await _respond(request, ctx.runtime, ctx.caller, agent, partial(_prepare, ctx, agent))


async def _prepare(ctx: StreamContext, agent: str, prompt: str) -> "Prepared":
    if agent in startable(ctx.runtime, ctx.caller, ctx.services.agents):
        return agent, {"pool": ctx.services.pool}
    return await ctx.orchestrator.prepare_run(
        ctx.organization, agent, prompt, as_admin=ctx.caller.is_admin
    )


async def _respond(
    request: Request, runtime: Runtime, caller: Caller, agent: str, prepare: "Prepare"
) -> Response:
    # Loading the protocol's models would slow the start of every server.
    from greenroom.web.ag_ui.events import stream
    from greenroom.web.ag_ui.requests import read_request
    from greenroom.web.ag_ui.threads import Thread

    asked = read_request(await request.body())
    place = await Thread(runtime, caller, agent, asked).take_up(prepare)
    return stream(place, asked, caller, runtime.clock)
