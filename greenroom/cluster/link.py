"""This is the calling end of a link: it batches calls, keeps their order, and reconnects."""

import asyncio
import itertools
import math
import secrets
from collections.abc import Callable
from contextvars import Context
from typing import Any

from greenroom import Clock, InvalidInput, Refused, TimedOut
from greenroom.base.log import logger
from greenroom.cluster.wire import LinkLost, Message, Remote, Reply, Request

_SECONDS_AFTER_A_LOSS = 0.2
_SECONDS_AFTER_A_FAILED_START = 2.0


class Call:
    """This is a call in flight. Only `cancel` ends it: cancelling a wait leaves it running."""

    def __init__(self, link: "Link", number: int, method: str, args: Any, patience: float) -> None:
        self.number = number
        self.patience = patience
        """For how many seconds it outlasts a lost link."""
        self.on_item: Callable[[Any], object] = lambda _: None
        self._link, self._method, self._args = link, method, args
        self._began, self._ended = asyncio.Event(), asyncio.Event()
        self._first: Any = None
        self._result: Any = None
        self._error: Exception | None = None

    @property
    def message(self) -> Message:
        return self._method, self._args, self._began.is_set()

    async def first_item(self) -> Any:
        await self._began.wait()
        if self._first is None and self._error is not None:
            raise self._error
        return self._first

    async def result(self) -> Any:
        await self._ended.wait()
        if self._error is not None:
            raise self._error
        return self._result

    def cancel(self) -> None:
        self._link.cancel(self)

    def receive(self, item: Any) -> None:
        if not self._began.is_set():
            self._first = item
            self._began.set()
        self.on_item(item)

    def end(self, result: Any = None, error: Exception | None = None) -> None:
        self._result, self._error = result, error
        self._began.set()
        self._ended.set()


class Link:
    """A link carries one event loop's calls to a server. Standing calls may precede its start."""

    def __init__(
        self,
        clock: Clock,
        label: str,
        on_change: Callable[[], None] = lambda: None,
        timeout: float = math.inf,
    ) -> None:
        self.is_up = False
        self.failure: Exception | None = None
        """Why the other end could not start, when it last tried."""
        self._clock, self._label, self._on_change = clock, label, on_change
        self._timeout, self._lost_at = timeout, math.inf
        self._peer = secrets.token_hex(12)
        self._numbers = itertools.count()
        self._calls: dict[int, Call] = {}
        self._requests: list[Request] = []
        self._has_requests = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._is_closed = False

    def start(self, remote: Remote) -> None:
        self._remote = remote
        self._task = asyncio.create_task(self._stay_connected(), context=Context())

    async def close(self) -> None:
        self._is_closed = True
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._go_down(math.inf, Refused("the runtime has shut down"))

    async def call(self, method: str, *args: Any) -> Any:
        call = self.begin(method, *args)
        try:
            return await call.result()
        finally:
            call.cancel()

    def begin(self, method: str, *args: Any) -> Call:
        """A call that ends in `LinkLost` if the link is down, or goes down."""
        if not self.is_up:
            raise LinkLost(f"{self._label} is not connected")
        return self._add(method, args, patience=0)

    def keep(self, method: str, *args: Any) -> Call:
        """A standing call: until it ends, it is made again on each connection, oldest first."""
        return self._add(method, args, patience=math.inf)

    def ask(self, method: str, *args: Any) -> Call:
        """A standing call that ends in `TimedOut` if the link stays down for its time-out."""
        return self._add(method, args, patience=self._timeout)

    def cancel(self, call: Call) -> None:
        if self._calls.pop(call.number, None) is not None and self.is_up:
            self._queue((call.number, None))

    def _add(self, method: str, args: Any, *, patience: float) -> Call:
        call = Call(self, next(self._numbers), method, args, patience)
        if self._is_closed:
            call.end(error=Refused("the runtime has shut down"))
            return call
        self._calls[call.number] = call
        if self.is_up:
            self._send(call)
        return call

    def _send(self, call: Call) -> None:
        try:
            self._queue((call.number, self._remote.codec.dumps(call.message)))
        except Exception as error:
            refusal = InvalidInput(f"this cannot be sent to another process: {error}")
            self._calls.pop(call.number).end(error=refusal)

    def _queue(self, request: Request) -> None:
        self._requests.append(request)
        self._has_requests.set()

    async def _stay_connected(self) -> None:
        for epoch in itertools.count():
            try:
                if (failure := await self._remote.call("connect", self._peer, epoch)) is None:
                    await self._converse(epoch)
                else:
                    self.failure = self._remote.codec.loads(failure)
                    cause = f"{type(self.failure).__name__}: {self.failure}"
                    logger().error(f"{self._label} could not start", error=cause)
                    self._on_change()
                    await self._clock.sleep(_SECONDS_AFTER_A_FAILED_START)
            except* Exception as group:
                if self.is_up:
                    logger().warning(f"lost {self._label}", cause=repr(group.exceptions[0]))
                    self._lost_at = self._clock.now()
                    self._go_down(0, LinkLost(f"{self._label} was lost"))
                elif self._clock.now() - self._lost_at >= self._timeout:
                    error = TimedOut(f"{self._label} has not answered for {self._timeout:g} s")
                    self._go_down(self._timeout, error)
                await self._clock.sleep(_SECONDS_AFTER_A_LOSS)

    async def _converse(self, epoch: int) -> None:
        self.is_up, self.failure = True, None
        for call in list(self._calls.values()):
            self._send(call)
        self._on_change()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._post(epoch))
            while True:
                for reply in await self._remote.call("collect", self._peer, epoch):
                    self._receive(reply)

    async def _post(self, epoch: int) -> None:
        """One batch is in flight at a time. That keeps the order, and the next grows meanwhile."""
        while await self._has_requests.wait():
            self._has_requests.clear()
            requests, self._requests = self._requests, []
            await self._remote.call("post", self._peer, epoch, requests)

    def _receive(self, reply: Reply) -> None:
        number, kind, payload = reply
        if (call := self._calls.get(number)) is None:
            return
        try:
            value = self._remote.codec.loads(payload)
            if kind == "item":
                call.receive(value)
                return
        except Exception as error:
            if kind == "item":
                logger().warning(f"could not read an item from {self._label}", error=str(error))
                return
            kind, value = "error", error
        del self._calls[number]
        call.end(error=value) if kind == "error" else call.end(value)

    def _go_down(self, seconds: float, error: Exception) -> None:
        """End the calls that would not wait for that long."""
        self.is_up, self._requests = False, []
        for call in list(self._calls.values()):
            if call.patience <= seconds:
                self._calls.pop(call.number).end(error=error)
        self._on_change()
