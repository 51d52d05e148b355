"""This is a small cache for briefings and findings."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """This cache drops what was used longest ago. Callers of one key share one computation."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}

    async def get(self, key: Hashable, make: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if (task := self._tasks.pop(key, None)) is None:
            task = asyncio.create_task(make())
            task.add_done_callback(partial(self._forget_if_failed, key))
        self._tasks[key] = task
        if len(self._tasks) > self._size:
            del self._tasks[next(iter(self._tasks))]
        return await asyncio.shield(task)

    def _forget_if_failed(self, key: Hashable, task: asyncio.Task[T]) -> None:
        if (task.cancelled() or task.exception()) and self._tasks.get(key) is task:
            del self._tasks[key]
