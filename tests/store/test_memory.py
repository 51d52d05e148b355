"""The memory store keeps nothing that it no longer needs."""

from greenroom.base.results import Pause
from greenroom.store.memory import MemoryStore
from greenroom.store.runs.memory import OpenPauses


async def test_a_tenant_that_has_spent_nothing_in_the_window_is_forgotten():
    store = MemoryStore()
    for now in range(100):
        await store.spend(f"tenant {now}", "requests", 1, at=now, since=now - 10, limits={})
    assert len(store._rows._accounts) == 10
    again = store.spend("tenant 90", "requests", 1, at=99, since=89, limits={"requests": 1})
    assert await again == "requests"


def test_answered_pauses_are_not_kept_until_they_would_have_expired():
    pauses = OpenPauses()
    for number in range(100):
        pauses.open("acme", Pause(str(number), "approval", "pay", {}, "a", "run", 1000 - number))
    for number in range(2, 100):
        assert pauses.close("acme", str(number))
    assert len(pauses._expiries) <= 4
    assert pauses.next_to_expire()[0] == 999
