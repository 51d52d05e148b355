"""Numbers a run's facts and signals, and lets nobody hear of a fact before it is safe."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import Any

from greenroom.actors.system import ActorSystem
from greenroom.base.errors import StoreError
from greenroom.llm.events import ModelDelta
from greenroom.llm.facts import CLAIM_SPAN, Entry, Fact
from greenroom.runtime.changes import Changes
from greenroom.signals.signal import Signal, current_hops
from greenroom.store.protocol import Store
from greenroom.store.records import Lease

BUFFERED_SIGNALS = 10_000


def run_signal(
    lease: Lease, sequence: int, at: float, path: str | None, type: str, data: Any, hops: int = 0
) -> Signal:
    run_id = lease.run_id
    source = run_id if path is None else f"{run_id}/{path}"
    id = f"{run_id}-{sequence}"
    return Signal(type, data, source, id, at, lease.tenant, run_id, path, (), hops, sequence)


class Feed:
    """The `Recorder` of a run, for as long as one lease lasts."""

    def __init__(
        self, system: ActorSystem, store: Store, changes: Changes, lease: Lease, *, buffered: bool
    ) -> None:
        self.start = self.last = lease.epoch * CLAIM_SPAN
        """The buffer held everything after `start`. `last` is the latest that anybody may hear."""
        self.buffer: deque[Signal] | None = deque(maxlen=BUFFERED_SIGNALS) if buffered else None
        self.error: StoreError | None = None
        self.on_error: Callable[[], None] | None = None
        self._bus, self._clock = system.bus, system.clock
        self._store, self._changes, self._lease = store, changes, lease
        self._numbered = self.start
        self._hops = current_hops.get()
        self._saving: asyncio.Future[None] | None = None
        self._held: deque[tuple[asyncio.Future[None], tuple[Any, ...]]] = deque()

    @property
    def wants_deltas(self) -> bool:
        return self.buffer is not None or self._bus.wants(ModelDelta.signal_type)

    def entry(self, agent_path: str | None, fact: Fact) -> Entry:
        self._numbered += 1
        return Entry(self._numbered, self._clock.now(), agent_path, fact)

    def record(self, agent_path: str | None, fact: Fact) -> None:
        if self.error is not None:
            return
        entry = self.entry(agent_path, fact)
        try:
            saving = self._store.append(self._lease, entry)
        except StoreError as error:
            self.fail(error)
            return
        if saving is not None and saving is not self._saving:
            self._saving = saving
            saving.add_done_callback(self._release)
        self.publish(entry)

    def saved(self) -> asyncio.Future[None] | None:
        if self.error is not None:
            raise self.error
        return self._saving

    def publish(self, entry: Entry) -> None:
        fact = entry.fact
        self._send(entry.sequence, entry.timestamp, entry.agent_path, fact.signal_type, fact)

    def signal(
        self, agent_path: str | None, type: str, data: Any, channels: tuple[str, ...] = ()
    ) -> None:
        self._numbered += 1
        self._send(self._numbered, self._clock.now(), agent_path, type, data, channels)

    def since(self, cursor: int) -> list[Signal]:
        newer = takewhile(lambda s: (s.sequence or 0) > cursor, reversed(self.buffer or ()))
        return list(newer)[::-1]

    def fail(self, error: StoreError) -> None:
        self.error = self.error or error
        self._held.clear()
        if self.on_error is not None:
            self.on_error()

    def _send(self, *parts: Any) -> None:
        if self._saving is not None:
            self._held.append((self._saving, parts))
        elif self.error is None:
            self._deliver(*parts)

    def _release(self, saving: asyncio.Future[None]) -> None:
        if saving is self._saving:
            self._saving = None
        error = StoreError("the store closed") if saving.cancelled() else saving.exception()
        if error is not None:
            self.fail(error if isinstance(error, StoreError) else StoreError(repr(error)))
        while self._held and self._held[0][0] is saving:
            self._deliver(*self._held.popleft()[1])

    def _deliver(
        self,
        sequence: int,
        at: float,
        path: str | None,
        type: str,
        data: Any,
        channels: tuple[str, ...] = (),
    ) -> None:
        self.last = sequence
        is_wanted = self._bus.wants(type)
        if is_wanted or self.buffer is not None:
            signal = run_signal(self._lease, sequence, at, path, type, data, self._hops)
            if channels:
                signal = replace(signal, channels=channels)
            if self.buffer is not None:
                self.buffer.append(signal)
            if is_wanted:
                self._bus.send(signal)
        self._changes.notify(self._lease.run_id)
