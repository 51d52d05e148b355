"""Runs, and the pauses that wait for a person."""

from fnmatch import fnmatchcase
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from greenroom import NotFound, Run, RunInfo, Scope
from greenroom.web.answers import PauseAnswer
from greenroom.web.ownership import (
    MAX_OWN_NAME,
    may_see,
    private_name,
    run_metadata,
    session_for,
    visible_run,
)
from greenroom.web.routes.conversations import Wait
from greenroom.web.run_views import PauseView, RunDetail, RunStatus, RunView, run_detail, run_view
from greenroom.web.schema import (
    PAGE_SIZE,
    Body,
    Cursor,
    Limit,
    Name,
    Page,
    Text,
    View,
    offset_of,
    page_of,
)
from greenroom.web.signal_views import SignalView, signal_view
from greenroom.web.streams import Events, LastEventId, event_stream, streaming
from greenroom.web.visit import StreamVisit, Visit

RunId = Annotated[str, Path(alias="runId")]
OwnName = Annotated[str, Field(min_length=1, max_length=MAX_OWN_NAME)]

_MOST_PAGES_SEARCHED = 10


class NewRun(Body):
    agent: Name
    prompt: Text
    session: OwnName | None = Field(None, description="Shares history with the caller's own runs.")
    idempotency_key: OwnName | None = None


class DefinitionView(View):
    name: str
    description: str


def add_routes(router: APIRouter) -> None:
    waited: dict[int | str, Any] = {200: {"model": RunView, "description": "With `wait`"}}
    router.get("/definitions")(list_definitions)
    router.get("/runs")(list_runs)
    router.post("/runs", status_code=202, responses=waited)(start_run)
    router.get("/runs/{runId}")(get_run)
    router.post("/runs/{runId}/cancel")(cancel_run)
    router.post("/runs/{runId}/answer", status_code=202, responses=waited)(answer_run)
    signals = streaming(SignalView, nothing_left="The run has ended, and has no later signal.")
    router.get("/runs/{runId}/events", **signals)(follow_run)
    router.get("/pauses")(list_pauses)


async def list_definitions(
    visit: Visit, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[DefinitionView]:
    """The agents that `POST /runs` can start."""
    return page_of(_startable(visit), cursor, limit)


async def list_runs(
    visit: Visit,
    status: RunStatus | None = None,
    session: Annotated[str | None, Query(description="Yours, or a conversation's id.")] = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Page[RunView]:
    """Newest first. A member's page may be short, or empty, and still have a next."""
    if cursor:
        await visit.runtime.get_run(cursor, tenant=visit.organization)
    session = await session_for(visit, session)
    shown: list[RunView] = []
    for _ in range(_MOST_PAGES_SEARCHED):
        found = await visit.runtime.list_runs(
            tenant=visit.organization,
            status=status,
            session=session,
            before=cursor or None,
            limit=limit + 1,
        )
        for info in found:
            if len(shown) == limit:
                return Page(items=shown, next_cursor=cursor)
            cursor = info.id
            if await may_see(visit, info):
                shown.append(run_view(info))
        if len(found) <= limit:
            return Page(items=shown)
    return Page(items=shown, next_cursor=cursor)


async def start_run(visit: Visit, body: NewRun, response: Response, wait: Wait = False) -> RunView:
    """Start one of `definitions`. The run goes on if the caller leaves."""
    if body.agent not in (each.name for each in _startable(visit)):
        raise NotFound(f"there is no agent {body.agent!r:.60} to start; see GET /definitions")
    visit.count_run()
    run = await visit.runtime.start(
        body.agent,
        body.prompt,
        tenant=visit.organization,
        session=private_name(visit.caller, body.session),
        idempotency_key=private_name(visit.caller, body.idempotency_key),
        metadata=run_metadata(visit.caller),
        pool=visit.services.pool,
    )
    return await _shown(run, response, wait=wait)


async def get_run(visit: Visit, id: RunId) -> RunDetail:
    """The run, and each of its agents with their messages, tool calls and tokens."""
    run, info = await visible_run(visit, id)
    return run_detail(info, await run.entries())


async def cancel_run(visit: Visit, id: RunId) -> RunView:
    """Answers when the whole tree has ended. A run that had ended stays as it was."""
    run, _ = await visible_run(visit, id)
    await run.cancel()
    return run_view(await run.info())


async def answer_run(
    visit: Visit, id: RunId, body: PauseAnswer, response: Response, wait: Wait = False
) -> RunView:
    """Answer a question or an approval. Only admins approve."""
    run, _ = await visible_run(visit, id)
    await run.answer(body.pause_id, body.given_by(visit), by=visit.caller.user)
    return await _shown(run, response, wait=wait)


async def follow_run(visit: StreamVisit, id: RunId, after: LastEventId) -> Response:
    """The run's signals until it ends or waits. A 204 once an ended run has no more."""
    run, info = await visible_run(visit, id)
    sequence = offset_of(after)
    if _has_ended(info) and not await run.entries(sequence):
        return Response(status_code=204)  # Which tells a browser to stop reconnecting.

    async def events() -> Events:
        async for signal in run.signals(sequence):
            yield signal.sequence, signal_view(signal)

    return event_stream(visit, events())


async def list_pauses(
    visit: Visit, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[PauseView]:
    """The questions and approvals that wait for an answer, oldest first."""
    pauses = await visit.runtime.list_pauses(tenant=visit.organization)
    hidden = set()
    for run_id in () if visit.caller.is_admin else {pause.run_id for pause in pauses}:
        try:
            await visible_run(visit, run_id)
        except NotFound:
            hidden.add(run_id)
    shown = [PauseView.model_validate(each) for each in pauses if each.run_id not in hidden]
    return page_of(shown, cursor, limit)


def _startable(visit: Visit) -> list[DefinitionView]:
    scope = Scope(visit.organization, metadata=run_metadata(visit.caller))
    return [
        DefinitionView.model_validate(definition)
        for definition in visit.runtime.registry.list(scope)
        if any(fnmatchcase(definition.name, pattern) for pattern in visit.services.agents)
    ]


async def _shown(run: Run[Any], response: Response, *, wait: bool) -> RunView:
    if wait:
        await run.result()
        response.status_code = 200
    return run_view(await run.info())


def _has_ended(info: RunInfo) -> bool:
    return info.status in ("completed", "failed", "cancelled")
