"""These functions decide whose a run is, and who may see it."""

import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from greenroom import Definition, NotFound, Run, RunInfo, Runtime, Scope
from greenroom.teams.org import Conversation
from greenroom.teams.org.routing import shows_pay
from greenroom.web.caller import Caller
from greenroom.web.context import Context
from greenroom.web.keys import digest

MAX_OWN_NAME = 100

_OWNER = "api_user"


def run_metadata(caller: Caller) -> Mapping[str, Any]:
    """All of it. Tools grant access by metadata, so no request has a say in it."""
    return {_OWNER: caller.user}


def startable(runtime: Runtime, caller: Caller, patterns: Sequence[str]) -> dict[str, Definition]:
    """The registered agents that a router serves and the runtime offers this caller, by name."""
    offered = runtime.registry.offered(Scope(caller.organization, metadata=run_metadata(caller)))
    return {name: offered[name] for name in offered if any(fnmatchcase(name, p) for p in patterns)}


def owner_of(info: RunInfo) -> str | None:
    return info.metadata.get(_OWNER)


def private_name(caller: Caller, name: str | None) -> str | None:
    """A session or idempotency key that no other user, role or part of the host can share."""
    owner = digest(json.dumps([caller.user, caller.role]))[:32]
    return None if name is None else f"api:{owner}:{name}"


def given_name(info: RunInfo) -> str | None:
    """A run's session as its owner named it, and so can name it again."""
    if info.session and info.session.startswith("api:") and owner_of(info) is not None:
        return info.session.split(":", 2)[-1]
    return info.session


async def session_for(ctx: Context, name: str | None) -> str | None:
    """The caller's own session of this name, if there is one."""
    if name is None or len(name) > MAX_OWN_NAME:
        return name
    own = private_name(ctx.caller, name)
    is_used = await ctx.runtime.list_runs(tenant=ctx.organization, session=own, limit=1)
    return own if is_used else name


async def visible_conversation(ctx: Context, id: str) -> Conversation:
    """Another user's private conversation is as missing, to admins too."""
    conversation = await ctx.orchestrator.chat.get(ctx.organization, id)
    if conversation.owner not in (None, ctx.caller.user):
        raise NotFound(f"there is no conversation {id!r:.60}")
    return conversation


async def conversation_for(ctx: Context, id: str) -> str:
    """A conversation's id is also its session, so a caller never gets to choose one."""
    try:
        return (await visible_conversation(ctx, id)).id
    except NotFound:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"greenroom:conversation:{id}"))


async def visible_runs(ctx: Context, runs: Sequence[RunInfo]) -> list[RunInfo]:
    """A conversation's runs are for those who see it. Others are for their owner and admins.

    One whose agents saw pay is only for those who may see pay now.
    """
    settings, is_admin = ctx.orchestrator.settings, ctx.caller.is_admin
    without_pay = [each for each in runs if not shows_pay(each.metadata)]
    has_pay = len(without_pay) < len(runs)
    if has_pay and not await settings.shows_pay(ctx.organization, as_admin=is_admin):
        runs = without_pay
    sessions = (each.session for each in runs if each.session and owner_of(each) is None)
    owners = await ctx.orchestrator.chat.owners(ctx.organization, sessions)

    def is_visible(info: RunInfo) -> bool:
        if info.session is not None and info.session in owners:
            return owners[info.session] in (None, ctx.caller.user)
        return is_admin or owner_of(info) == ctx.caller.user

    return list(filter(is_visible, runs))


async def may_see_run(ctx: Context, run_id: str) -> bool:
    """Nobody sees a run that is gone, since it may have been a private conversation's."""
    try:
        await visible_run(ctx, run_id)
    except NotFound:
        return False
    return True


async def private_to_others(ctx: Context, sessions: Iterable[str]) -> set[str]:
    """Those of these sessions that are other people's private conversations."""
    owners = await ctx.orchestrator.chat.owners(ctx.organization, sessions)
    return {id for id, owner in owners.items() if owner not in (None, ctx.caller.user)}


async def visible_run(ctx: Context, run_id: str) -> tuple[Run[Any], RunInfo]:
    with suppress(NotFound):
        run = await ctx.runtime.get_run(run_id, tenant=ctx.organization)
        if await visible_runs(ctx, [info := await run.info()]):
            return run, info
    raise NotFound(f"there is no run {run_id!r:.60}")
