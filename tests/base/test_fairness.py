import asyncio
import threading

from greenroom.base.fairness import FairQueue, TenantSlots
from greenroom.testing import wait_until_idle


def test_a_fair_queue_takes_tenants_in_turn_and_keeps_each_in_order():
    queue = FairQueue()
    for item in ["a1", "a2", "a3", "b1", "c1", "b2"]:
        queue.put(item[0], item)
    assert [queue.pop() for _ in range(6)] == ["a1", "b1", "c1", "a2", "b2", "a3"]
    assert not queue


async def test_a_thread_keeps_its_tenants_slot_after_a_cancel_and_takes_nobody_elses():
    slots, gate = TenantSlots(1), threading.Event()
    hung = asyncio.create_task(slots.in_thread("noisy", gate.wait))
    queued = asyncio.create_task(slots.in_thread("noisy", gate.is_set))
    await wait_until_idle()
    hung.cancel()
    assert await slots.in_thread("quiet", str.upper, "ok") == "OK"
    assert slots.of("noisy").locked()
    gate.set()
    assert await queued
