"""This module sends server-sent events, each a JSON object with a `type`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Depends, Header, Query, Response
from pydantic import BaseModel
from sse_starlette import EventSourceResponse

from greenroom import Clock, GreenroomError
from greenroom.web.caller import Caller
from greenroom.web.context import Context
from greenroom.web.errors import ErrorView, describe, error_content
from greenroom.web.json_pieces import json_pieces
from greenroom.web.schema import View

T = TypeVar("T")

Event = tuple[object | None, BaseModel]
"""Its id, if a client can resume from it, and its data."""
Events = AsyncGenerator[Event, None]

RECHECK_SECONDS = 5.0
STALLED_SECONDS = 60.0
_PING_SECONDS = 15.0
_RETRY_MILLISECONDS = 1000
_MEDIA_TYPE = "text/event-stream"
_ID = r"^[0-9a-z-]{0,40}$"


class ErrorEvent(View):
    """This is the last event of a stream that failed."""

    type: Literal["error"] = "error"
    error: ErrorView


class _InJsonText:
    """This marks a field as JSON inside text, for the OpenAPI document."""

    def __get_pydantic_json_schema__(self, schema: Any, describe: Any) -> dict[str, Any]:
        text = {"type": "string", "contentMediaType": "application/json"}
        return {**text, "contentSchema": describe(schema)}


class SentEvent(BaseModel, Generic[T]):
    """This is an event as it is sent, with its data as JSON text."""

    id: str = ""
    data: Annotated[T, _InJsonText()]


async def _last_event_id(
    header: Annotated[str | None, Header(alias="Last-Event-ID", pattern=_ID)] = None,
    after: Annotated[
        str | None, Query(pattern=_ID, description="In place of `Last-Event-ID`.")
    ] = None,
) -> str | None:
    # A browser that reconnects sends its first URL again, so the header is the later of the two.
    return header or after


LastEventId = Annotated[str | None, Depends(_last_event_id)]


def event_stream(ctx: Context, events: Events, *, start: str | None = None) -> Response:
    """It ends when the client leaves, its credentials lapse, or Uvicorn is told to stop."""
    return send_events(events, ctx.caller, ctx.runtime.clock, start=start)


def send_events(
    events: Events,
    caller: Caller,
    clock: Clock,
    *,
    start: str | None = None,
    error_event: Callable[[ErrorView], BaseModel] = lambda error: ErrorEvent(error=error),
    on_leave: Callable[[], Awaitable[object]] | None = None,
) -> Response:
    """`on_leave` is awaited if it is the client that ends the stream."""
    is_sent = False

    async def wire() -> AsyncIterator[Any]:
        nonlocal is_sent
        try:
            async with aclosing(_on_the_wire(events, caller, clock, start)) as pieces:
                async for piece in pieces:
                    yield piece
        except Exception as error:
            yield {"data": error_event(describe(error)[1]).model_dump_json(by_alias=True)}
        is_sent = True

    async def on_disconnect(_: object) -> None:
        # A server also reports the end of a whole response as a disconnect.
        if on_leave is not None and not is_sent:
            with suppress(GreenroomError):  # Nobody is left to tell.
                await on_leave()

    return EventSourceResponse(
        wire(),
        sep="\n",
        ping=0,  # The library's own could fall between the pieces of an event.
        send_timeout=STALLED_SECONDS,
        client_close_handler_callable=on_disconnect,
    )


def streaming(data: Any, *, nothing_left: str | None = None) -> dict[str, Any]:
    """The options by which OpenAPI describes a route whose events hold `data`."""

    class Described(Response):
        """This gives the OpenAPI document a stream's media type."""

        media_type = _MEDIA_TYPE

    event = {
        "model": SentEvent[data | ErrorEvent],
        "description": "The schema is that of one event.",
        "content": {_MEDIA_TYPE: {"schema": {"type": "object"}}},
    }
    # Left to itself, FastAPI would give the default error the stream's media type too.
    responses = {200: event, "default": error_content()}
    if nothing_left:
        responses[204] = {"description": nothing_left}
    return {"response_class": Described, "responses": responses}


async def until_lapsed(caller: Caller, clock: Clock) -> None:
    """Return once the caller's credentials are no longer valid."""
    while True:
        # All streams ask at the same moments, so that `KeyAccess` needs one query for them.
        await clock.sleep(RECHECK_SECONDS - clock.now() % RECHECK_SECONDS)
        if caller.is_still_valid is not None and not await caller.is_still_valid():
            return


async def _on_the_wire(
    events: Events, caller: Caller, clock: Clock, start: str | None
) -> AsyncGenerator[Any, None]:
    # With no data this is not an event, but a browser that hears no more resumes from its id.
    yield {"id": start, "retry": _RETRY_MILLISECONDS, "comment": "open"}
    lapse = asyncio.create_task(until_lapsed(caller, clock))
    following: asyncio.Future[Event | None] | None = None
    try:
        while True:
            following = asyncio.ensure_future(anext(events, None))
            while not await _either(following, lapse):
                yield {"comment": "ping"}  # Proxies close a connection that stays silent.
            if (event := lapse.result() if lapse.done() else following.result()) is None:
                return
            id, data = event
            head = "data: " if id is None else f"id: {id}\ndata: "
            for piece in json_pieces(data, head.encode(), b"\n\n"):
                yield piece
    finally:
        lapse.cancel()
        if following is None or not following.cancel():  # Cancelling it closes `events` too.
            await events.aclose()


async def _either(*work: asyncio.Future[Any]) -> bool:
    done, _ = await asyncio.wait(work, timeout=_PING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)
