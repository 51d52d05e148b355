"""Gets each request answered: finds its endpoint, waits its turn, retries and falls back."""

import asyncio
import os
import random
import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

from greenroom.base.clock import Clock
from greenroom.models.directory import DEFAULT, Directory
from greenroom.models.endpoint import LOOPBACK_ONLY, Endpoint, EndpointFactory
from greenroom.models.failures import Failure
from greenroom.models.model import ModelError, ModelReply, ModelRequest, Stream
from greenroom.models.output import Output
from greenroom.models.permits import Permits, Route
from greenroom.models.protocols.chat import ReplyBuilder, write_body, write_headers
from greenroom.models.retry import RateLimitWaits, Retry, account

if TYPE_CHECKING:
    from greenroom.models.transport.exchange import Transport

# The fault is in the request, so another endpoint would be paid to find the same.
_NO_FALLBACK = frozenset({"bad_request", "context_overflow"})
_ABOUT_SCHEMAS = re.compile(r"response[_ ]format|json[_ ]schema", re.IGNORECASE)
_NO_MODEL = "no model is named; pass model=, or for the default endpoint set GREENROOM_MODEL"
_MAX_REMEMBERED = 1024
_MAX_DETAIL = 500


class Gateway:
    """A `Model` that asks OpenAI-compatible endpoints. Use it from one event loop."""

    def __init__(
        self,
        default: Endpoint | None = None,
        endpoints: Mapping[str, Endpoint] | EndpointFactory | None = None,
        *,
        model: str | None = None,
        clock: Clock | None = None,
        max_requests: int | Permits | None = None,
        retry: Retry | None = None,
    ) -> None:
        """`model` is asked for when neither a request nor its endpoint names one."""
        self._model = model
        self._clock = clock or Clock()
        self._retry = retry or Retry()
        self._directory = Directory(default, endpoints, self._clock)
        self._permits = max_requests if isinstance(max_requests, Permits) else Permits(max_requests)
        self._waits = RateLimitWaits(self._clock, self._retry)
        self._without_schemas: set[Hashable] = set()
        self._transport: Transport | None = None
        self._loading = asyncio.Lock()
        self._unanswered = 0
        self._closed = False

    @property
    def in_flight(self) -> int:
        return self._permits.held

    @property
    def waiting(self) -> int:
        """Requests that wait for a permit, for their endpoint or for a back-off to end."""
        return self._unanswered - self._permits.held

    def may_serve(self, endpoint: str, *, with_own_model: bool = False) -> bool:
        return self._directory.may_have(endpoint, with_model=with_own_model and not self._model)

    async def close(self) -> None:
        self._closed = True
        async with self._loading:
            transport, self._transport = self._transport, None
        if transport is not None:
            await transport.close()

    async def complete(self, request: ModelRequest, stream: Stream | None = None) -> ModelReply:
        names = request.endpoints or (DEFAULT,)
        self._directory.check(names)
        self._unanswered += 1
        try:
            return await self._ask_in_order(names, request, stream)
        finally:
            self._unanswered -= 1

    async def _ask_in_order(
        self, names: tuple[str, ...], request: ModelRequest, stream: Stream | None
    ) -> ModelReply:
        reports: list[str] = []
        error = None
        for name in names:
            endpoint = await self._directory.find(name, request.scope)
            if endpoint is None:
                continue
            # A fallback is often another provider, which knows nothing of the model asked for.
            model = (endpoint.model if reports else None) or request.model or endpoint.model
            try:
                return await self._ask(endpoint, model or self._model, request, stream)
            except Failure as failure:
                detail = " ".join(endpoint.redact(failure.detail)[:_MAX_DETAIL].split())
                reports.append(f"endpoint {name!r}: {detail}")
                error = failure.as_error("; ".join(reports))
            if error.kind in _NO_FALLBACK:
                break
        # Raised out here so that it has no __context__, where a key could still be found.
        raise error or self._directory.missing(names)

    async def _ask(
        self, endpoint: Endpoint, model: str | None, request: ModelRequest, stream: Stream | None
    ) -> ModelReply:
        if os.environ.get(LOOPBACK_ONLY) and not endpoint.is_loopback:
            detail = f"{endpoint.base_url} is not loopback, and refuse_real_endpoints() is on"
            raise Failure("endpoint_refused", detail)
        if not model:
            raise Failure("no_model", _NO_MODEL)
        if request.output_schema is None:
            return await self._send_with_retries(endpoint, model, request, None, stream)

        mode, key = endpoint.structured_output, (account(endpoint), model)
        if mode == "json_schema" or (mode == "auto" and key not in self._without_schemas):
            output = Output(request.output_schema, request.tools, by_tool=False)
            try:
                return await self._send_with_retries(endpoint, model, request, output, stream)
            except Failure as failure:
                unsupported = failure.kind == "bad_request" and _ABOUT_SCHEMAS.search(
                    failure.detail
                )
                if not (unsupported and mode == "auto"):
                    raise
            if len(self._without_schemas) >= _MAX_REMEMBERED:
                self._without_schemas.pop()
            self._without_schemas.add(key)
        output = Output(request.output_schema, request.tools, by_tool=True)
        return await self._send_with_retries(endpoint, model, request, output, stream)

    async def _send_with_retries(
        self,
        endpoint: Endpoint,
        model: str,
        request: ModelRequest,
        output: Output | None,
        stream: Stream | None,
    ) -> ModelReply:
        streamed, failures = stream is not None, 0
        headers = write_headers(request, endpoint)
        route = request.scope.tenant, endpoint.base_url if self._directory.has_several else None
        while True:
            transport = await self._acquire_permit(endpoint, route)
            builder = ReplyBuilder(model, output, stream)
            try:
                # Written only now, so that a long queue does not hold a copy of every history.
                body = write_body(request, endpoint, model, output, streamed=streamed)
                await transport.exchange(endpoint, headers, body, builder, streamed=streamed)
                self._waits.answered(endpoint)
                return builder.build()
            except Failure as failure:
                builder.retract()
                self._check_open()
                failures += 1
                delay = self._back_off(endpoint, failure, failures)
                if delay is None:
                    raise
            finally:
                self._permits.release(*route)
            if delay:
                await self._clock.sleep(delay)

    def _back_off(self, endpoint: Endpoint, failure: Failure, failures: int) -> float | None:
        """Return the least that this request now waits, or `None` to give up."""
        if not failure.retryable:
            return None
        delay = self._retry.delay(failures)
        if failure.retry_after or failure.kind == "rate_limited":
            self._waits.refused(endpoint, failure.retry_after)
            if self._waits.remaining(endpoint) > self._retry.max_retry_after:
                delay = 0.0  # The next turn fails at once, and says why.
        if failures < self._retry.attempts:
            return delay
        if failures > 1:
            failure.detail = f"after {failures} attempts, {failure.detail}"
        return None

    async def _acquire_permit(self, endpoint: Endpoint, route: Route) -> "Transport":
        """Return holding a permit, at a moment when the endpoint is not on hold."""
        transport = self._transport or await self._load()
        while True:
            while hold := self._waits.remaining(endpoint):
                if hold > self._retry.max_retry_after:
                    detail = f"the provider asks for a wait of {hold:.0f} s, over max_retry_after"
                    raise Failure("rate_limited", detail)
                await self._clock.sleep(hold * random.uniform(1.0, 1.1))
            await self._permits.acquire(*route)
            if not (self._closed or self._waits.remaining(endpoint)):
                return transport
            self._permits.release(*route)
            self._check_open()

    async def _load(self) -> "Transport":
        async with self._loading:
            self._check_open()
            if self._transport is None:
                self._transport = await asyncio.to_thread(_new_transport, self._clock)
                self._transport.open()
            return self._transport

    def _check_open(self) -> None:
        if self._closed:
            raise ModelError("gateway_closed", "the gateway is closed", retryable=True) from None


def _new_transport(clock: Clock) -> "Transport":
    from greenroom.models.transport.exchange import Transport

    try:
        return Transport(clock)
    except OSError as error:
        detail = f"the trusted certificates could not be read; check SSL_CERT_FILE: {error}"
        raise Failure("connection_failed", detail) from None
