"""This module lists tasks. A2A orders them by last change, and the store by their start."""

from collections.abc import AsyncIterator

from a2a.types import ListTasksRequest, ListTasksResponse
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.task import (
    ListTasksCursor,
    apply_history_length,
    decode_list_tasks_cursor,
    encode_list_tasks_cursor,
    validate_history_length,
    validate_page_size,
)

from greenroom import InvalidInput, RunInfo
from greenroom.a2a.server.context import RequestContext
from greenroom.a2a.server.views import STATES, artifacts_of, task_of

MOST_RUNS_SEARCHED = 10_000

_BATCH = 500


async def list_tasks(ctx: RequestContext, request: ListTasksRequest) -> ListTasksResponse:
    validate_history_length(request)
    size = request.page_size if request.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
    validate_page_size(size)
    after = decode_list_tasks_cursor(request.page_token) if request.page_token else None
    if request.page_token and after is None:
        raise InvalidInput("that pageToken is not one that this server gave out")
    since = request.status_timestamp_after.ToNanoseconds()
    places = [
        place
        async for info in _candidates(ctx, request)
        if ctx.may_see(info) and ((place := _place(info)).timestamp_ns or 0) >= since
    ]
    rest = [place for place in places if after is None or place.sort_key() < after.sort_key()]
    rest.sort(key=ListTasksCursor.sort_key, reverse=True)
    response = ListTasksResponse(page_size=size, total_size=len(places))
    if len(rest) > size:
        response.next_page_token = encode_list_tasks_cursor(rest[size - 1])
    wants_history = request.history_length > 0 or not request.HasField("history_length")
    for place in rest[:size]:
        run, info = await ctx.find(place.task_id)
        task = task_of(info, await run.entries() if wants_history else ())
        if request.include_artifacts:
            task.artifacts.extend(await artifacts_of(ctx, info, room=0))
        response.tasks.append(apply_history_length(task, request))
    return response


async def _candidates(ctx: RequestContext, request: ListTasksRequest) -> AsyncIterator[RunInfo]:
    status = next((name for name, state in STATES.items() if state == request.status), None)
    if request.status and status is None:
        return
    before = None
    for _ in range(MOST_RUNS_SEARCHED // _BATCH):
        batch = await ctx.served.runtime.list_runs(
            tenant=ctx.caller.organization,
            status=status,  # type: ignore[arg-type]
            session=ctx.own(request.context_id) if request.context_id else None,
            before=before,
            limit=_BATCH,
        )
        for info in batch:
            yield info
        if len(batch) < _BATCH:
            return
        before = batch[-1].id


def _place(info: RunInfo) -> ListTasksCursor:
    """To the millisecond, as the task's status shows it."""
    return ListTasksCursor(int(info.updated_at * 1000) * 1_000_000, info.id)
