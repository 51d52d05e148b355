"""Reading a run's signals: from its buffer where this process has one, else from the store."""

from collections.abc import AsyncIterator

from greenroom.llm.events import Gap
from greenroom.llm.facts import RunFinished
from greenroom.runs.journal import Feed, Item, item_of, run_signal
from greenroom.runs.manager import Runs, Stint
from greenroom.signals.signal import Signal
from greenroom.store.records import ACTIVE, Lease


class Follower:
    def __init__(self, runs: Runs, run: Lease, stint: Stint | None, cursor: int) -> None:
        self._runs = runs
        self._run = run
        self._stint = stint
        self._cursor = cursor
        self._is_done = False

    async def signals(self) -> AsyncIterator[Signal]:
        home = self._runs.system.home
        while not self._is_done and (batch := await home.run(self._next_batch())):
            hops = 0 if self._stint is None else self._stint.feed.hops
            for item in batch:
                yield run_signal(self._run, item, hops)

    async def _next_batch(self) -> list[Item]:
        """Empty once the run has ended or waits, and there is nothing more."""
        runs, run = self._runs, self._run
        while True:
            change = runs.changes.watch(run.run_id)
            if (feed := self._buffered_feed()) is not None:
                if batch := await self._from_buffer(feed):
                    return self._read(batch)
                await change.wait()
                continue
            if runs.is_closed:
                return []
            info = await runs.store.get(run.tenant, run.run_id)
            batch = await self._recorded(None)
            if batch or info.status not in ACTIVE:
                return self._read(batch)
            await runs.changes.wait(change, runs.store.poll_interval)

    def _read(self, batch: list[Item]) -> list[Item]:
        if batch:
            self._cursor, _, _, type, _, _ = batch[-1]
            self._is_done = type == RunFinished.signal_type
        return batch

    def _buffered_feed(self) -> Feed | None:
        stint = self._stint
        if stint is None or not stint.feed.buffer or self._cursor >= stint.feed.last:
            self._stint = self._runs.stints.get(self._run.run_id)
        return self._stint.feed if self._stint and self._stint.feed.buffer is not None else None

    async def _from_buffer(self, feed: Feed) -> list[Item]:
        if self._cursor < feed.start and (before := await self._recorded(feed.start)):
            return before
        assert feed.buffer is not None
        batch = feed.since(self._cursor)
        after = max(self._cursor, feed.start)
        if len(batch) != feed.buffer.maxlen:
            return batch
        oldest, at, *_ = batch[0]
        if oldest == after + 1:
            return batch
        gap = (after, at, None, Gap.signal_type, Gap(after, oldest - 1), ())
        return [gap, *await self._recorded(oldest - 1), *batch]

    async def _recorded(self, until: int | None) -> list[Item]:
        entries = await self._runs.store.entries(self._run.tenant, self._run.run_id, self._cursor)
        return [item_of(entry) for entry in entries if until is None or entry.sequence <= until]
