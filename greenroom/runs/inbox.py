"""A run's inbox is in the store. It holds answers and messages until the journal has them.

An agent that only waits for its sub-agents commits nothing, so it hears of another process's
message at the store's next poll.
"""

import asyncio
from contextvars import copy_context

from greenroom.base.errors import StoreError
from greenroom.llm.tree import CANCELLED, ConversationTree
from greenroom.store.records import Lease
from greenroom.store.runs.ledger import RunLedger


class InboxReader:
    """This passes a held run's pending input to its conversations, one reading at a time."""

    def __init__(self, store: RunLedger, lease: Lease, tree: ConversationTree) -> None:
        self._store, self._lease, self._tree = store, lease, tree
        # Whoever sends a message must not lend the run's tools their context variables.
        self._context = copy_context()
        self._reading: asyncio.Task[None] | None = None
        self._is_stale = False

    def read(self) -> asyncio.Task[None]:
        """Read what is in the store by now. The task ends when that has been delivered."""
        self._is_stale = True
        if self._reading is None or self._reading.done():
            system = self._tree.services.supervisor.system
            self._reading = self._context.run(system.start_task, self._read())
        return self._reading

    def read_if_any(self) -> asyncio.Task[None] | None:
        """It costs no query to find none, since each commit of the run's facts has looked."""
        return self.read() if self._store.has_input(self._lease) else None

    async def wait_until_idle(self) -> None:
        while self._reading is not None and not self._reading.done():
            await asyncio.wait([self._reading])

    async def _read(self) -> None:
        tree = self._tree
        try:
            while self._is_stale and tree.phase != "suspended":
                self._is_stale = False
                pending = await self._store.pending_input(self._lease)
                if pending.cancelled:
                    tree.stop(CANCELLED)
                await tree.deliver(pending.answers, pending.messages)
        except StoreError as error:
            tree.recorder.fail(error)
