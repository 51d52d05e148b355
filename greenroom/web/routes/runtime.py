"""These routes show an organization its usage, and its part of the pool, tree and signals."""

import re
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from datetime import date, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from greenroom import NotFound, Signal
from greenroom.web.context import AdminContext, StreamContext
from greenroom.web.ownership import may_see_run, private_to_others
from greenroom.web.run_views import UsageView
from greenroom.web.schema import PAGE_SIZE, Cursor, Limit, Page, View, moment, page_of
from greenroom.web.signal_views import SignalView, signal_view
from greenroom.web.streams import Events, LastEventId, event_stream, streaming

_REMEMBERED_RUNS = 10_000
_RUN_ID = re.compile("run_[0-9a-f]{24}")


class WorkerView(View):
    """This is a pool's worker. Of another organization's or a private one, only the state shows."""

    name: str
    state: Literal["available", "allocated", "busy", "resting"]
    session: str | None
    workflow: str | None
    role: str | None
    task: str | None
    since: datetime | None
    rest_left: float | None = Field(description="Seconds of cooldown to go.")


class PoolView(View):
    """This is a pool's workers, by state and by name."""

    name: str
    total: int
    available: Sequence[str]
    allocated: Sequence[str]
    busy: Sequence[str]
    resting: Sequence[str]
    waiting: int
    workers: dict[str, WorkerView]


class ChildView(View):
    """This is one agent or supervisor, with those under it."""

    id: str
    name: str
    phase: str
    restart: str
    restarts: int
    children: Sequence["ChildView"]


class SpendingView(View):
    """This is what one agent used of one model on one day."""

    day: date = Field(description="In UTC.")
    model: str
    agent: str
    usage: UsageView


def add_routes(router: APIRouter) -> None:
    router.get("/usage")(list_usage)
    router.get("/pool")(get_pool)
    router.get("/supervision")(list_supervised)
    router.get("/signals", **streaming(SignalView))(follow_signals)


async def list_usage(
    ctx: AdminContext,
    since: date | None = None,
    until: date | None = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Page[SpendingView]:
    """Admins only. Tokens and cost by day, model and agent, oldest first. Both days count."""
    rows = await ctx.runtime.spending(tenant=ctx.organization, since=since, until=until)
    return Page[SpendingView].model_validate(page_of(rows, cursor, limit))


async def get_pool(ctx: AdminContext, name: str | None = None) -> PoolView:
    """Admins only. By default, the pool that this API's runs use, or else the first."""
    pools = ctx.runtime.pools
    if (pool := pools.get(name or ctx.services.pool or next(iter(pools), ""))) is None:
        raise NotFound("no such pool is running")
    view = PoolView.model_validate(await pool.status(tenant=ctx.organization))
    hidden = await private_to_others(ctx, filter(None, (w.session for w in view.workers.values())))
    for each in view.workers.values():
        if each.session in hidden:
            each.session = each.workflow = each.role = each.task = each.since = None
    return view


async def list_supervised(
    ctx: AdminContext, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[ChildView]:
    """Admins only. The organization's agents in this process, under their supervisors."""
    own = _own(await ctx.runtime.supervisor.which_children(), ctx.organization)
    shown = [c for c in own if (run_id := _run_in(c.id)) is None or await may_see_run(ctx, run_id)]
    return page_of(shown, cursor, limit)


async def follow_signals(
    ctx: StreamContext,
    after: LastEventId,
    pattern: Annotated[str, Query(max_length=255, description="Such as `tool.*`.")] = "**",
) -> Response:
    """Admins only. The organization's signals in this process. `tail.gap` marks missed ones.

    Those of other people's private conversations are left out.
    """
    ctx.require_admin()
    tail = ctx.services.tails.get(ctx.organization, pattern)
    start = after or tail.last_id

    async def events() -> Events:
        is_shown: dict[str, bool] = {}
        async with aclosing(tail.read(start)) as signals:
            async for id, signal in signals:
                if signal is not None and (run_id := _run_of(signal)) is not None:
                    if run_id not in is_shown:
                        if len(is_shown) >= _REMEMBERED_RUNS:
                            is_shown.clear()
                        is_shown[run_id] = await may_see_run(ctx, run_id)
                    if not is_shown[run_id]:
                        continue
                now = moment(ctx.runtime.clock.now())
                gap = SignalView(type="tail.gap", time=now, data={})
                yield id, gap if signal is None else signal_view(signal)

    return event_stream(ctx, events(), start=start)


def _run_of(signal: Signal) -> str | None:
    """A pool names a run as its workflow, and the signals about its actors give their ids."""
    ids = (getattr(signal.data, name, None) for name in ("workflow", "agent_id", "id"))
    return signal.run_id or next(filter(None, map(_run_in, ids)), None)


def _run_in(id: object) -> str | None:
    """The id of a run's actor begins with the run's."""
    return found[0] if isinstance(id, str) and (found := _RUN_ID.match(id)) else None


def _own(children: Iterable[Any], organization: str) -> list[ChildView]:
    """A supervisor belongs to the host, and is shown only above something of the caller's."""
    return [
        ChildView(
            id=child.id,
            name=child.name,
            phase=child.phase,
            restart=child.restart,
            restarts=child.restarts,
            children=below,
        )
        for child in children
        if (below := _own(child.children, organization))
        or (child.tenant == organization and not child.children)
    ]
