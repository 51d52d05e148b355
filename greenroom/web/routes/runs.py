"""These routes serve runs, and the pauses that wait for a person."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from greenroom import Conflict, File, NotFound, Run, RunInfo
from greenroom.web.answers import PauseAnswer
from greenroom.web.context import Context, StreamContext
from greenroom.web.ownership import (
    MAX_OWN_NAME,
    may_see_run,
    owner_of,
    private_name,
    run_metadata,
    session_for,
    startable,
    visible_run,
    visible_runs,
)
from greenroom.web.routes.conversations import Wait
from greenroom.web.run_views import (
    ENDED,
    PauseView,
    RunDetail,
    RunStatus,
    RunView,
    agent_names,
    run_detail,
    run_view,
)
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
from greenroom.web.uploads import as_prompt_file, takes_files_and, uploaded_with

RunId = Annotated[str, Path(alias="runId")]
OwnName = Annotated[str, Field(min_length=1, max_length=MAX_OWN_NAME)]

_MOST_PAGES_SEARCHED = 10


class NewRun(Body):
    """This is a prompt for an agent, which starts a run."""

    agent: Name
    prompt: Text
    session: OwnName | None = Field(None, description="Shares history with the caller's own runs.")
    idempotency_key: OwnName | None = None
    when_busy: Literal["queue", "reject", "steer"] = Field(
        "queue", description="With `steer`, a run that has the session reads the prompt."
    )


class NewMessage(Body):
    """This is a message for a run that works or waits."""

    text: Text
    agent_path: Text | None = Field(None, description="A sub-agent's. By default, the run's agent.")
    idempotency_key: OwnName | None = None


class DefinitionView(View):
    """This is an agent that a run can be started with."""

    name: str
    description: str


def add_routes(router: APIRouter) -> None:
    waited: dict[int | str, Any] = {200: {"model": RunView, "description": "With `wait`"}}
    router.get("/definitions")(list_definitions)
    router.get("/runs")(list_runs)
    router.post("/runs", status_code=202, responses=waited)(start_run)
    form = takes_files_and(NewRun)
    post = router.post("/runs/with-files", status_code=202, responses=waited, openapi_extra=form)
    post(start_run_with_files)
    router.get("/runs/{runId}")(get_run)
    router.post("/runs/{runId}/cancel")(cancel_run)
    router.post("/runs/{runId}/answer", status_code=202, responses=waited)(answer_run)
    router.post("/runs/{runId}/messages", status_code=202, responses=waited)(send_to_run)
    router.post("/runs/{runId}/retry", status_code=202, responses=waited)(retry_run)
    signals = streaming(SignalView, nothing_left="The run has ended, and has no later signal.")
    router.get("/runs/{runId}/events", **signals)(follow_run)
    router.get("/pauses")(list_pauses)


async def list_definitions(
    ctx: Context, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[DefinitionView]:
    """The agents that `POST /runs` can start."""
    definitions = startable(ctx.runtime, ctx.caller, ctx.services.agents).values()
    return page_of([DefinitionView.model_validate(each) for each in definitions], cursor, limit)


async def list_runs(
    ctx: Context,
    status: RunStatus | None = None,
    session: Annotated[str | None, Query(description="Yours, or a conversation's id.")] = None,
    q: Annotated[str, Query(max_length=200, description="Text in its `prompt`, agent or id.")] = "",
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Page[RunView]:
    """Newest first. A filtered page may be short, or empty, and still have a next."""
    if cursor:
        await ctx.runtime.get_run(cursor, tenant=ctx.organization)
    session = await session_for(ctx, session)
    words = q.casefold().split()
    batch = max(limit, 200) if words else limit
    shown: list[RunView] = []
    for _ in range(_MOST_PAGES_SEARCHED):
        found = await ctx.runtime.list_runs(
            tenant=ctx.organization,
            status=status,
            session=session,
            before=cursor or None,
            limit=batch + 1,
        )
        matches = [each for each in found if _has_words(each, words)]
        wanted = {each.id for each in await visible_runs(ctx, matches)}
        for info in found:
            if len(shown) == limit:
                return Page(items=shown, next_cursor=cursor)
            cursor = info.id
            if info.id in wanted:
                shown.append(run_view(info))
        if len(found) <= batch:
            return Page(items=shown)
    return Page(items=shown, next_cursor=cursor)


async def start_run(ctx: Context, body: NewRun, response: Response, wait: Wait = False) -> RunView:
    """Start one of `definitions`. The run goes on if the caller leaves."""
    return await _shown(await _start(ctx, body, []), response, wait=wait)


async def start_run_with_files(
    ctx: Context, request: Request, response: Response, wait: Wait = False
) -> RunView:
    """Start a run from a form with the same fields, and images, PDFs or text files."""
    async with uploaded_with(NewRun, request) as (body, uploads):
        files = [await as_prompt_file(each) for each in uploads]
    return await _shown(await _start(ctx, body, files), response, wait=wait)


async def _start(ctx: Context, body: NewRun, files: list[File]) -> Run[Any]:
    check_startable(ctx, body.agent)
    ctx.count_run()
    return await ctx.runtime.start(
        body.agent,
        [body.prompt, *files] if files else body.prompt,
        tenant=ctx.organization,
        session=private_name(ctx.caller, body.session),
        idempotency_key=private_name(ctx.caller, body.idempotency_key),
        metadata=run_metadata(ctx.caller),
        pool=ctx.services.pool,
        when_busy=body.when_busy,
    )


async def get_run(ctx: Context, id: RunId) -> RunDetail:
    """The run, and each of its agents with their messages, tool calls and tokens."""
    run, info = await visible_run(ctx, id)
    entries, pauses = await run.entries(), []
    if info.status not in ENDED:
        pauses = [p for p in await ctx.runtime.list_pauses(tenant=run.tenant) if p.run_id == id]
    return run_detail(info, entries, pauses)


async def cancel_run(ctx: Context, id: RunId) -> RunView:
    """Answers when the whole tree has ended. A run that had ended stays as it was."""
    run, _ = await visible_run(ctx, id)
    await run.cancel()
    return run_view(await run.info())


async def answer_run(
    ctx: Context, id: RunId, body: PauseAnswer, response: Response, wait: Wait = False
) -> RunView:
    """Answer a question or an approval. Only admins approve."""
    run, _ = await visible_run(ctx, id)
    await run.answer(body.pause_id, body.given_by(ctx), by=ctx.caller.user)
    return await _shown(run, response, wait=wait)


async def send_to_run(
    ctx: Context, id: RunId, body: NewMessage, response: Response, wait: Wait = False
) -> RunView:
    """Give a message to a run that works or waits. A 409 if it has ended."""
    run = await _run_to_continue(ctx, id)
    key = private_name(ctx.caller, body.idempotency_key)
    await run.send(body.text, agent_path=body.agent_path, by=ctx.caller.user, message_id=key)
    return await _shown(run, response, wait=wait)


async def retry_run(ctx: Context, id: RunId, response: Response, wait: Wait = False) -> RunView:
    """Start a run that continues a failed one. Asking again gives the same run."""
    return await _shown(await (await _run_to_continue(ctx, id)).retry(), response, wait=wait)


async def follow_run(ctx: StreamContext, id: RunId, after: LastEventId) -> Response:
    """The run's signals until it ends or waits. A 204 once an ended run has no more."""
    run, info = await visible_run(ctx, id)
    sequence = offset_of(after)
    if info.status in ENDED and not await run.entries(sequence):
        return Response(status_code=204)  # Which tells a browser to stop reconnecting.

    async def events() -> Events:
        async for signal in run.signals(sequence):
            yield signal.sequence, signal_view(signal)

    return event_stream(ctx, events())


async def list_pauses(
    ctx: Context, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[PauseView]:
    """The questions and approvals that wait for an answer, oldest first."""
    pauses = await ctx.runtime.list_pauses(tenant=ctx.organization)
    visible = {id for id in {pause.run_id for pause in pauses} if await may_see_run(ctx, id)}
    shown = [PauseView.model_validate(each) for each in pauses if each.run_id in visible]
    return page_of(shown, cursor, limit)


def check_startable(ctx: Context, agent: str) -> None:
    if agent not in startable(ctx.runtime, ctx.caller, ctx.services.agents):
        raise NotFound(f"there is no agent {agent!r:.60} to start; see GET /definitions")


def _has_words(info: RunInfo, words: list[str]) -> bool:
    text = f"{info.prompt} {info.agent} {agent_names(info).get(info.agent, '')} {info.id}"
    return all(word in text.casefold() for word in words)


async def _run_to_continue(ctx: Context, id: str) -> Run[Any]:
    """A run of a conversation or of the host has grants and records that are not the caller's."""
    run, info = await visible_run(ctx, id)
    if owner_of(info) is None:
        raise Conflict(f"run {id} was not started by POST /runs, so it cannot be continued here")
    ctx.count_run()
    return run


async def _shown(run: Run[Any], response: Response, *, wait: bool) -> RunView:
    if wait:
        await run.result()
        response.status_code = 200
    return run_view(await run.info())
