"""A run's signals are read from its buffer where this process has one, or else from the store."""

from collections.abc import AsyncIterator

from greenroom.llm.events import Gap
from greenroom.llm.facts import RunFinished
from greenroom.runs.entries import EntryReader
from greenroom.runs.journal import Item, RunJournal, item_of, run_signal
from greenroom.runs.manager import RunAttempt, Runs
from greenroom.signals.signal import Signal
from greenroom.store.records import ACTIVE, Lease


class SignalReader:
    """This is one reader's place in a run's signals."""

    def __init__(self, runs: Runs, run: Lease, attempt: RunAttempt | None, cursor: int) -> None:
        self._runs = runs
        self._run = run
        self._attempt = attempt
        self._cursor = cursor
        self._entries: EntryReader | None = None
        self._is_done = False

    async def signals(self) -> AsyncIterator[Signal]:
        home = self._runs.system.home
        while not self._is_done and (batch := await home.run(self._next_batch())):
            hops = 0 if self._attempt is None else self._attempt.journal.hops
            for item in batch:
                yield run_signal(self._run, item, hops)

    async def _next_batch(self) -> list[Item]:
        """Empty once the run has ended or waits, and there is nothing more."""
        runs, run = self._runs, self._run
        while True:
            change = runs.changes.watch(run.run_id)
            if (journal := self._buffered_journal()) is not None:
                if batch := await self._from_buffer(journal):
                    return self._read(batch)
                await change.wait()
                continue
            if runs.is_closed:
                return []
            status = (await runs.store.get(run.tenant, run.run_id)).status
            batch = await self._recorded(None)
            if batch or status not in ACTIVE:
                return self._read(batch)
            await runs.wait_for_change(run.run_id, change)

    def _read(self, batch: list[Item]) -> list[Item]:
        if batch:
            self._cursor, _, _, type, _, _ = batch[-1]
            self._is_done = type == RunFinished.signal_type
        return batch

    def _buffered_journal(self) -> RunJournal | None:
        attempt = self._attempt
        if attempt is None or not attempt.journal.buffer or self._cursor >= attempt.journal.last:
            attempt = self._attempt = self._runs.attempts.get(self._run.run_id)
        return None if attempt is None or attempt.journal.buffer is None else attempt.journal

    async def _from_buffer(self, journal: RunJournal) -> list[Item]:
        if self._cursor < journal.start and (before := await self._recorded(journal.start)):
            return before
        assert journal.buffer is not None
        batch = journal.since(self._cursor)
        after = max(self._cursor, journal.start)
        if len(batch) != journal.buffer.maxlen:
            return batch
        oldest, at, *_ = batch[0]
        if oldest == after + 1:
            return batch
        gap = (after, at, None, Gap.signal_type, Gap(after, oldest - 1), ())
        return [gap, *await self._recorded(oldest - 1), *batch]

    async def _recorded(self, until: int | None) -> list[Item]:
        self._entries = self._entries or self._runs.entry_reader(self._run.tenant, self._run.run_id)
        entries = await self._entries.read(self._cursor)
        return [item_of(entry) for entry in entries if until is None or entry.sequence <= until]
