"""`BlockingPool` is a pool for programs that have threads and no event loop."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from greenroom.base.errors import Refused
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.pool.lease import Worker
from greenroom.pool.pool import Pool

P = ParamSpec("P")
T = TypeVar("T")

Wait = Callable[[Awaitable[Any]], Any]


class BlockingWorker:
    """This is a `Worker` whose `run` blocks."""

    def __init__(self, worker: Worker, wait: Wait) -> None:
        self.name, self.role = worker.name, worker.role
        self.run = _blocking(worker.run, wait)


class BlockingPool:
    """This is a `Pool` whose calls block, as in `with pool.lease() as worker:`."""

    def __init__(self, pool: Pool, wait: Wait) -> None:
        self._pool, self._wait = pool, wait
        self.name, self.roles, self.seat = pool.name, pool.roles, pool.seat
        self.allocate = _blocking(pool.allocate, wait)
        self.promote = _blocking(pool.promote, wait)
        self.release = _blocking(pool.release, wait)
        self.release_session = _blocking(pool.release_session, wait)
        self.force_release = _blocking(pool.force_release, wait)
        self.resize = _blocking(pool.resize, wait)
        self.process_resting = _blocking(pool.process_resting, wait)
        self.stop = _blocking(pool.stop, wait)
        self.summary = _blocking(pool.summary, wait)
        self.status = _blocking(pool.status, wait)
        self.worker = _blocking(pool.worker, wait)
        self.workers = _blocking(pool.workers, wait)

    @contextmanager
    def lease(
        self,
        session: str | None = None,
        workflow: str | None = None,
        role: str = "engineer",
        *,
        task: str = "",
        tenant: str = DEFAULT_TENANT,
        timeout: float | None = None,
    ) -> Iterator[BlockingWorker]:
        lease = self._pool.lease(session, workflow, role, task=task, tenant=tenant, timeout=timeout)
        stack = AsyncExitStack()
        try:
            yield BlockingWorker(self._wait(stack.enter_async_context(lease)), self._wait)
        finally:
            with suppress(Refused):  # The runtime has closed, and the pool with it.
                self._wait(stack.aclose())


def _blocking(function: Callable[P, Awaitable[T]], wait: Wait) -> Callable[P, T]:
    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        result: T = wait(function(*args, **kwargs))
        return result

    return call
