"""A run's journal numbers its facts and signals, and signals no fact before it is saved."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from greenroom.actors.system import ActorSystem
from greenroom.base.changes import ChangeNotifier
from greenroom.base.errors import StoreError
from greenroom.llm.events import ModelDelta
from greenroom.llm.facts import CLAIM_SPAN, Entry, Fact, ToolFinished
from greenroom.models.events import ModelArguments, ModelReasoning
from greenroom.signals.signal import Signal, current_hops
from greenroom.store.records import Lease
from greenroom.store.runs.ledger import RunLedger

BUFFERED_SIGNALS = 10_000

Item = tuple[int, float, str | None, str, Any, tuple[str, ...]]
"""A signal's sequence, time, agent path, type, data and channels. A delta's data is its bare text.

The garbage collector skips tuples of plain values, so a buffer full of deltas costs it nothing.
"""

_DELTA = ModelDelta.signal_type
_STREAMED = (_DELTA, ModelReasoning.signal_type, ModelArguments.signal_type)


def item_of(entry: Entry) -> Item:
    return entry.sequence, entry.timestamp, entry.agent_path, entry.fact.signal_type, entry.fact, ()


def run_signal(lease: Lease, item: Item, hops: int = 0) -> Signal:
    sequence, at, path, type, data, channels = item
    run_id = lease.run_id
    fields = {
        "type": type,
        "data": ModelDelta(data) if type == _DELTA else data,
        "source": run_id if path is None else f"{run_id}/{path}",
        "id": f"{run_id}-{sequence}",
        "timestamp": at,
        "tenant": lease.tenant,
        "run_id": run_id,
        "agent_path": path,
        "channels": channels,
        "hops": hops,
        "sequence": sequence,
    }
    # A frozen dataclass sets its fields one slow call at a time, and this runs for every delta.
    signal = object.__new__(Signal)
    object.__setattr__(signal, "__dict__", fields)
    return signal


class RunJournal:
    """This is the `Recorder` of a run, for as long as one lease lasts."""

    def __init__(
        self,
        system: ActorSystem,
        store: RunLedger,
        changes: ChangeNotifier,
        lease: Lease,
        *,
        buffered: bool,
    ) -> None:
        self.start = self.last = lease.epoch * CLAIM_SPAN
        """The buffer held everything after `start`. `last` is the latest that anybody may hear."""
        self.buffer: deque[Item] | None = deque(maxlen=BUFFERED_SIGNALS) if buffered else None
        self.error: StoreError | None = None
        self.on_error: Callable[[], None] | None = None
        self.tool_results: list[Entry] = []
        """The results of the tools that ran, which outlast a failure of the store."""
        self._running: set[tuple[str | None, str]] = set()
        self._bus, self._clock = system.bus, system.clock
        self._store, self._changes, self._lease = store, changes, lease
        self._numbered = self.start
        self._last_copied = 0
        self.hops = current_hops.get()
        self._saving: asyncio.Future[None] | None = None
        self._held: deque[tuple[asyncio.Future[None], list[Item]]] = deque()

    @property
    def wants_deltas(self) -> bool:
        return self.buffer is not None or any(map(self._bus.wants, _STREAMED))

    def entry(self, agent_path: str | None, fact: Fact) -> Entry:
        self._numbered += 1
        return Entry(self._numbered, self._clock.now(), agent_path, fact)

    def record(self, agent_path: str | None, fact: Fact) -> None:
        entry = self.entry(agent_path, fact)
        if (
            type(fact) is ToolFinished
            and fact.outcome != "cancelled"
            and (agent_path, fact.call_id) in self._running
        ):
            self.tool_results.append(entry)
        if self.error is not None:
            return
        try:
            is_copy = entry.sequence == self._last_copied
            saving = self._store.append(self._lease, entry, is_copy=is_copy)
        except StoreError as error:
            self.fail(error)
            return
        if saving is not None and saving is not self._saving:
            self._hold_signals_for(saving)
        self.publish(entry)

    def set_queued(self, *, is_queued: bool) -> None:
        try:
            saving = (
                None if self.error else self._store.set_queued(self._lease, is_queued=is_queued)
            )
        except StoreError as error:
            self.fail(error)
            return
        if saving is not None and saving is not self._saving:
            self._hold_signals_for(saving)

    def copy(self, agent_path: str | None, fact: Fact) -> None:
        """Record a fact of an earlier run. Subscribers of the bus have had it once already."""
        self._last_copied = self._numbered + 1
        self.record(agent_path, fact)

    def saved(self) -> asyncio.Future[None] | None:
        if self.error is not None:
            raise self.error
        return self._saving

    async def wait_for_writes(self) -> None:
        """Wait until every fact so far is saved and signalled, or `error` is set."""
        if self._saving is not None and self.error is None:
            await asyncio.wait([self._saving])

    async def confirm(self) -> None:
        while self.error is None and not self._store.is_current(self._lease):
            try:
                await self._store.confirm(self._lease)
            except StoreError as error:
                self.fail(error)
        if self.error is not None:
            raise self.error

    def keep_result(self, agent_path: str, call_id: str) -> None:
        self._running.add((agent_path, call_id))

    def publish(self, entry: Entry) -> None:
        self._send([item_of(entry)])

    def signal(
        self, agent_path: str | None, type: str, data: Any, channels: tuple[str, ...] = ()
    ) -> None:
        self._numbered += 1
        self._send([(self._numbered, self._clock.now(), agent_path, type, data, channels)])

    def deltas(self, agent_path: str, texts: Sequence[str]) -> None:
        numbered, now = enumerate(texts, self._numbered + 1), self._clock.now()
        self._numbered += len(texts)
        self._send([(number, now, agent_path, _DELTA, text, ()) for number, text in numbered])

    def since(self, cursor: int) -> list[Item]:
        latest = list(islice(reversed(self.buffer or ()), max(self.last - cursor, 0)))
        while latest and latest[-1][0] <= cursor:  # Now and then a number goes unused.
            latest.pop()
        return latest[::-1]

    def fail(self, error: StoreError) -> None:
        is_first, self.error = self.error is None, self.error or error
        self._held.clear()
        if is_first and self.on_error is not None:
            self.on_error()

    def _hold_signals_for(self, saving: asyncio.Future[None]) -> None:
        self._saving = saving
        saving.add_done_callback(self._release)

    def _send(self, items: list[Item]) -> None:
        """Signal items of one type, once all that was recorded before them is saved."""
        if self._saving is not None:
            self._held.append((self._saving, items))
        elif self.error is None:
            self._deliver(items)

    def _release(self, saving: asyncio.Future[None]) -> None:
        if saving is self._saving:
            self._saving = None
        error = StoreError("the store closed") if saving.cancelled() else saving.exception()
        if error is not None:
            self.fail(error if isinstance(error, StoreError) else StoreError(repr(error)))
        while self._held and self._held[0][0] is saving:
            self._deliver(self._held.popleft()[1])

    def _deliver(self, items: list[Item]) -> None:
        self.last, _, _, type, _, _ = items[-1]
        if self.buffer is not None:
            self.buffer += items
        if self._bus.wants(type) and self.last > self._last_copied:
            for item in items:
                self._bus.send(run_signal(self._lease, item, self.hops))
        self._changes.notify(self._lease.run_id)
