"""These routes say what imports changed, why a finding holds, and what a loss would affect."""

from datetime import date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BeforeValidator, Field

from greenroom import Conflict
from greenroom.teams.org.context import Changes, ContextLoader, Explanation, Impact, ImportChanges
from greenroom.teams.org.data import HistoricalOrgData
from greenroom.web.context import AdminContext, Context, RequestContext
from greenroom.web.errors import documented
from greenroom.web.schema import Cursor, Page, View, offset_of, page_of

MAX_RECORDS = 1000


def _day_if_no_time(value: object) -> object:
    """So that `until=2031-03-25` holds that whole day, and `...T00:00Z` does not."""
    if not isinstance(value, str):
        return value
    return date.fromisoformat(value) if len(value) <= 10 else datetime.fromisoformat(value)


When = Annotated[
    datetime | date | None,
    BeforeValidator(_day_if_no_time),
    Query(description="A date or a time, in UTC unless it says. It is part of the period."),
]
Subject = Annotated[str, Query(min_length=1, max_length=1200)]
RecordOffset = Annotated[
    int, Query(alias="recordOffset", ge=0, description="Skips changed records.")
]
RecordCount = Annotated[int, Field(description=f"`records` has {MAX_RECORDS:,} of these at most.")]


class ImportChangesView(ImportChanges):
    """This is what one import changed."""

    record_count: RecordCount


class ChangesView(Changes):
    """This is the net change over a period."""

    record_count: RecordCount


class UndoneImport(View):
    """This is the import that was taken back."""

    number: int
    at: datetime
    by: str | None
    scopes: list[str]


def add_routes(router: APIRouter) -> None:
    router.get("/data/changes", responses=documented(409))(list_changes)
    router.get("/data/trends", responses=documented(409))(get_trends)
    router.get("/data/explain")(explain_findings)
    router.get("/data/impact")(get_impact)
    router.post("/data/undo", responses=documented(409))(undo_import)


async def visible_data(ctx: RequestContext) -> ContextLoader:
    return await ctx.orchestrator.context_for(ctx.organization, as_admin=ctx.caller.is_admin)


async def list_changes(
    ctx: Context,
    since: When = None,
    until: When = None,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
    offset: RecordOffset = 0,
) -> Page[ImportChangesView]:
    """Each import's old and new values, and the findings that moved, newest first."""
    found = await (await visible_data(ctx)).changes(
        ctx.organization,
        since=since,
        until=until,
        before=offset_of(cursor) or None,
        limit=limit + 1,
    )
    items = [ImportChangesView(**_with_some_records(each, offset)) for each in found[:limit]]
    return Page(items=items, next_cursor=str(items[-1].number) if found[limit:] else None)


async def get_trends(
    ctx: Context, since: When = None, until: When = None, offset: RecordOffset = 0
) -> ChangesView:
    """The net change over a period, with each finding's figures on the way."""
    changes = await (await visible_data(ctx)).trends(ctx.organization, since=since, until=until)
    return ChangesView(**_with_some_records(changes, offset))


async def explain_findings(
    ctx: Context, subject: Subject, kind: str | None = None
) -> Page[Explanation]:
    """The chain of causes of each finding that has this `subject`, or this key."""
    found = await (await visible_data(ctx)).explain(ctx.organization, subject, kind=kind)
    return page_of(found, None, len(found))


async def get_impact(ctx: Context, name: Subject, scope: str | None = None) -> Impact:
    """What would be affected if this person, role or partner were lost."""
    return await (await visible_data(ctx)).impact(ctx.organization, name, scope=scope)


async def undo_import(
    ctx: AdminContext,
    number: Annotated[
        int | None, Query(description="Refuse unless this is the last import.")
    ] = None,
) -> UndoneImport:
    """Admins only. Put the records back as they were before the last import."""
    if not isinstance(data := ctx.orchestrator.context.data, HistoricalOrgData):
        raise Conflict("this server reads its host's data, and keeps no history of it")
    return UndoneImport.model_validate(await data.undo(ctx.organization, number))


def _with_some_records(changes: Changes, offset: int) -> dict[str, Any]:
    records = changes.records[offset : offset + MAX_RECORDS]
    return {**dict(changes), "records": records, "record_count": len(changes.records)}
