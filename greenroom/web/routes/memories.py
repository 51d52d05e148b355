"""These routes show and delete what agents remember. A member reaches only their own notes."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query

from greenroom.web.context import AdminContext, Context
from greenroom.web.schema import PAGE_SIZE, Cursor, Limit, Page, View, page_of

Subject = Annotated[
    str | None, Query(description="By default the caller's own, which is `user:` and their name.")
]


class NoteView(View):
    """A note is one thing that an agent remembers."""

    id: str
    text: str
    created_at: datetime
    run_id: str | None


def add_routes(router: APIRouter) -> None:
    router.get("/memories")(list_memories)
    router.delete("/memories", status_code=204)(erase_memories)
    router.get("/memories/subjects")(list_memory_subjects)
    router.delete("/memories/{noteId:path}", status_code=204)(forget_memory)


async def list_memories(
    ctx: Context, subject: Subject = None, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[NoteView]:
    """A subject's notes, newest first."""
    notes = await ctx.services.memory.list(_permitted(ctx, subject), tenant=ctx.organization)
    return page_of([NoteView.model_validate(note) for note in notes], cursor, limit)


async def erase_memories(ctx: Context, subject: Subject = None) -> None:
    """Delete all of a subject's notes."""
    await ctx.services.memory.erase(_permitted(ctx, subject), tenant=ctx.organization)


async def list_memory_subjects(
    ctx: AdminContext, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[str]:
    """The subjects that have notes."""
    memory = ctx.services.memory
    found = await memory.subjects(tenant=ctx.organization, after=cursor or None, limit=limit + 1)
    return Page(items=found[:limit], next_cursor=found[limit - 1] if found[limit:] else None)


async def forget_memory(
    ctx: Context, id: Annotated[str, Path(alias="noteId")], subject: Subject = None
) -> None:
    await ctx.services.memory.forget(_permitted(ctx, subject), id, tenant=ctx.organization)


def _permitted(ctx: Context, subject: str | None) -> str:
    own = f"user:{ctx.caller.user}"
    if subject not in (None, own):
        ctx.require_admin("use another subject's notes")
    return own if subject is None else subject
