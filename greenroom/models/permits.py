"""A limit on requests in flight, under which tenants take turns."""

import asyncio
from collections import OrderedDict

from greenroom.base.errors import InvalidInput


class Permits:
    """Runtimes on one event loop may share one, as their `max_model_requests`."""

    def __init__(self, limit: int) -> None:
        if not (isinstance(limit, int) and limit >= 1):
            raise InvalidInput(f"the limit on requests must be 1 or more, not {limit!r}")
        self._limit = limit
        self._queues: OrderedDict[str, OrderedDict[asyncio.Future[None], None]] = OrderedDict()
        self.held = 0

    async def acquire(self, tenant: str) -> None:
        if self.held < self._limit:
            self.held += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._queues.setdefault(tenant, OrderedDict())[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()  # The permit arrived together with the cancellation.
            elif turn in (queue := self._queues.get(tenant, OrderedDict())):
                del queue[turn]
                if not queue:
                    del self._queues[tenant]
            raise

    def release(self) -> None:
        """Hand the permit to the next tenant in line, which then goes to the back."""
        while self._queues:
            tenant, queue = self._queues.popitem(last=False)
            turn, _ = queue.popitem(last=False)
            if queue:
                self._queues[tenant] = queue
            if not turn.cancelled():
                turn.set_result(None)
                return
        self.held -= 1
