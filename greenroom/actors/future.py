"""`ActorFuture` is a Pykka future that can also be awaited without blocking the loop."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import pykka

from greenroom.base.errors import WouldDeadlock
from greenroom.base.loop import BLOCKING_ADVICE, RuntimeLoop

T = TypeVar("T")


class ActorFuture(pykka.Future[T]):
    """A future that is safe from any thread or loop. The first result set is the one kept."""

    # Defaults live on the class, since most futures are done before anybody waits for them.
    done = _derived = False
    _value: T | None = None
    _error: BaseException | None = None
    _callbacks: dict[Callable[[], object], None] | None = None
    _lock = threading.RLock()
    """One lock serves all. It is reentrant, as the collector may end a wait while it is held."""

    def __init__(self, home: RuntimeLoop | None = None) -> None:
        # Pykka's constructor serves only get hooks, so it waits until one is set.
        self.home = home

    def set(self, value: T | None = None) -> None:
        self._resolve(value, None)

    def fail(self, error: BaseException) -> None:
        self._resolve(None, error)

    def set_exception(self, exc_info: Any = None) -> None:
        self._resolve(None, (exc_info or sys.exc_info())[1])

    def set_get_hook(self, func: Callable[[float | None], T]) -> None:
        super().__init__()
        self._derived = True
        super().set_get_hook(func)

    def when_done(self, callback: Callable[[], object]) -> None:
        with self._lock:
            if not self.done:
                self._callbacks = self._callbacks or {}
                self._callbacks[callback] = None
                return
        callback()

    def forget(self, callback: Callable[[], object]) -> None:
        with self._lock:
            if self._callbacks:
                self._callbacks.pop(callback, None)

    def result(self) -> T:
        """The result of a future that is done."""
        if self._error is not None:
            raise self._error
        return self._value  # type: ignore[return-value]

    def get(self, *, timeout: float | None = None) -> T:
        if self._derived:
            return super().get(timeout=timeout)
        if not self.done:
            if self.home is not None and self.home.is_current():
                raise WouldDeadlock(BLOCKING_ADVICE)
            pending = threading.Lock()  # An `Event` would cost more than the step it waits for.
            pending.acquire()
            self.when_done(pending.release)
            if not pending.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
                self.forget(pending.release)
                raise pykka.Timeout(f"{timeout} seconds")
        return self.result()

    def __await__(self) -> Generator[Any, None, T]:
        if self._derived:  # Pykka's `map` and `join` can only block.
            return (yield from asyncio.to_thread(self.get).__await__())
        if not self.done:
            waiter = asyncio.get_running_loop().create_future()
            wake = partial(_wake, waiter, threading.get_ident())
            self.when_done(wake)
            try:
                yield from waiter
            finally:
                self.forget(wake)
        return self.result()

    def _resolve(self, value: T | None, error: BaseException | None) -> None:
        with self._lock:
            if self.done:
                return
            self._value, self._error, self.done = value, error, True
            if not self._callbacks:
                return
            callbacks, self._callbacks = self._callbacks, None
        for callback in callbacks:
            callback()


if hasattr(os, "register_at_fork"):  # The thread that holds the lock is not in a forked child.
    os.register_at_fork(after_in_child=lambda: setattr(ActorFuture, "_lock", threading.RLock()))


def _wake(waiter: asyncio.Future[None], thread: int) -> None:
    with suppress(RuntimeError):  # The waiter's loop has closed, so nobody is waiting.
        if threading.get_ident() != thread:
            waiter.get_loop().call_soon_threadsafe(_wake, waiter, thread)
        elif not waiter.done():
            waiter.set_result(None)
