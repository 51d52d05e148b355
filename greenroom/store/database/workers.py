"""Worker threads wait for the database, so that no event loop has to."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple[Callable[[], Any], asyncio.Future[Any]]


class Workers:
    """This is a pool of threads that still works while the interpreter exits.

    A `ThreadPoolExecutor` takes no work by then, which is just when a host hands its runs back.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._serve, name="greenroom-database", daemon=True).start()

    def submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """`work` is done even if the caller stops waiting."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((work, outcome))
        return outcome

    async def stop(self) -> None:
        """Return when the work already submitted is done."""
        everyone = threading.Barrier(self._count)
        idle = [self.submit(everyone.wait) for _ in range(self._count)]
        for _ in range(self._count):
            self._jobs.put(None)
        await asyncio.gather(*idle)

    def _serve(self) -> None:
        while job := self._jobs.get():
            _do(*job)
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
