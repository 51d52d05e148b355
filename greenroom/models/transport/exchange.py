"""The transport makes one HTTP exchange, within its limits of time and size."""

import importlib
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress

import aiohttp
import httpx2
from aiohttp.http import HttpProcessingError

from greenroom.base.clock import Clock
from greenroom.base.fairness import current_tenant
from greenroom.base.turnstile import Turnstile
from greenroom.models.endpoint import Endpoint
from greenroom.models.failures import Failure, read_retry_after, refusal
from greenroom.models.model import ModelReply
from greenroom.models.protocols.attempt import Attempt
from greenroom.models.protocols.reader import ReplyReader
from greenroom.models.transport.http import AiohttpClient
from greenroom.models.transport.senders import Response, Sender, connection_failure
from greenroom.models.transport.sse import EventSplitter
from greenroom.models.transport.watchdog import Watchdog

_SDKS = {"chat": "openai", "responses": "openai", "anthropic": "anthropic", "gemini": "gemini"}
_NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError, httpx2.RequestError, OSError)
_MAX_ERROR_BYTES = 64 * 1024
_CROWD = 128  # Requests in flight. Pacing fewer only makes for smaller reads and commits.
_LINGER = 1.0  # A connection can be used again only if its response is read to the very end.


class Transport:
    """A transport is one pool of connections, which the SDKs of all protocols share."""

    def __init__(self, clock: Clock, responses: Turnstile) -> None:
        """This reads certificates from disk: call it off the event loop, and `open` on it."""
        self._clock = clock
        self._responses = responses
        self._watchdogs: set[Watchdog] = set()
        self._http = AiohttpClient(self._admit)
        self._senders: dict[str, Sender] = {}

    def open(self) -> None:
        self._http.open()

    def speaks(self, protocol: str) -> bool:
        return _SDKS[protocol] in self._senders

    def load(self, protocol: str) -> None:
        """Import a protocol's SDK. That takes about a second, so call it off the event loop."""
        module = importlib.import_module(f"{__package__}.{_SDKS[protocol]}_sdk")
        self._senders[_SDKS[protocol]] = module.SdkSender(self._http, self._clock)

    async def close(self) -> None:
        # Closing a session does not wake those who are reading from it.
        for watchdog in self._watchdogs:
            watchdog.trip("the gateway was closed")
        await self._http.aclose()

    async def exchange(
        self, attempt: Attempt, body: bytes, new_reader: Callable[[Attempt], ReplyReader]
    ) -> ModelReply:
        """Send `body` and read the reply, or take back what was streamed and raise `Failure`."""
        endpoint, sender = attempt.endpoint, self._senders[_SDKS[attempt.protocol]]
        watchdog = Watchdog(self._clock, endpoint.timeout)
        self._watchdogs.add(watchdog)
        reader = None  # Until there is a response, as a crowd's readers would slow the collector.
        try:
            async with watchdog:
                response = await sender.post(attempt, body)
                try:
                    reader = new_reader(attempt)
                    if _has_events(response.content_type, attempt.is_streamed):
                        await _read_events(response, endpoint, reader, watchdog)
                    else:
                        reader.add(await _read_whole(response, endpoint.max_response_bytes))
                finally:
                    await response.close()
        except Exception as error:
            failure = _explained(error, sender, endpoint)
            if reader is None:
                raise failure from None
            if not (reader.is_whole and failure.kind in ("connection_failed", "model_timeout")):
                reader.retract()
                raise failure from None
        finally:
            self._watchdogs.discard(watchdog)
        try:
            return reader.build()
        except Failure:
            reader.retract()
            raise

    async def _admit(self, response: aiohttp.ClientResponse) -> None:
        """Pace a crowd's responses. An error is raised here, as an SDK would read all of it."""
        if len(self._watchdogs) > _CROWD:
            await self._responses.wait(current_tenant.get())
        if response.status < 300:
            return
        if response.status < 400:
            target = response.headers.get("location", "")
            raise Failure("bad_request", f"redirected to {target!r}; check base_url")
        body = bytearray()
        with suppress(*_NETWORK_ERRORS):
            while chunk := await response.content.readany():
                body += chunk
                if len(body) > _MAX_ERROR_BYTES:
                    break
        wait = read_retry_after(response.headers, self._clock.now())
        raise refusal(response.status, body.decode(errors="replace"), wait)


def _explained(error: Exception, sender: Sender, endpoint: Endpoint) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, _NETWORK_ERRORS):
        return connection_failure(error)
    if failure := sender.explain(error):
        return failure
    if endpoint.client is None:
        raise error
    # Only the type: code that signs in may put a token in its message.
    return Failure("endpoint_failed", f"the endpoint's client raised {type(error).__name__}")


def _has_events(content_type: str, is_streamed: bool) -> bool:
    """Some servers ignore `stream`, and some label their events as plain text."""
    is_whole = "json" in content_type or "html" in content_type
    return "event-stream" in content_type or (is_streamed and not is_whole)


async def _read_whole(response: Response, limit: int) -> bytes:
    body = bytearray()
    while chunk := await response.read():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)
    return bytes(body).removeprefix(BOM_UTF8)


async def _read_events(
    response: Response, endpoint: Endpoint, reader: ReplyReader, watchdog: Watchdog
) -> None:
    splitter, size = EventSplitter(), 0
    watchdog.allow_silence(endpoint.stall_timeout)
    while chunk := await response.read():
        size += len(chunk)
        if size > endpoint.max_response_bytes:
            raise _too_large(endpoint.max_response_bytes)
        if not reader.done:
            watchdog.note_data()
            reader.add_events(splitter.feed(chunk))
            if reader.done:
                watchdog.allow_silence(_LINGER)
    reader.add_events(splitter.finish())
    if not (reader.done or reader.finish_reason):
        raise Failure("connection_failed", "the stream ended before the reply did")


def _too_large(limit: int) -> Failure:
    return Failure("response_too_large", f"the response is over max_response_bytes={limit}")
