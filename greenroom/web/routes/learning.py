"""These routes serve the specialists' recommendations, and what they remember of decisions."""

from typing import Annotated

from fastapi import APIRouter, Path

from greenroom.teams.org import Decision, OrgMemory, Preference, Recommendation
from greenroom.teams.org.monitoring.models import RecommendationStatus
from greenroom.web.context import Context
from greenroom.web.errors import documented
from greenroom.web.schema import PAGE_SIZE, Cursor, Limit, Page, page_of

RecommendationId = Annotated[str, Path(alias="recommendationId")]


def add_routes(router: APIRouter) -> None:
    one = "/recommendations/{recommendationId}"
    router.get("/recommendations")(list_recommendations)
    router.get(one)(get_recommendation)
    router.post(f"{one}/decision", responses=documented(409))(decide_on_recommendation)
    router.delete(one, status_code=204)(delete_recommendation)
    router.get("/ai/memories")(list_specialist_memories)
    router.post("/ai/memories", status_code=201)(state_preference)
    router.delete("/ai/memories/{memoryId}", status_code=204)(forget_specialist_memory)


async def list_recommendations(
    ctx: Context,
    status: RecommendationStatus | None = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Page[Recommendation]:
    """Newest first."""
    page = await ctx.orchestrator.learning.recommendations(
        ctx.organization, status=status, cursor=cursor, limit=limit, as_admin=ctx.caller.is_admin
    )
    return Page[Recommendation].model_validate(page)


async def get_recommendation(ctx: Context, id: RecommendationId) -> Recommendation:
    return await ctx.orchestrator.learning.get(ctx.organization, id, as_admin=ctx.caller.is_admin)


async def decide_on_recommendation(
    ctx: Context, id: RecommendationId, body: Decision
) -> Recommendation:
    """Accept or reject it, with a reason. Later imports give an accepted one its `outcome`."""
    return await ctx.orchestrator.learning.decide(
        ctx.organization, id, body, by=ctx.caller.user, as_admin=ctx.caller.is_admin
    )


async def delete_recommendation(ctx: Context, id: RecommendationId) -> None:
    """The memory of its decision and outcome goes too."""
    await ctx.orchestrator.learning.delete(ctx.organization, id, as_admin=ctx.caller.is_admin)


async def list_specialist_memories(
    ctx: Context, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[OrgMemory]:
    """The decisions, outcomes and preferences that reach briefings, newest first."""
    found = await ctx.orchestrator.learning.memories(ctx.organization, as_admin=ctx.caller.is_admin)
    return page_of(found, cursor, limit)


async def state_preference(ctx: Context, body: Preference) -> OrgMemory:
    """Every later briefing holds it, and every member can read it."""
    return await ctx.orchestrator.learning.prefer(ctx.organization, body)


async def forget_specialist_memory(
    ctx: Context, id: Annotated[str, Path(alias="memoryId")]
) -> None:
    await ctx.orchestrator.learning.forget(ctx.organization, id, as_admin=ctx.caller.is_admin)
