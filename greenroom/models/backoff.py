"""How long to wait before asking again."""

import random
from collections.abc import Hashable
from dataclasses import dataclass

from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.models.endpoint import Endpoint

_LONGEST_HOLD = 3600.0  # One wrong header must not shut a key out until the next restart.
_MEMORY = 60.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Retry:
    """Applies to each endpoint of a request in turn. Times are in seconds."""

    attempts: int = 6
    """Counting the first."""
    first_delay: float = 0.5
    max_delay: float = 30.0
    max_retry_after: float = 120.0
    """When a provider asks for a longer wait than this, requests fail at once instead."""

    def __post_init__(self) -> None:
        if not (isinstance(self.attempts, int) and self.attempts >= 1):
            raise InvalidInput(f"attempts must be a whole number from 1, not {self.attempts!r}")
        for name in ("first_delay", "max_delay", "max_retry_after"):
            if not (isinstance(value := getattr(self, name), int | float) and value >= 0):
                raise InvalidInput(f"{name} must be 0 or more seconds, not {value!r}")

    def delay(self, failures: int) -> float:
        """Doubles with each failure, less up to half at random."""
        full = min(self.first_delay * 2.0 ** min(failures - 1, 64), self.max_delay)
        return full * random.uniform(0.5, 1.0)


@dataclass(slots=True)
class _Hold:
    until: float
    streak: int = 0
    """How many holds have begun since the provider last answered."""


class Holds:
    """The time before which nobody may ask, for each endpoint and key."""

    def __init__(self, clock: Clock, retry: Retry) -> None:
        self._clock = clock
        self._retry = retry
        self._holds: dict[Hashable, _Hold] = {}
        self._sweep_at = 0

    def remaining(self, endpoint: Endpoint) -> float:
        hold = self._holds.get(account(endpoint))
        return 0.0 if hold is None else max(hold.until - self._clock.now(), 0.0)

    def refused(self, endpoint: Endpoint, retry_after: float | None) -> None:
        """Requests that were refused together count as one refusal."""
        now, key = self._clock.now(), account(endpoint)
        hold = self._holds.get(key)
        if hold is None or hold.until + _MEMORY < now:
            self._sweep(now)
            hold = self._holds[key] = _Hold(now)
        if retry_after:
            hold.until = max(hold.until, now + min(retry_after, _LONGEST_HOLD))
        elif hold.until <= now:
            hold.streak += 1
            hold.until = now + min(self._retry.delay(hold.streak), self._retry.max_retry_after)

    def answered(self, endpoint: Endpoint) -> None:
        if hold := self._holds.get(account(endpoint)):
            hold.streak = 0

    def _sweep(self, now: float) -> None:
        if len(self._holds) >= self._sweep_at:
            self._holds = {k: hold for k, hold in self._holds.items() if hold.until + _MEMORY > now}
            self._sweep_at = 2 * len(self._holds) + 1


def account(endpoint: Endpoint) -> Hashable:
    """What a provider's limits apply to. Without `api_key`, the key may be among the headers."""
    return endpoint.base_url, endpoint.api_key or endpoint.headers
