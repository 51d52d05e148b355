"""The gateway gets each request answered: it finds the endpoint, waits, retries and falls back."""

import asyncio
import os
import random
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from greenroom.base.clock import Clock
from greenroom.base.errors import MissingExtra
from greenroom.base.frozen import FrozenDict
from greenroom.base.log import logger
from greenroom.base.settings import ModelSettings
from greenroom.base.turnstile import Turnstile
from greenroom.models.attachments import without_refused
from greenroom.models.directory import DEFAULT, Directory
from greenroom.models.endpoint import LOOPBACK_ONLY, Endpoint, EndpointFactory
from greenroom.models.events import Listener, ModelRetry
from greenroom.models.failures import Failure
from greenroom.models.model import ModelError, ModelReply, ModelRequest, Stream
from greenroom.models.permits import Permits, Route
from greenroom.models.prices import Price, Prices
from greenroom.models.protocols import anthropic, chat, gemini, responses
from greenroom.models.protocols.attempt import Attempt
from greenroom.models.protocols.choice import deployment_of, plan_attempt
from greenroom.models.protocols.reader import ReplyReader
from greenroom.models.refusals import LASTING, Feature, rules_for
from greenroom.models.retry import RateLimitWaits, Retry, account

if TYPE_CHECKING:
    from greenroom.models.transport.exchange import Transport

_NO_MODEL = "no model is named; pass model=, or for the default endpoint set GREENROOM_MODEL"
_NO_SETTINGS = ModelSettings()
_NOTHING: frozenset[Feature] = frozenset()
_MAX_REMEMBERED = 1024
_MAX_DETAIL = 500


@dataclass(frozen=True, slots=True)
class WireProtocol:
    """A wire protocol is a writer of requests and a reader of replies."""

    write: Callable[[Attempt], bytes]
    reader: type[ReplyReader]


PROTOCOLS = FrozenDict(
    chat=WireProtocol(chat.write, chat.Reader),
    responses=WireProtocol(responses.write, responses.Reader),
    anthropic=WireProtocol(anthropic.write, anthropic.Reader),
    gemini=WireProtocol(gemini.write, gemini.Reader),
)


@dataclass(slots=True)
class _Target:
    """A target is one of a request's endpoints, and whoever follows the request there."""

    name: str
    endpoint: Endpoint
    route: Route
    stream: Stream | None
    listener: Listener | None
    has_announced_wait: bool = False

    def reader(self, attempt: Attempt) -> ReplyReader:
        return PROTOCOLS[attempt.protocol].reader(attempt, self.stream, self.listener)

    def describe(self, failure: Failure) -> str:
        return " ".join(self.endpoint.redact(failure.detail)[:_MAX_DETAIL].split())

    def announce(self, failure: Failure, wait: float = 0.0, change: str | None = None) -> None:
        self.has_announced_wait |= wait > 0
        if self.listener is not None:
            self.listener(ModelRetry(self.name, failure.kind, self.describe(failure), wait, change))


class Gateway:
    """The gateway is the `Model` that asks providers. Use it from one event loop.

    gateway = Gateway(Endpoint("http://localhost:8000/v1", model="small"))
    """

    def __init__(
        self,
        default: Endpoint | None = None,
        endpoints: Mapping[str, Endpoint] | EndpointFactory | None = None,
        *,
        model: str | None = None,
        clock: Clock | None = None,
        max_requests: int | Permits | None = None,
        retry: Retry | None = None,
        prices: Mapping[str, Price] | None = None,
    ) -> None:
        """`model` is asked for when neither a request nor its endpoint names one."""
        self._model = model
        self._clock = clock or Clock()
        self._retry = retry or Retry()
        self._directory = Directory(default, endpoints, self._clock)
        self._permits = max_requests if isinstance(max_requests, Permits) else Permits(max_requests)
        self._waits = RateLimitWaits(self._clock, self._retry)
        self.prices = Prices(prices or {}, self._clock)
        self._refused: dict[Hashable, frozenset[Feature]] = {}
        self._transport: Transport | None = None
        self.turnstile = Turnstile(self._clock, per_turn=1)
        """Responses pass it, so it has a queue when the event loop is behind with them."""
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

    def default_model(self, endpoints: tuple[str, ...]) -> str | None:
        """Return what a request that names no model is first sent to, if that is known yet."""
        name = endpoints[0] if endpoints else DEFAULT
        return self._directory.model_of(name) or self._model

    async def close(self) -> None:
        self._closed = True
        async with self._loading:
            transport, self._transport = self._transport, None
        if transport is not None:
            await transport.close()

    async def complete(
        self, request: ModelRequest, stream: Stream | None = None, listener: Listener | None = None
    ) -> ModelReply:
        """`listener` hears of retries and, if there is a stream, of reasoning and arguments."""
        names = request.endpoints or (DEFAULT,)
        self._directory.check(names)
        reports: list[str] = []
        failed: tuple[_Target, Failure] | None = None
        self._unanswered += 1
        try:
            for name in names:
                endpoint = await self._directory.find(name, request.scope)
                if endpoint is None:
                    continue
                if failed is not None:
                    failed[0].announce(failed[1], change=f"asks the endpoint {name!r}")
                # A fallback is often another provider, which knows nothing of the model asked for.
                model = (endpoint.model if reports else None) or request.model or endpoint.model
                url = endpoint.base_url if self._directory.has_several else None
                target = _Target(name, endpoint, (request.scope.tenant, url), stream, listener)
                try:
                    return await self._ask(target, model or self._model, request)
                except Failure as failure:
                    reports.append(f"endpoint {name!r}: {target.describe(failure)}")
                    if not (failed := (target, failure))[1].may_fall_back:
                        break
        finally:
            self._unanswered -= 1
        # Raised out here so that it has no __context__, where a key could still be found.
        raise failed[1].as_error("; ".join(reports)) if failed else self._directory.missing(names)

    async def _ask(self, target: _Target, model: str | None, request: ModelRequest) -> ModelReply:
        endpoint = target.endpoint
        if os.environ.get(LOOPBACK_ONLY) and not endpoint.is_loopback:
            detail = f"{endpoint.base_url} is not loopback, and refuse_real_endpoints() is on"
            raise Failure("endpoint_refused", detail)
        if not (model := model or deployment_of(endpoint)):
            raise Failure("no_model", _NO_MODEL)
        own = request.settings
        settings = (own.over(endpoint.settings) if own else endpoint.settings) or _NO_SETTINGS
        # A provider may refuse only some values, so what it refused says nothing about others.
        values = settings.temperature, settings.top_p, settings.reasoning_effort
        key = account(endpoint), model, values, settings.max_output_tokens
        known = self._refused.get(key, _NOTHING)
        first = plan_attempt(request, endpoint, model, settings, known, target.stream is not None)
        reply, last = await self._send_with_retries(target, first)
        if last is not first and (learned := last.refused & LASTING) != known:
            if len(self._refused) >= _MAX_REMEMBERED:
                del self._refused[next(iter(self._refused))]
            self._refused[key] = learned
        return await self.prices.add_cost(reply, model, endpoint.base_url)

    async def _send_with_retries(
        self, target: _Target, attempt: Attempt
    ) -> tuple[ModelReply, Attempt]:
        """Return the reply, and the attempt that got it."""
        endpoint, failures = target.endpoint, 0
        while True:
            try:
                return await self._send(target, attempt), attempt
            except Failure as failure:
                self._check_open()
                if changed := _without_cause(attempt, failure):
                    attempt, change = changed
                    why = target.describe(failure)
                    logger().warning(
                        "a request was changed", model=attempt.model, change=change, why=why
                    )
                    target.announce(failure, change=change)
                    continue
                failures += 1
                if (delay := self._back_off(endpoint, failure, failures)) is None:
                    raise
                if (wait := self._waits.remaining(endpoint)) <= self._retry.max_retry_after:
                    target.announce(failure, max(delay, wait))
            if delay:
                await self._clock.sleep(delay)

    async def _send(self, target: _Target, attempt: Attempt) -> ModelReply:
        transport = self._transport
        if transport is None or not transport.speaks(attempt.protocol):
            transport = await self._load(attempt.protocol)
        await self._acquire_permit(target)
        try:
            # Written only now, so that a long queue does not hold a copy of every history.
            body = PROTOCOLS[attempt.protocol].write(attempt)
            reply = await transport.exchange(attempt, body, target.reader)
            self._waits.answered(target.endpoint)
            return reply
        except Failure as failure:
            if failure.retryable and (failure.retry_after or failure.kind == "rate_limited"):
                self._waits.refused(target.endpoint, failure.retry_after)
            raise
        finally:
            self._permits.release(*target.route)

    def _back_off(self, endpoint: Endpoint, failure: Failure, failures: int) -> float | None:
        """Return the least that this request now waits, or `None` to give up."""
        if not failure.retryable or failure.is_final:
            return None
        if failures < self._retry.attempts:
            is_too_long = self._waits.remaining(endpoint) > self._retry.max_retry_after
            return 0.0 if is_too_long else self._retry.delay(failures)  # Then it fails, saying why.
        if failures > 1:
            failure.detail = f"after {failures} attempts, {failure.detail}"
        return None

    async def _acquire_permit(self, target: _Target) -> None:
        """Return holding a permit, at a moment when the endpoint asks for no wait."""
        endpoint = target.endpoint
        while True:
            while wait := self._waits.remaining(endpoint):
                if wait > self._retry.max_retry_after:
                    detail = f"the provider asks for a wait of {wait:.0f} s, over max_retry_after"
                    raise Failure("rate_limited", detail, is_final=True)
                if not target.has_announced_wait:
                    target.announce(Failure("rate_limited", "the provider asks for a wait"), wait)
                await self._clock.sleep(wait * random.uniform(1.0, 1.1))
            await self._permits.acquire(*target.route)
            if not (self._closed or self._waits.remaining(endpoint)):
                return
            self._permits.release(*target.route)
            self._check_open()

    async def _load(self, protocol: str) -> "Transport":
        async with self._loading:
            self._check_open()
            if self._transport is None:
                self._transport = await asyncio.to_thread(
                    _new_transport, self._clock, self.turnstile
                )
                self._transport.open()
            if not self._transport.speaks(protocol):
                try:
                    await asyncio.to_thread(self._transport.load, protocol)
                except MissingExtra as error:
                    raise Failure("missing_extra", str(error)) from None
            return self._transport

    def _check_open(self) -> None:
        if self._closed:
            raise ModelError("gateway_closed", "the gateway is closed", retryable=True) from None


def _without_cause(attempt: Attempt, failure: Failure) -> tuple[Attempt, str] | None:
    """Return an attempt without what the provider refused, and what it does differently."""
    if not failure.is_refusal:
        return None
    if changed := adapt(attempt, failure):
        return changed
    if (noted := without_refused(attempt.request.messages, failure)) is None:
        return None
    request = replace(attempt.request, messages=noted[0])
    return replace(attempt, request=request), f"tells the model that it cannot be shown: {noted[1]}"


def adapt(attempt: Attempt, failure: Failure) -> tuple[Attempt, str] | None:
    """Apply the first rule for a refusal that changes the request. Return it, and the change."""
    rules = [rule for rule in rules_for(failure) if rule.feature not in attempt.refused]
    before = _written(attempt) if rules else None
    for rule in rules if before else ():
        plan = attempt.request, attempt.endpoint, attempt.model, attempt.given_settings
        changed = plan_attempt(*plan, attempt.refused | {rule.feature}, attempt.is_streamed)
        if _written(changed) not in (before, None):
            return changed, rule.change
    return None


def _written(attempt: Attempt) -> bytes | None:
    try:
        return PROTOCOLS[attempt.protocol].write(attempt)
    except Failure:
        return None


def _new_transport(clock: Clock, responses: Turnstile) -> "Transport":
    from greenroom.models.transport.exchange import Transport

    try:
        return Transport(clock, responses)
    except OSError as error:
        detail = f"the trusted certificates could not be read; check SSL_CERT_FILE: {error}"
        raise Failure("connection_failed", detail, is_final=True) from None
