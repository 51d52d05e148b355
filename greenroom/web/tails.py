"""A tail keeps an organization's latest signals, so that a reader can resume."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncGenerator, Callable
from itertools import islice

from greenroom import LimitReached, Runtime, Signal

KEPT_SIGNALS = 1000
LINGER_SECONDS = 60.0
MAX_PATTERNS = 16


class Tail:
    """A tail listens while it has readers, and for `LINGER_SECONDS` after the last has left."""

    def __init__(
        self, runtime: Runtime, organization: str, pattern: str, forget: Callable[[], object]
    ) -> None:
        self.readers = 0
        self._clock, self._forget = runtime.clock, forget
        self._name, self._count = secrets.token_hex(4), 0
        self._kept: deque[Signal] = deque(maxlen=KEPT_SIGNALS)
        self._changed = asyncio.Event()
        loop = asyncio.get_running_loop()  # The runtime may have another.
        self._subscription = runtime.bus.subscribe(
            pattern, lambda each: loop.call_soon_threadsafe(self._keep, each), tenant=organization
        )
        self._timer = self._clock.call_later(LINGER_SECONDS, self.close_if_idle)

    @property
    def last_id(self) -> str:
        return f"{self._name}-{self._count}"

    async def read(self, after: str) -> AsyncGenerator[tuple[str, Signal | None], None]:
        """Signals with their ids. `None` stands for some that are no longer kept."""
        name, _, number = after.partition("-")
        is_known = name == self._name and number.isdecimal() and int(number) <= self._count
        seen = int(number) if is_known else -1
        self.readers += 1
        try:
            while True:
                if seen == self._count:
                    await self._changed.wait()
                elif seen < (dropped := self._count - len(self._kept)):
                    seen = dropped
                    yield f"{self._name}-{seen}", None
                else:
                    for signal in list(islice(self._kept, seen - dropped, None)):
                        seen += 1
                        yield f"{self._name}-{seen}", signal
        finally:
            self.readers -= 1
            self.linger()

    def linger(self) -> None:
        self._timer.cancel()
        self._timer = self._clock.call_later(LINGER_SECONDS, self.close_if_idle)

    def close_if_idle(self) -> None:
        if not self.readers:
            self._timer.cancel()
            self._subscription.close()
            self._forget()

    def _keep(self, signal: Signal) -> None:
        self._kept.append(signal)
        self._count += 1
        self._changed.set()
        self._changed = asyncio.Event()


class Tails:
    """This holds one router's tails, by organization and pattern."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tails: dict[tuple[str, str], Tail] = {}

    def get(self, organization: str, pattern: str) -> Tail:
        key = organization, pattern
        if key not in self._tails:
            self._make_room(organization)
            self._tails[key] = Tail(self._runtime, *key, lambda: self._tails.pop(key, None))
        self._tails[key].linger()
        return self._tails[key]

    def _make_room(self, organization: str) -> None:
        own = [tail for (owner, _), tail in self._tails.items() if owner == organization]
        if len(own) < MAX_PATTERNS:
            return
        if (idle := next((tail for tail in own if not tail.readers), None)) is None:
            raise LimitReached(f"an organization may follow {MAX_PATTERNS} patterns at once")
        idle.close_if_idle()
