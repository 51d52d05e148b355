"""A reference is the handle by which code outside an actor sends to it and stops it."""

import asyncio
from functools import partial
from typing import Any, Generic, TypeVar

import pykka

from greenroom.actors.actor import LoopActor
from greenroom.actors.agent import Outcome
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.server import AgentServer
from greenroom.actors.state import State
from greenroom.base.errors import InvalidInput, TimedOut, WouldDeadlock

S = TypeVar("S", bound=State)
A = TypeVar("A")
ActorT = TypeVar("ActorT", bound=LoopActor)


class Ref(Generic[ActorT]):
    """This is a handle on an actor. It is safe from any thread or loop, and outlasts a restart."""

    __slots__ = ("_actor",)

    def __init__(self, actor: ActorT) -> None:
        self._actor = actor

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r}, {self._actor.phase}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ref) and other._actor is self._actor

    def __hash__(self) -> int:
        return hash(self._actor)

    @property
    def id(self) -> str:
        return self._actor.id

    @property
    def pykka(self) -> pykka.ActorRef[Any]:
        """A stock Pykka reference to the same actor."""
        return self._actor.actor_ref

    def is_alive(self) -> bool:
        return self._actor.mailbox.closed is None

    async def wait(self) -> Exit:
        """Monitor it: return when it has ended for good, or at once if it already has."""
        return await self._actor.ended

    async def stop(self, *, now: bool = False) -> Exit:
        """Have its supervisor stop it and all it started: after its queued mail, unless `now`."""
        actor = self._actor
        if not actor.ended.done:
            actor.system.home.call(partial(actor.request_stop, now=now))
        return await actor.ended


class AgentRef(Ref[AgentServer], Generic[S, A]):
    """This is a handle on a running agent, as `rt.spawn` returns it.

    counter = await rt.spawn(Counter)
    counter.tell(1)
    total = (await counter.ask(2)).state.total
    """

    __slots__ = ()

    @property
    def name(self) -> str:
        """The name of its class or definition."""
        return self._actor.name

    @property
    def tenant(self) -> str:
        return self._actor.scope.tenant

    @property
    def state(self) -> S:
        """The last state that was committed."""
        return self._actor.state  # type: ignore[return-value]

    def tell(self, action: A) -> None:
        """Queue an action, or raise `InvalidInput`, `MailboxFull` or `AgentDied`."""
        server = self._actor
        try:
            server.mailbox.post(server.agent.contract.check_action(action))
        except AgentDied as error:
            if server.system.home.is_running:
                server.on_undelivered(action, str(error))
            raise

    async def ask(self, action: A, *, timeout: float | None = None) -> Outcome[S]:
        """Send an action, and wait for the step that handles it."""
        reply = self._begin_ask(action, timeout)
        if reply.done:
            return reply.result()
        try:
            return await reply
        except asyncio.CancelledError:
            reply.fail(asyncio.CancelledError())  # An asker that leaves frees its place.
            raise

    async def wait(self) -> Exit:
        self._refuse_to_wait_on_itself()
        return await super().wait()

    async def stop(self, *, now: bool = False) -> Exit:
        self._refuse_to_wait_on_itself()
        return await super().stop(now=now)

    def _begin_ask(self, action: A, timeout: float | None) -> ActorFuture[Outcome[S]]:
        server = self._actor
        self._refuse_to_wait_on_itself()
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise InvalidInput(f"timeout must be 0 or more seconds, or None, not {timeout!r}")
        reply: ActorFuture[Outcome[S]] = ActorFuture()
        server.mailbox.hand_over(action, reply, "ordinary")
        if timeout is not None and not reply.done:
            server.system.home.call(partial(self._set_deadline, reply, timeout))
        return reply

    def _set_deadline(self, reply: ActorFuture[Any], timeout: float) -> None:
        server = self._actor

        def expire() -> None:
            status = f"it is {server.phase}, with {len(server.mailbox)} messages waiting"
            reply.fail(TimedOut(f"agent {self.id!r} did not answer within {timeout} s; {status}"))

        timer = server.system.clock.call_later(timeout, expire)
        reply.when_done(lambda: server.system.home.call(timer.cancel))

    def _refuse_to_wait_on_itself(self) -> None:
        if self._actor.has_effects and self._actor.effects.includes_caller():
            raise WouldDeadlock(
                f"agent {self.id!r} cannot wait on itself; return the action from the effect, "
                "use tell(), or issue Stop()"
            )
