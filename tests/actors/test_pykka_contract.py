"""The same expectations, held against Pykka's own actor and against ours."""

import asyncio
import threading

import pykka
import pytest

from greenroom.actors.actor import LoopActor
from greenroom.actors.system import ActorSystem
from greenroom.base.clock import Clock


class Behaviour:
    colour = "red"

    def __init__(self, log, *args):
        super().__init__(*args)
        self.log = log

    def on_start(self):
        self.log.append("start")

    def on_stop(self):
        self.log.append("stop")

    def on_failure(self, exception_type, exception_value, traceback):
        self.log.append(exception_type)

    def on_receive(self, message):
        if isinstance(message, Exception):
            raise message
        if isinstance(message, threading.Event):
            return message.wait(30)
        self.log.append(message)
        return message

    def double(self, n):
        return n * 2


class OnAThread(Behaviour, pykka.ThreadingActor):
    pass


class OnTheLoop(Behaviour, LoopActor):
    pass


@pytest.fixture
def system():
    system, loop = ActorSystem(Clock()), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def bind():
        system.home.bind()

    asyncio.run_coroutine_threadsafe(bind(), loop).result()
    yield system
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def log():
    return []


@pytest.fixture(params=["thread", "loop"])
def ref(request, system, log):
    ref = OnAThread.start(log) if request.param == "thread" else OnTheLoop.start(log, system)
    yield ref
    ref.stop()


def test_the_reference_and_its_futures_are_pykkas(ref):
    assert type(ref) is pykka.ActorRef
    assert issubclass(ref.actor_class, pykka.Actor)
    assert isinstance(ref.ask(1, block=False), pykka.Future)


def test_tells_and_asks_are_handled_in_order_between_the_hooks(ref, log):
    ref.tell(1)
    assert ref.ask(2) == 2
    ref.tell(3)
    assert ref.stop() is True
    assert log == ["start", 1, 2, 3, "stop"]


def test_a_proxy_calls_methods_and_reads_and_writes_attributes(ref):
    proxy = ref.proxy()
    assert (proxy.double(4).get(), proxy.colour.get()) == (8, "red")
    proxy.colour = "blue"
    assert proxy.colour.get() == "blue"


def test_futures_combine(ref):
    futures = [ref.ask(n, block=False) for n in range(3)]
    assert pykka.get_all(futures) == futures[0].join(*futures[1:]).get() == [0, 1, 2]
    assert futures[2].map(str).get() == "2"
    assert ref.ask([1, 2, 3], block=False).filter(lambda n: n > 1).reduce(int.__add__).get() == 5


async def test_futures_can_be_awaited(ref):
    assert await ref.ask(1, block=False) == 1
    assert await ref.ask(2, block=False).map(str) == "2"


def test_a_get_times_out_and_may_be_tried_again(ref):
    release = threading.Event()
    future = ref.ask(release, block=False)
    with pytest.raises(pykka.Timeout):
        future.get(timeout=0)
    release.set()
    assert future.get() is True


def test_an_error_goes_to_the_asker_and_the_actor_lives(ref):
    with pytest.raises(KeyError):
        ref.ask(KeyError())
    assert ref.ask(1) == 1


def test_an_error_with_no_asker_kills_the_actor_and_fails_queued_asks(ref, log):
    release = threading.Event()
    ref.tell(release)
    ref.tell(KeyError())
    queued = ref.ask(1, block=False)
    release.set()
    with pytest.raises(pykka.ActorDeadError):
        queued.get()
    assert ref.actor_stopped.wait(30)
    assert log == ["start", KeyError]


def test_a_stopped_actor_refuses_everything(ref):
    assert (ref.is_alive(), ref.stop(), ref.is_alive(), ref.stop()) == (True, True, False, False)
    for use in (lambda: ref.tell(1), lambda: ref.ask(1), ref.proxy):
        with pytest.raises(pykka.ActorDeadError):
            use()


def test_ours_stays_out_of_the_global_registry(system):
    ref = OnTheLoop.start([], system)
    assert pykka.ActorRegistry.get_by_class(OnTheLoop) == []
    ref.stop()
