"""These limits say how much a caller may send, and how often."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from fastapi import Request
from pydantic import SkipValidation
from pydantic_core import from_json
from starlette.types import Message

from greenroom import Clock, Runtime
from greenroom.base.checks import PositiveCount, check_fields
from greenroom.base.fairness import TenantSlots, current_tenant
from greenroom.web.caller import Caller
from greenroom.web.errors import ApiError

_MINUTE = 60
_MAX_FIELDS = 100
_REQUESTS_AT_ONCE = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """These are the limits of an API, as in `create_router(..., limits=Limits(streams=50))`.

    Routers that are given the same object share its counts. Each runtime counts for itself.
    """

    body_bytes: PositiveCount = 1 << 20
    upload_bytes: PositiveCount = 32 << 20
    requests_per_minute: PositiveCount = 3000
    """For each user of an organization."""
    runs_per_minute: PositiveCount = 600
    """Requests that put a model to work, for each organization."""
    streams: PositiveCount = 200
    """Open event streams, for each organization."""
    bad_keys_per_minute: PositiveCount = 600
    """Requests that `KeyAccess` refuses, for each client address."""
    _counts: SkipValidation["WeakKeyDictionary[Runtime, LimitCounters]"] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False, compare=False
    )
    _slots: TenantSlots = field(
        default_factory=lambda: TenantSlots(_REQUESTS_AT_ONCE),
        init=False,
        repr=False,
        compare=False,
    )

    def __post_init__(self) -> None:
        check_fields(self)


class LimitCounters:
    """The counters hold what one runtime's callers have used of their limits."""

    def __init__(self, limits: Limits, clock: Clock) -> None:
        self._requests = RateLimiter(clock, limits.requests_per_minute, "requests")
        self.runs = RateLimiter(clock, limits.runs_per_minute, "runs")
        self._max_streams, self._streams = limits.streams, Counter[str]()

    def admit(self, caller: Caller) -> None:
        """Count a request, and let the rest of it take its organization's turn at shared things."""
        if not isinstance(caller, Caller):
            raise TypeError(f"auth must return a Caller, not a {type(caller).__name__}")
        self._requests.take((caller.organization, caller.user))
        current_tenant.set(caller.organization)

    @contextmanager
    def open_stream(self, organization: str) -> Iterator[None]:
        if self._streams[organization] >= (most := self._max_streams):
            raise ApiError(429, f"an organization may have {most:,} event streams open")
        self._streams[organization] += 1
        try:
            yield
        finally:
            self._streams -= Counter([organization])  # Which drops a count of 0.


def counters_of(limits: Limits, runtime: Runtime) -> LimitCounters:
    return limits._counts.setdefault(runtime, LimitCounters(limits, runtime.clock))


def slots_of(limits: Limits) -> TenantSlots:
    return limits._slots


class RateLimiter:
    """A rate limiter counts by the clock's minute, so it remembers only that minute's callers."""

    def __init__(self, clock: Clock, per_minute: int, what: str) -> None:
        self._clock, self._limit, self._what = clock, per_minute, what
        self._minute = 0.0
        self._counts: Counter[Hashable] = Counter()

    def take(self, key: Hashable) -> None:
        self.check(key)
        self._counts[key] += 1

    def check(self, key: Hashable) -> None:
        minute, elapsed = divmod(self._clock.now(), _MINUTE)
        if minute != self._minute:
            self._minute, self._counts = minute, Counter()
        if self._counts[key] >= self._limit:
            wait = math.ceil(_MINUTE - elapsed)
            message = f"the limit is {self._limit:,} {self._what} a minute; try again in {wait} s"
            raise ApiError(429, message, headers={"Retry-After": str(wait)})


def with_body_limit(request: Request, limit: int, what: str) -> Request:
    """Count bytes as they arrive, since a chunked body declares no length."""
    refusal = ApiError(413, f"the {what} is over the limit of {limit:,} bytes")
    declared = request.headers.get("content-length", "")
    received = 0

    async def receive() -> Message:
        nonlocal received
        if declared.isdecimal() and int(declared) > limit:
            raise refusal
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise refusal
        return message

    return _JsonRequest(request.scope, receive)


class _JsonRequest(Request):
    """This request parses its body with pydantic's JSON reader."""

    async def json(self) -> Any:
        try:
            body = from_json(await self.body())  # Several times as fast on a long list.
        except ValueError:
            body = await super().json()  # FastAPI knows only this one's errors.
        # Pydantic would report each unknown field, which for a megabyte of them takes a second.
        if isinstance(body, dict) and len(body) > _MAX_FIELDS:
            raise ApiError(400, f"the body has {len(body):,} fields; the limit is {_MAX_FIELDS}")
        return body
