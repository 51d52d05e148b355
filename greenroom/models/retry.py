"""Retries wait for a time that grows, and a rate limit makes all requests wait together."""

import random
from collections.abc import Hashable
from dataclasses import dataclass

from greenroom.base.checks import PositiveCount, Timeout, check_fields
from greenroom.base.clock import Clock
from greenroom.models.endpoint import Endpoint

_LONGEST_WAIT = 3600.0  # One wrong header must not shut a key out until the next restart.
_MEMORY = 60.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Retry:
    """A retry policy applies to each endpoint of a request in turn. Times are in seconds.

    Runtime(retry=Retry(attempts=3, max_delay=5))
    """

    attempts: PositiveCount = 6
    """Counting the first."""
    first_delay: Timeout = 0.5
    max_delay: Timeout = 30.0
    max_retry_after: Timeout = 120.0
    """When a provider asks for a longer wait than this, requests fail at once instead."""

    def __post_init__(self) -> None:
        check_fields(self)

    def delay(self, failures: int) -> float:
        """Doubles with each failure, less up to half at random."""
        full = min(self.first_delay * 2.0 ** min(failures - 1, 64), self.max_delay)
        return full * random.uniform(0.5, 1.0)


@dataclass(slots=True)
class _Wait:
    """This is the time until which a provider has asked for no more requests."""

    until: float
    streak: int = 0
    """How many waits have begun since the provider last answered."""


class RateLimitWaits:
    """This keeps, for each endpoint and key, the time before which no request is sent."""

    def __init__(self, clock: Clock, retry: Retry) -> None:
        self._clock = clock
        self._retry = retry
        self._waits: dict[Hashable, _Wait] = {}
        self._sweep_at = 0

    def remaining(self, endpoint: Endpoint) -> float:
        wait = self._waits.get(account(endpoint))
        return 0.0 if wait is None else max(wait.until - self._clock.now(), 0.0)

    def refused(self, endpoint: Endpoint, retry_after: float | None) -> None:
        """Requests that were refused together count as one refusal."""
        now, key = self._clock.now(), account(endpoint)
        wait = self._waits.get(key)
        if wait is None or wait.until + _MEMORY < now:
            self._sweep(now)
            wait = self._waits[key] = _Wait(now)
        if retry_after:
            wait.until = max(wait.until, now + min(retry_after, _LONGEST_WAIT))
        elif wait.until <= now:
            wait.streak += 1
            wait.until = now + min(self._retry.delay(wait.streak), self._retry.max_retry_after)

    def answered(self, endpoint: Endpoint) -> None:
        if wait := self._waits.get(account(endpoint)):
            wait.streak = 0

    def _sweep(self, now: float) -> None:
        if len(self._waits) >= self._sweep_at:
            self._waits = {k: wait for k, wait in self._waits.items() if wait.until + _MEMORY > now}
            self._sweep_at = 2 * len(self._waits) + 1


def account(endpoint: Endpoint) -> Hashable:
    """Return what a provider's limits apply to: the URL, and whatever holds the key."""
    return endpoint.base_url, endpoint.api_key or endpoint.client or endpoint.headers
