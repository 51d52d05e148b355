"""These routes manage an organization's built-in and custom agents."""

from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BeforeValidator

from greenroom.teams.org import AgentChanges, NewAgent, OrgAgent
from greenroom.web.context import AdminContext, Context
from greenroom.web.errors import documented
from greenroom.web.schema import Cursor, Page, View, page_of

AgentId = Annotated[str, Path(alias="agentId")]
Kind = Annotated[Literal["builtin", "custom"], BeforeValidator(str.lower)]

_ALL = 500  # More than an organization may have.


class Provider(View):
    """A provider is a model endpoint that an agent may name."""

    name: str


class AgentUpdate(AgentChanges):
    """These are changes to an agent. Omitted fields stay, and a locked one may repeat its value."""

    expected: AgentChanges | None = None
    """Fields as you read them. If somebody has changed one since, the answer is 409."""


def add_routes(router: APIRouter) -> None:
    router.get("/ai-agents")(list_agents)
    router.post("/ai-agents", status_code=201)(create_agent)
    router.post("/ai-agents/seed-builtin")(seed_built_in_agents)
    router.get("/ai-agents/{agentId}")(get_agent)
    router.put("/ai-agents/{agentId}", responses=documented(409))(update_agent)
    router.delete("/ai-agents/{agentId}", status_code=204)(delete_agent)
    router.get("/providers")(list_providers)


async def list_agents(
    ctx: Context,
    type: Kind | None = None,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=_ALL)] = _ALL,
) -> Page[OrgAgent]:
    """Built-in agents first. By default, one page holds them all."""
    found = await ctx.orchestrator.agents.list(ctx.organization, type=type)
    return page_of(found, cursor, limit)


async def create_agent(
    ctx: AdminContext, body: NewAgent, request: Request, response: Response
) -> OrgAgent:
    """Admins only. A built-in agent cannot be created."""
    agent = await ctx.orchestrator.agents.create(ctx.organization, body)
    response.headers["Location"] = f"{quote(request.scope['path'])}/{agent.id}"
    return agent


async def seed_built_in_agents(ctx: AdminContext, reset: bool = False) -> Page[OrgAgent]:
    """Admins only. `reset` also enables each one and clears its custom instructions."""
    seeded = await ctx.orchestrator.agents.seed(ctx.organization, reset=reset)
    return page_of(seeded, None, _ALL)


async def get_agent(ctx: Context, id: AgentId) -> OrgAgent:
    return await ctx.orchestrator.agents.get(ctx.organization, id)


async def update_agent(ctx: AdminContext, id: AgentId, body: AgentUpdate) -> OrgAgent:
    """Admins only. A new value for a locked field is a 400 that names it."""
    changes = body.model_dump(exclude={"expected"}, exclude_unset=True)
    agents = ctx.orchestrator.agents
    return await agents.update(ctx.organization, id, changes, expected=body.expected)


async def delete_agent(ctx: AdminContext, id: AgentId) -> None:
    """Admins only. For a built-in agent this is a 400: set `isActive` to false."""
    await ctx.orchestrator.agents.delete(ctx.organization, id)


async def list_providers(ctx: Context) -> Page[Provider]:
    """What an agent's `provider` may be. Empty where the host finds endpoints by a function."""
    return page_of([Provider(name=name) for name in ctx.orchestrator.providers or ()], None, _ALL)
