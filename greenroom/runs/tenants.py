"""`TenantLimiter` holds each tenant to a budget over a sliding window."""

from collections.abc import Callable
from typing import Any

from greenroom.base.budget import Budget
from greenroom.base.checks import PositiveSeconds, check
from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.base.limiter import OverBudget, Resource
from greenroom.base.results import Usage
from greenroom.store.runs.ledger import RunLedger

TenantBudget = Budget | Callable[[str], Budget | None]

_BUCKETS_PER_WINDOW = 1000


class TenantLimiter:
    """The limiter counts spending in the store, so that processes share each budget."""

    def __init__(self, store: RunLedger, clock: Clock, budget: TenantBudget, window: float) -> None:
        if not (isinstance(budget, Budget) or callable(budget)):
            raise InvalidInput(f"tenant_budget must be a Budget or a function, not {budget!r:.60}")
        check(PositiveSeconds, tenant_window=window)
        self._store = store
        self._clock = clock
        self._budget = budget
        self._window = window

    def max_depth(self, tenant: str) -> int | None:
        return self._budget_of(tenant).depth

    def max_cost(self, tenant: str) -> float | None:
        return None if (cost := self._budget_of(tenant).cost) is None else float(cost)

    async def take(self, tenant: str, resource: Resource) -> None:
        limits = self._budget_of(tenant).limits()
        names = (resource, "tokens", "seconds", "cost")
        relevant: Any = {name: float(limits[name]) for name in names if name in limits}
        if relevant and (used_up := await self._spend(tenant, resource, 1, relevant)):
            owner = f"tenant {tenant!r}, over the last {self._window:g} s,"
            raise OverBudget(owner, used_up, relevant[used_up], renews=True)

    async def charge(self, tenant: str, resource: Resource, amount: float) -> None:
        if amount and resource in self._budget_of(tenant).limits():
            await self._spend(tenant, resource, amount, {})

    async def charge_usage(self, tenant: str, usage: Usage) -> None:
        await self.charge(tenant, "tokens", usage.total_tokens)
        await self.charge(tenant, "cost", float(usage.cost or 0))

    def _budget_of(self, tenant: str) -> Budget:
        budget = self._budget(tenant) if callable(self._budget) else self._budget
        if not isinstance(budget, Budget | None):
            raise InvalidInput(
                "tenant_budget must be a plain function that returns a Budget or None, "
                f"not a {type(budget).__name__}"
            )
        return budget or Budget()

    async def _spend(
        self, tenant: str, resource: Resource, amount: float, limits: dict[Resource, float]
    ) -> Resource | None:
        now, bucket = self._clock.now(), self._window / _BUCKETS_PER_WINDOW
        at, since = min(now // bucket * bucket, now), now - self._window
        return await self._store.spend(tenant, resource, amount, at=at, since=since, limits=limits)
