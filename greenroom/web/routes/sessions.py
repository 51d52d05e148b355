"""These routes list, read, cut back and delete sessions. A member reaches only their own."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import Field

from greenroom import NotFound
from greenroom.web.context import Context
from greenroom.web.ownership import MAX_OWN_NAME, private_name, private_to_others
from greenroom.web.schema import PAGE_SIZE, Body, Cursor, Limit, Page, View, moment, page_of

SessionName = Annotated[str, Path(alias="sessionName", min_length=1, max_length=200)]


class SessionView(View):
    """A session is a history that runs share."""

    name: str
    turns: int
    used_at: datetime


class SessionMessage(View):
    """This is a prompt or an answer in a session's history."""

    role: str
    text: str


class Truncation(Body):
    """This says where to cut a session's history."""

    turns: int = Field(-1, description="How many to keep or, if negative, to take off the end.")


def add_routes(router: APIRouter) -> None:
    session = "/sessions/{sessionName:path}"
    router.get("/sessions")(list_sessions)
    router.get(f"{session}/messages")(list_session_messages)
    router.post(f"{session}/truncate", status_code=204)(truncate_session)
    router.delete(session, status_code=204)(delete_session)


async def list_sessions(
    ctx: Context,
    all: Annotated[bool, Query(description="Everybody's, by their full names.")] = False,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Page[SessionView]:
    """The sessions that the caller has named in `POST /runs`."""
    if all:
        ctx.require_admin("list everybody's sessions")
    prefix = "" if all else str(private_name(ctx.caller, ""))
    found = await ctx.runtime.sessions.list(
        tenant=ctx.organization, prefix=prefix, after=prefix + (cursor or ""), limit=limit + 1
    )
    hidden = await private_to_others(ctx, (each.name for each in found))
    shown = [
        SessionView(name=each.name[len(prefix) :], turns=each.turns, used_at=moment(each.used_at))
        for each in found[:limit]
        if each.name not in hidden
    ]
    last = found[limit - 1].name[len(prefix) :] if found[limit:] else None
    return Page(items=shown, next_cursor=last)


async def list_session_messages(
    ctx: Context, name: SessionName, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[SessionMessage]:
    """What was asked and answered, oldest first. Tool calls are in each run's tree."""
    messages = await ctx.runtime.sessions.messages(await _find(ctx, name), tenant=ctx.organization)
    said = [each for each in messages if each.role in ("user", "assistant") and each.text]
    return page_of([SessionMessage.model_validate(each) for each in said], cursor, limit)


async def truncate_session(ctx: Context, name: SessionName, body: Truncation) -> None:
    await ctx.runtime.sessions.truncate(await _find(ctx, name), body.turns, tenant=ctx.organization)


async def delete_session(ctx: Context, name: SessionName) -> None:
    """Cancel its unfinished runs, then delete its history, runs and files."""
    await ctx.runtime.sessions.delete(await _find(ctx, name), tenant=ctx.organization)


async def _find(ctx: Context, name: str) -> str:
    """The caller's own session of that name or else, for an admin, any by its full name."""
    candidates = [str(private_name(ctx.caller, name))] if len(name) <= MAX_OWN_NAME else []
    runtime, tenant = ctx.runtime, ctx.organization
    if ctx.caller.is_admin and not await private_to_others(ctx, [name]):
        candidates.append(name)
    for each in candidates:
        # Its runs may outlast its history, or the other way round.
        live = await runtime.sessions.list(tenant=tenant, prefix=each, limit=1)
        if [found.name for found in live] == [each]:
            return each
        if await runtime.list_runs(tenant=tenant, session=each, limit=1):
            return each
    raise NotFound(f"there is no session {name!r:.60}")
