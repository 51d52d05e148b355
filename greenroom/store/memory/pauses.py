"""The pauses that can still be answered."""

import heapq

from greenroom.base.results import Pause


class OpenPauses:
    """Each run that comes to wait causes a poll, so a poll must not look at them all."""

    def __init__(self) -> None:
        self._by_tenant: dict[str, dict[str, Pause]] = {}
        self._expiries: list[tuple[float, str, str]] = []
        """A heap. Closed pauses stay in it until they reach the top, or are most of it."""
        self._count = 0

    def of(self, tenant: str) -> list[Pause]:
        """Oldest first."""
        return list(self._by_tenant.get(tenant, {}).values())

    def open(self, tenant: str, pause: Pause) -> None:
        self._by_tenant.setdefault(tenant, {})[pause.id] = pause
        self._count += 1
        if pause.expires_at is not None:
            heapq.heappush(self._expiries, (pause.expires_at, tenant, pause.id))

    def close(self, tenant: str, pause_id: str) -> bool:
        """Returns whether it was open."""
        if self._find(tenant, pause_id) is None:
            return False
        del self._by_tenant[tenant][pause_id]
        self._count -= 1
        if not self._by_tenant[tenant]:
            del self._by_tenant[tenant]
        if len(self._expiries) > 2 * self._count:
            self._expiries = sorted(each for each in self._expiries if self._find(*each[1:]))
        return True

    def next_to_expire(self) -> tuple[float, str, Pause] | None:
        """When, whose, and which."""
        while self._expiries:
            at, tenant, pause_id = self._expiries[0]
            if (pause := self._find(tenant, pause_id)) is not None:
                return at, tenant, pause
            heapq.heappop(self._expiries)
        return None

    def _find(self, tenant: str, pause_id: str) -> Pause | None:
        return self._by_tenant.get(tenant, {}).get(pause_id)
