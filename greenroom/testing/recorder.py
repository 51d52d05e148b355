"""A signal recorder keeps signals for a test to look at."""

import asyncio

from greenroom.signals.bus import Bus
from greenroom.signals.patterns import matches
from greenroom.signals.signal import Signal


class SignalRecorder:
    """A recorder keeps the signals that match, as in `SignalRecorder(rt.bus, "tool.*")`."""

    def __init__(
        self,
        bus: Bus,
        pattern: str = "**",
        *,
        channel: str | None = None,
        tenant: str | None = None,
    ) -> None:
        self.signals: list[Signal] = []
        self._arrived = asyncio.Event()
        bus.subscribe(pattern, self._record, channel=channel, tenant=tenant, max_queue=1_000_000)

    @property
    def types(self) -> list[str]:
        return [signal.type for signal in self.signals]

    def matching(self, pattern: str) -> list[Signal]:
        return [signal for signal in self.signals if matches(pattern, signal.type)]

    async def wait_for(self, pattern: str, count: int = 1, *, timeout: float = 30.0) -> Signal:
        """Return the `count`th match. The time-out is in real seconds, and only ends a bad test."""
        try:
            async with asyncio.timeout(timeout):
                while len(found := self.matching(pattern)) < count:
                    self._arrived.clear()
                    await self._arrived.wait()
        except TimeoutError:
            raise AssertionError(f"wanted {count} of {pattern!r}, and saw {self.types}") from None
        return found[count - 1]

    def _record(self, signal: Signal) -> None:
        self.signals.append(signal)
        self._arrived.set()
