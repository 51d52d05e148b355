"""`Permits` limits the model requests in flight, fairly between tenants and endpoints."""

import asyncio
import inspect
from collections import OrderedDict
from typing import Any

from greenroom.base.checks import PositiveCount, check
from greenroom.base.fairness import may_take, reserve_of
from greenroom.base.scope import DEFAULT_TENANT

_DEFAULT_LIMIT = 72  # Which leaves 64 to one tenant or endpoint.

Route = tuple[str, str | None]
"""A tenant, and the endpoint that it asks."""


class Permits:
    """This is a limit on model requests in flight, which runtimes on one event loop may share.

        Runtime(max_model_requests=Permits(100))

    A free permit goes to the waiting tenant that holds the fewest. One tenant or endpoint never
    gets the last ninth, so its hung requests stop nobody else's. A limit that you give is all
    used for as long as there is only the default tenant, with one endpoint.
    """

    def __init__(self, limit: int | None = None) -> None:
        check(PositiveCount | None, max_model_requests=limit)
        self._limit = limit or _DEFAULT_LIMIT
        self._is_shared = limit is None
        self._queues: OrderedDict[Route, OrderedDict[asyncio.Future[None], None]] = OrderedDict()
        self._by_route: dict[Route, int] = {}
        self._by_tenant: dict[str, int] = {}
        self._by_endpoint: dict[str | None, int] = {}
        self.held = 0

    def __init_subclass__(cls, **options: Any) -> None:
        """Let a subclass override `acquire(tenant)` and `release()`, which take no endpoint."""
        super().__init_subclass__(**options)
        for name, count in (("acquire", 2), ("release", 1)):
            method = getattr(cls, name)
            if len(inspect.signature(method).parameters) == count and not _takes_any(method):
                setattr(
                    cls, name, lambda *given, m=method, n=count, **named: m(*given[:n], **named)
                )

    async def acquire(self, tenant: str, endpoint: str | None = None) -> None:
        """Wait for a permit. `endpoint` is a name for it, where there are several."""
        route = tenant, endpoint
        self._is_shared |= route != (DEFAULT_TENANT, None)
        if route not in self._queues and self._may_take(route):
            self._count(route, 1)
            return
        turn = asyncio.get_running_loop().create_future()
        self._queues.setdefault(route, OrderedDict())[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(*route)  # The permit arrived together with the cancellation.
            elif turn in (queue := self._queues.get(route, OrderedDict())):
                del queue[turn]
                if not queue:
                    del self._queues[route]
            raise

    def release(self, tenant: str | None = None, endpoint: str | None = None) -> None:
        """Give back a permit that `acquire` gave for the same arguments, or else the oldest."""
        self._count(next(iter(self._by_route)) if tenant is None else (tenant, endpoint), -1)
        while self._queues and (route := self._next_route()) is not None:
            queue = self._queues.pop(route)
            turn, _ = queue.popitem(last=False)
            if queue:
                self._queues[route] = queue  # At the back, so that equals take turns.
            if not turn.cancelled():
                self._count(route, 1)
                turn.set_result(None)

    def _next_route(self) -> Route | None:
        if self.held == self._limit:
            return None
        ready = []
        for route in filter(self._may_take, self._queues):
            if route[0] not in self._by_tenant:
                return route
            ready.append(route)
        by_tenant, by_route = self._by_tenant, self._by_route
        return min(ready, key=lambda r: (by_tenant[r[0]], by_route.get(r, 0)), default=None)

    def _may_take(self, route: Route) -> bool:
        tenant, endpoint = route
        free, reserve = self._limit - self.held, reserve_of(self._limit) * self._is_shared
        # Half of the reserve is kept from many tenants on one endpoint, and the other way round.
        own, here = self._by_route.get(route, 0), self._by_endpoint.get(endpoint, 0)
        most = max(self._by_tenant.get(tenant, 0), here if endpoint else 0)
        return may_take(own, free, reserve) and may_take(most, free, reserve // 2)

    def _count(self, route: Route, change: int) -> None:
        self.held += change
        counters: list[dict[Any, int]] = [self._by_route, self._by_tenant, self._by_endpoint]
        for counter, key in zip(counters, (route, *route), strict=True):
            counter[key] = counter.get(key, 0) + change
            if not counter[key]:
                del counter[key]


def _takes_any(method: Any) -> bool:
    return inspect.getfullargspec(method).varargs is not None
