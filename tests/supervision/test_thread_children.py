import asyncio
import threading

import pykka
import pytest

from greenroom import InvalidInput
from tests.actors.support import begun


class Worker(pykka.ThreadingActor):
    def __init__(self, count=0):
        super().__init__()
        self.count = count

    def on_start(self):
        if self.count < 0:
            raise ValueError("a negative count")

    def on_receive(self, message):
        message()
        self.count += 1
        return self.count


async def ask(worker):
    return await asyncio.to_thread(worker.pykka.ask, lambda: None)


async def test_a_threading_actor_restarts_afresh(rt, clock):
    worker = await rt.supervisor.start_thread(Worker, (10,))
    assert (await ask(worker), await ask(worker)) == (11, 12)
    worker.pykka.tell(lambda: 1 / 0)
    while not (await rt.supervisor.count_children()).restarting:
        await asyncio.to_thread(worker.pykka.actor_stopped.wait)
    await clock.advance(1)
    assert await ask(worker) == 11
    assert (await worker.stop()).reason == "stopped"
    assert pykka.ActorRegistry.get_by_class(Worker) == []


async def test_a_failed_start_goes_to_the_caller(rt):
    with pytest.raises(ValueError, match="a negative count"):
        await rt.supervisor.start_thread(Worker, (-1,), restart="permanent")
    with pytest.raises(InvalidInput, match="ThreadingActor"):
        await rt.supervisor.start_thread(dict)
    assert await rt.supervisor.which_children() == ()


async def test_a_thread_past_its_deadline_is_abandoned_and_reported(rt, clock):
    release = threading.Event()
    worker = await rt.supervisor.start_thread(Worker, shutdown_timeout=2)
    worker.pykka.tell(release.wait)
    stopping = await begun(worker.stop())
    await clock.advance(2)
    release.set()
    assert str(await stopping).endswith("was abandoned: its thread was still busy after 2 s")
    await asyncio.to_thread(worker.pykka.actor_stopped.wait)
