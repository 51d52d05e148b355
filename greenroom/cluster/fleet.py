"""The fleet holds the links to all the shards, and decides which of them a call goes to."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from hashlib import blake2b
from typing import Any, TypeVar

from greenroom import Clock, Refused, TimedOut
from greenroom.base.log import logger
from greenroom.cluster.link import Link
from greenroom.cluster.wire import LinkLost

T = TypeVar("T")
Key = tuple[str, str]
"""A tenant, and the session or other name within it that decides the shard."""


class Fleet:
    """These are one process's links to the hub and the shards."""

    def __init__(self, shards: int, clock: Clock, timeout: float) -> None:
        self.hub = Link(clock, "the hub", self._changed, timeout)
        self.shards = [Link(clock, f"shard {index}", self._changed) for index in range(shards)]
        self.is_open = False
        self._clock, self._timeout = clock, timeout
        self._change = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def open(self) -> None:
        self._loop, self.is_open = asyncio.get_running_loop(), True

    def check_open(self) -> None:
        if self._loop is None:
            raise Refused("the cluster is not connected; use `async with ClusterRuntime(...)`")
        if not self.is_open:
            raise Refused("the runtime has shut down")

    async def close(self) -> None:
        self.is_open = False
        await asyncio.gather(*(link.close() for link in (self.hub, *self.shards)))

    async def call(self, key: Key, method: str, *args: Any) -> Any:
        return await self.retrying(key, lambda link: link.call(method, *args))

    async def retrying(self, key: Key, attempt: Callable[[Link], Awaitable[T]]) -> T:
        """Try the key's own shard, or while that is down another. The store keeps them in step."""
        while True:
            self.check_open()
            if (link := self.route(key)) is None:
                if not await self._until(lambda: self.route(key) or not self.is_open):
                    raise TimedOut(f"no shard has answered for {self._timeout:g} s")
                continue
            with suppress(LinkLost):
                return await attempt(link)

    def route(self, key: Key) -> Link | None:
        """A lost shard's keys spread over all the rest, and no other key moves."""
        digest = int.from_bytes(blake2b(repr(key).encode(), digest_size=8).digest())
        rest, home = divmod(digest, len(self.shards))
        if self.shards[home].is_up:
            return self.shards[home]
        alive = [link for link in self.shards if link.is_up]
        return alive[rest % len(alive)] if alive else None

    async def on_each(self, method: str, *args: Any) -> dict[int, Any]:
        """The results of the shards that are alive, by number."""
        results: dict[int, Any] = {}

        async def ask(index: int, link: Link) -> None:
            with suppress(LinkLost):
                results[index] = await link.call(method, *args)

        await asyncio.gather(*(ask(index, link) for index, link in enumerate(self.shards)))
        return dict(sorted(results.items()))

    async def wait_for(self, links: list[Link], advice: str) -> None:
        """Wait until all are up, and at the time-out settle for some."""
        await self._until(
            lambda: all(link.is_up for link in links) or any(link.failure for link in links)
        )
        for link in links:
            if link.failure is not None:
                raise link.failure
        if down := sum(not link.is_up for link in links):
            problem = f"Ray has not started {down} of {len(links)} after {self._timeout:g} s"
            if down == len(links):
                raise TimedOut(f"{problem}; {advice}")
            logger().warning(f"{problem}; {advice}")

    async def on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Links belong to the runtime's loop, and a host may call from another."""
        if self._loop is None or self._loop.is_closed() or self._is_on_loop():
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def call_on_loop(self, callback: Callable[[], None]) -> None:
        if self._loop is None or self._is_on_loop():
            callback()
        else:
            self.call_soon(callback)

    def call_soon(self, callback: Callable[[], None]) -> None:
        if self._loop is not None:
            with suppress(RuntimeError):  # The loop has closed, and the links with it.
                self._loop.call_soon_threadsafe(callback)

    def _is_on_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._loop
        except RuntimeError:
            return False

    async def _until(self, condition: Callable[[], object]) -> bool:
        with suppress(TimeoutError):
            async with self._clock.timeout(self._timeout):
                while not condition():
                    await self._change.wait()
        return bool(condition())

    def _changed(self) -> None:
        self._change.set()
        self._change = asyncio.Event()
