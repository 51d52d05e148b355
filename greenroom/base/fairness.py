"""These parts let tenants share a queue or a limit, so that no tenant can hold up another."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Container, Hashable
from contextvars import ContextVar
from functools import partial
from typing import Generic, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from greenroom.base.threads import in_thread

__all__ = ["FairQueue", "TenantSlots", "current_tenant", "may_take", "reserve_of", "to_thread"]

P = ParamSpec("P")
T = TypeVar("T")

current_tenant: ContextVar[str | None] = ContextVar("current_tenant", default=None)
"""Whose turn this task's work takes at the database and in `to_thread`. It grants nothing."""


def reserve_of(limit: int) -> int:
    """Return how much of a shared limit is kept for light users: a ninth, and none of under 4."""
    return 0 if limit < 4 else max(limit // 9, 1)


def may_take(held: int, free: int, reserve: int) -> bool:
    """Say whether somebody who holds `held` of a limit may take one more, when `free` are left.

    Work in progress cannot be taken back, and may hang. So the reserve goes only to those who hold
    less than is left, which lets each newcomer take half of what the last one left.
    """
    return free > reserve or held < free


class FairQueue(Generic[T]):
    """A fair queue gives each tenant's items in order, and takes the tenants in turn."""

    def __init__(self) -> None:
        self._queues: OrderedDict[Hashable, deque[T]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def put(self, tenant: Hashable, item: T) -> None:
        if (queue := self._queues.get(tenant)) is None:
            queue = self._queues[tenant] = deque()
        queue.append(item)

    def pop(self, skip: Container[Hashable] = ()) -> T | None:
        """Return the next item of a tenant that is not in `skip`, if there is one."""
        for tenant, queue in self._queues.items():
            if tenant not in skip:
                if len(queue) == 1:
                    del self._queues[tenant]
                else:
                    self._queues.move_to_end(tenant)
                return queue.popleft()
        return None


class TenantSlots:
    """Each tenant has `count` slots of its own, for work that takes a thread or a process.

    Use it as `async with slots.of(tenant):`, or through `in_thread`.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._slots: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, tenant: str | None) -> asyncio.Semaphore:
        key = tenant, asyncio.get_running_loop()  # A semaphore belongs to one loop.
        return self._slots.setdefault(key, asyncio.Semaphore(self._count))

    async def in_thread(
        self, tenant: str | None, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a blocking function in a slot. `asyncio.to_thread` has one queue for everybody."""
        slots = self.of(tenant)
        await slots.acquire()
        call = asyncio.ensure_future(in_thread(partial(function, *args, **kwargs)))

        def release(_: object) -> None:
            slots.release()
            if not call.cancelled():
                call.exception()  # The caller may have left.

        call.add_done_callback(release)
        return await asyncio.shield(call)  # A thread cannot be cancelled, so it keeps its slot.


_THREADS = TenantSlots(4)  # It stands in for the loop's own executor, and is empty when idle.


async def to_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, on the threads of the tenant whose request or run this is."""
    return await _THREADS.in_thread(current_tenant.get(), function, *args, **kwargs)
