"""This is the serving end of a link. Calls come in batches, and so do their replies."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn, Protocol

from greenroom import Clock
from greenroom.cluster.failures import dump_error
from greenroom.cluster.wire import Codec, LinkLost, Reply, Request

MAX_UNCOLLECTED = 10_000
_COLLECTIONS_PER_LEASE = 4


class Service(Protocol):
    """A service is what a server serves. Each method that peers call takes a `Caller` first."""

    async def open(self) -> None: ...


class Session:
    """These are one peer's calls. All are cancelled when it has been silent for a lease."""

    def __init__(self, epoch: int, codec: Codec) -> None:
        self.epoch = epoch
        self.calls: dict[int, asyncio.Task[None]] = {}
        self.replies: list[Reply] = []
        self.has_replies = asyncio.Event()
        self.collected = asyncio.Event()
        self.cancel_expiry: Callable[[], None] = lambda: None
        self.codec = codec

    def add(self, reply: Reply) -> None:
        self.replies.append(reply)
        self.has_replies.set()

    def take(self) -> list[Reply]:
        replies, self.replies = self.replies, []
        self.has_replies.clear()
        self.collected.set()
        return replies


class Caller:
    """This is how a method sends items ahead of its result."""

    def __init__(self, session: Session, number: int, is_repeat: bool) -> None:
        self.session = session
        self.is_repeat = is_repeat
        """Whether the peer had an item from this call before its link was lost."""
        self._number = number

    def emit(self, item: Any) -> None:
        self.session.add((self._number, "item", self.session.codec.dumps(item)))

    def backlog(self) -> Awaitable[object] | None:
        """What to wait for before emitting more, if the peer has fallen behind."""
        if len(self.session.replies) < MAX_UNCOLLECTED:
            return None
        self.session.collected.clear()
        return self.session.collected.wait()

    async def hold(self) -> NoReturn:
        """Wait until the peer cancels the call, or is gone."""
        while True:
            await asyncio.Event().wait()


class Server:
    """This starts a service, and carries out its peers' calls."""

    def __init__(
        self, make: Callable[[], Service], codec: Codec, clock: Clock, lease: float
    ) -> None:
        self._make, self._codec, self._clock, self._lease = make, codec, clock, lease
        self._service: Service | None = None
        self._opening = asyncio.Lock()
        self._sessions: dict[str, Session] = {}

    async def open(self) -> bytes | None:
        """Start the service unless it has started. Returns the error if that failed."""
        async with self._opening:
            if self._service is None:
                try:
                    await (service := self._make()).open()
                except Exception as error:
                    return dump_error(self._codec, error)
                self._service = service
        return None

    async def connect(self, peer: str, epoch: int) -> bytes | None:
        if (error := await self.open()) is None:
            self._drop(peer)
            self._sessions[peer] = Session(epoch, self._codec)
            self._expect(peer)
        return error

    async def post(self, peer: str, epoch: int, requests: list[Request]) -> None:
        session = self._session(peer, epoch)
        for number, payload in requests:
            if payload is not None:
                session.calls[number] = asyncio.create_task(self._serve(session, number, payload))
            elif (task := session.calls.pop(number, None)) is not None:
                task.cancel()

    async def collect(self, peer: str, epoch: int) -> list[Reply]:
        """Returns now and then with nothing, so that a live peer has to come back."""
        session = self._session(peer, epoch)
        session.cancel_expiry()
        try:
            with suppress(TimeoutError):
                async with self._clock.timeout(self._lease / _COLLECTIONS_PER_LEASE):
                    await session.has_replies.wait()
        finally:
            if self._sessions.get(peer) is session:
                self._expect(peer)
        return self._session(peer, epoch).take()

    async def _serve(self, session: Session, number: int, payload: bytes) -> None:
        try:
            method, args, is_repeat = self._codec.loads(payload)
            result = await getattr(self._service, method)(Caller(session, number, is_repeat), *args)
            session.add((number, "result", self._codec.dumps(result)))
        except Exception as error:
            session.add((number, "error", dump_error(self._codec, error)))
        finally:
            session.calls.pop(number, None)

    def _session(self, peer: str, epoch: int) -> Session:
        if (session := self._sessions.get(peer)) is None or session.epoch != epoch:
            raise LinkLost("the connection has ended")
        return session

    def _expect(self, peer: str) -> None:
        timer = self._clock.call_later(self._lease, lambda: self._drop(peer))
        self._sessions[peer].cancel_expiry = timer.cancel

    def _drop(self, peer: str) -> None:
        if (session := self._sessions.pop(peer, None)) is not None:
            session.cancel_expiry()
            for task in session.calls.values():
                task.cancel()
