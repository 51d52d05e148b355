"""Blocking user code runs in threads, off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, on a daemon thread of its own.

    In a bounded pool, calls that hang or wait for one another would hold up everybody else's,
    and then the interpreter's exit.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            # None of these may pass through the loop.
            except (StopIteration, SystemExit, KeyboardInterrupt, GeneratorExit) as error:
                outcome.set_exception(RuntimeError(f"the function raised {error!r}"))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="greenroom", daemon=True).start()
    return await asyncio.wrap_future(outcome)


@contextmanager
def interrupting(
    cancelled: threading.Event | None, interrupt: Callable[[], object]
) -> Iterator[None]:
    """Once `cancelled` is set, call `interrupt` until the block ends.

    Once would not do: an engine forgets an interrupt that comes between two statements.
    """
    ended = threading.Event()

    def watch() -> None:
        while cancelled is not None and not ended.wait(0.05):
            if cancelled.is_set():
                interrupt()

    watcher = threading.Thread(target=watch, name="greenroom-watcher", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
