"""These routes let admins start runs on a schedule."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Path
from pydantic import Field

from greenroom.web.context import AdminContext
from greenroom.web.ownership import run_metadata
from greenroom.web.routes.runs import check_startable
from greenroom.web.schema import PAGE_SIZE, Body, Cursor, Limit, Name, Page, Text, View, page_of

ScheduleId = Annotated[str, Path(alias="scheduleId")]


class NewSchedule(Body):
    """This is a prompt to put to an agent at the times of a cron expression."""

    id: Name = Field(description="A schedule that has this id is replaced.")
    agent: Name
    prompt: Text
    cron: Name = Field(description="Such as `0 9 * * MON`.")
    timezone: Name = "UTC"
    missed: Literal["run_once", "skip"] = "run_once"


class ScheduleView(View):
    """This is a schedule, with its next time and its last run."""

    id: str
    agent: str
    prompt: str
    cron: str
    timezone: str
    missed: Literal["run_once", "skip"]
    next_at: datetime
    last_at: datetime | None
    last_run_id: str | None
    last_error: str | None


def add_routes(router: APIRouter) -> None:
    router.get("/schedules")(list_schedules)
    router.post("/schedules")(set_schedule)
    router.get("/schedules/{scheduleId:path}")(get_schedule)
    router.delete("/schedules/{scheduleId:path}", status_code=204)(delete_schedule)


async def list_schedules(
    ctx: AdminContext, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[ScheduleView]:
    """Admins only. In order of id."""
    found = await ctx.orchestrator.schedules.list(tenant=ctx.organization)
    return page_of([ScheduleView.model_validate(each) for each in found], cursor, limit)


async def set_schedule(ctx: AdminContext, body: NewSchedule) -> ScheduleView:
    """Admins only. Start one of `definitions` at each time, as a run of the caller's."""
    check_startable(ctx, body.agent)
    stored = await ctx.orchestrator.schedules.set(
        **dict(body),
        tenant=ctx.organization,
        metadata=run_metadata(ctx.caller),
        pool=ctx.services.pool,
    )
    return ScheduleView.model_validate(stored)


async def get_schedule(ctx: AdminContext, id: ScheduleId) -> ScheduleView:
    """Admins only."""
    found = await ctx.orchestrator.schedules.get(id, tenant=ctx.organization)
    return ScheduleView.model_validate(found)


async def delete_schedule(ctx: AdminContext, id: ScheduleId) -> None:
    """Admins only. A run that it has started goes on."""
    await ctx.orchestrator.schedules.delete(id, tenant=ctx.organization)
