"""Running blocking user code off the loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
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
            except (StopIteration, SystemExit) as error:  # Neither may pass through the loop.
                outcome.set_exception(RuntimeError(f"the function raised {error!r}"))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="greenroom", daemon=True).start()
    return await asyncio.wrap_future(outcome)
