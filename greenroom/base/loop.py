"""A runtime lives on one event loop, which other threads and loops reach through this module."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from greenroom.base.errors import Refused, WouldDeadlock

T = TypeVar("T")
P = ParamSpec("P")


class RuntimeLoop:
    """This is the loop that a runtime lives on. It is bound late, since it may not exist yet."""

    __slots__ = ("_early", "_loop", "_thread")

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: int | None = None
        self._early: list[Callable[[], object]] = []

    def bind(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        while self._early:
            self._early.pop(0)()

    @property
    def is_running(self) -> bool:
        return self._loop is not None and not self._loop.is_closed()

    def check_running(self) -> None:
        if not self.is_running:
            raise Refused("the runtime is not running; use `async with Runtime() as rt:`")

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        self.check_running()
        assert self._loop is not None
        return self._loop

    def is_current(self) -> bool:
        return threading.get_ident() == self._thread

    def call_soon(self, callback: Callable[[], object], context: contextvars.Context) -> None:
        # The thread-safe call writes to a socket, which costs more than a whole step.
        if self.is_current():
            self.loop.call_soon(callback, context=context)
        else:
            self.loop.call_soon_threadsafe(callback, context=context)

    def call(self, callback: Callable[[], object]) -> None:
        """Call at once on the loop, soon from anywhere else, and on binding if that is to come."""
        if self.is_current():
            callback()
        elif self._loop is None:
            self._early.append(callback)
        else:
            self.loop.call_soon_threadsafe(callback)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on the loop, from it or from another loop."""
        if self.is_current():
            return await work
        return await asyncio.wrap_future(self._submit(work))

    def block_on(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the loop, and hold this thread until it ends."""
        if self.is_current() and self.is_running:
            work.close()
            raise WouldDeadlock(BLOCKING_ADVICE)
        future = self._submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # Matters when the wait was interrupted, as by Ctrl-C.

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        try:
            return asyncio.run_coroutine_threadsafe(work, self.loop)
        except Refused:
            work.close()
            raise


def on_the_loop(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Make a method run on its object's `_home`, a `RuntimeLoop`, whichever loop awaits it."""

    @wraps(method)
    async def moved(*args: P.args, **kwargs: P.kwargs) -> T:
        home: RuntimeLoop = args[0]._home  # type: ignore[attr-defined]
        return await home.run(method(*args, **kwargs))

    return moved


BLOCKING_ADVICE = (
    "a blocking call was made on the runtime's own event loop, which it would freeze. "
    "Await the async form instead, as in `await rt.runtime.run(...)` or `await ref.ask(...)`, "
    "or make the call from a plain `def` tool, which runs in a thread"
)
