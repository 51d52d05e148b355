"""What each tenant has spent lately."""

from collections import Counter, OrderedDict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from greenroom.base.limiter import Resource


@dataclass(slots=True)
class _Account:
    totals: Counter[Resource] = field(default_factory=Counter)
    buckets: deque[tuple[float, Counter[Resource]]] = field(default_factory=deque)


class Spending:
    def __init__(self) -> None:
        self._accounts: OrderedDict[str, _Account] = OrderedDict()
        """Whoever spent last comes last."""

    def spend(
        self,
        tenant: str,
        resource: Resource,
        amount: float,
        at: float,
        since: float,
        limits: Mapping[Resource, float],
    ) -> Resource | None:
        self._forget_idle(since)
        account = self._accounts.get(tenant) or _Account()
        totals, buckets = account.totals, account.buckets
        while buckets and buckets[0][0] <= since:
            totals.subtract(buckets.popleft()[1])
        for name, limit in limits.items():
            if totals[name] >= limit:
                return name
        if not buckets or buckets[-1][0] != at:
            buckets.append((at, Counter()))
        for counter in (totals, buckets[-1][1]):
            counter.update({resource: amount})
        self._accounts[tenant] = account
        self._accounts.move_to_end(tenant)
        return None

    def erase(self, tenant: str) -> None:
        self._accounts.pop(tenant, None)

    def _forget_idle(self, since: float) -> None:
        while self._accounts:
            tenant, account = next(iter(self._accounts.items()))
            if account.buckets and account.buckets[-1][0] > since:
                return
            del self._accounts[tenant]
