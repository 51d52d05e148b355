"""How long to wait before asking again."""

import random
from collections.abc import Hashable
from dataclasses import dataclass

from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.llm.gateway.endpoint import Endpoint

_LONGEST_HOLD = 3600.0  # One wrong header must not shut a key out until the next restart.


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


class Holds:
    """The time before which nobody may ask, for each endpoint and key."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._until: dict[Hashable, float] = {}
        self._sweep_at = 0

    def remaining(self, endpoint: Endpoint) -> float:
        until = self._until.get(account(endpoint))
        return 0.0 if until is None else max(until - self._clock.now(), 0.0)

    def extend(self, endpoint: Endpoint, seconds: float) -> None:
        now = self._clock.now()
        if len(self._until) >= self._sweep_at:
            self._until = {key: until for key, until in self._until.items() if until > now}
            self._sweep_at = 2 * len(self._until) + 1
        key = account(endpoint)
        self._until[key] = max(self._until.get(key, now), now + min(seconds, _LONGEST_HOLD))


def account(endpoint: Endpoint) -> Hashable:
    """What a provider's limits apply to. Without `api_key`, the key may be among the headers."""
    return endpoint.base_url, endpoint.api_key or endpoint.headers
