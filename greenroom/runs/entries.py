"""`EntryReader` lets all who read one run's journal at a time share a single decoded copy."""

import asyncio
from bisect import bisect_right
from collections.abc import Sequence

from greenroom.llm.facts import Entry
from greenroom.store.runs.ledger import RunLedger


class EntryReader:
    """A reader keeps the entries that it has read, and asks the store only for later ones.

    A long reply is in three entries, so a copy for each stalled stream would soon fill the memory.
    """

    def __init__(self, store: RunLedger, tenant: str, run_id: str) -> None:
        self._store, self._run = store, (tenant, run_id)
        self._entries: list[Entry] = []
        self._after: int | None = None
        """`_entries` are those that follow this sequence."""
        self._reading = asyncio.Lock()

    async def read(self, after: int) -> Sequence[Entry]:
        async with self._reading:
            if self._after is None or after < self._after or not self._entries:
                self._entries = list(await self._store.entries(*self._run, after))
                self._after = after
            else:
                self._entries += await self._store.entries(*self._run, self._entries[-1].sequence)
            return self._entries[bisect_right(self._entries, after, key=lambda e: e.sequence) :]
