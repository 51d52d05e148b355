"""Worker threads wait for the database, so that no event loop has to."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from greenroom.base.fairness import FairQueue, current_tenant

T = TypeVar("T")
_Job = tuple[str | None, Callable[[], Any], asyncio.Future[Any]]


class Workers:
    """These threads take tenants in turn, and of several threads one tenant gets all but one.

    A `ThreadPoolExecutor` has one queue. It also takes no work once the interpreter begins to
    exit, which is just when a host hands its runs back.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._lock = threading.Lock()
        self._waiting: FairQueue[_Job] = FairQueue()
        self._running: list[str | None] = []
        """The tenant of each job that has a thread."""
        self._started: SimpleQueue[_Job | None] = SimpleQueue()
        self._idle: Future[None] | None = None
        for _ in range(count):
            threading.Thread(target=self._serve, name="greenroom-database", daemon=True).start()

    def submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """`work` is done even if the caller stops waiting."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        tenant = current_tenant.get()
        with self._lock:
            self._waiting.put(tenant, (tenant, work, outcome))
            self._start_next()
        return outcome

    async def stop(self) -> None:
        """Return when the work already submitted is done."""
        with self._lock:
            idle = self._idle = Future()
            idle.set_running_or_notify_cancel()  # The threads must end even if the caller leaves.
            self._start_next()
        await asyncio.wrap_future(idle)

    def _start_next(self) -> None:
        running, most = self._running, max(self._count - 1, 1)
        while self._waiting and len(running) < self._count:
            full = [each for each in running if each is not None and running.count(each) >= most]
            if (job := self._waiting.pop(skip=full)) is None:
                break
            running.append(job[0])
            self._started.put(job)
        if self._idle is not None and not running and not self._idle.done():
            self._idle.set_result(None)
            for _ in range(self._count):
                self._started.put(None)

    def _serve(self) -> None:
        while job := self._started.get():
            _do(*job[1:])
            with self._lock:
                self._running.remove(job[0])
                self._start_next()
            del job  # An idle thread must not keep its last job's data alive.


def _do(work: Callable[[], T], outcome: asyncio.Future[T]) -> None:
    result, failure = None, None
    try:
        result = work()
    except StopIteration as error:  # A future cannot hold it.
        failure = RuntimeError(f"the transaction raised {error!r}")
    except Exception as error:
        failure = error  # type: ignore[assignment]
    with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
        outcome.get_loop().call_soon_threadsafe(_deliver, outcome, result, failure)


def _deliver(outcome: asyncio.Future[Any], result: object, failure: Exception | None) -> None:
    if outcome.done():
        return
    if failure is None:
        outcome.set_result(result)
    else:
        outcome.set_exception(failure)
