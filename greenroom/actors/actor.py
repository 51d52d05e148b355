"""`LoopActor` is a Pykka actor on the event loop. Only this file uses Pykka's private hooks."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import pykka
from pykka import messages

from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.mailbox import Mailbox, MailboxFull, Phase
from greenroom.actors.system import ActorSystem
from greenroom.base.errors import summarise
from greenroom.base.log import log_error

FAILURES = (Exception, asyncio.CancelledError)
"""A `CancelledError` raised by a handler is that actor's failure, and nobody else's."""

PYKKA_MESSAGES = frozenset(
    {messages._ActorStop, messages.ProxyCall, messages.ProxyGetAttr, messages.ProxySetAttr}
)


@dataclass(slots=True)
class _PykkaPort:
    """This is the inbox and stopped flag that a stock `ActorRef` expects, over our mailbox."""

    actor: "LoopActor"

    def put(self, envelope: Any) -> None:
        actor, reply = self.actor, envelope.reply_to
        if reply is not None:
            reply.home = actor.system.home
        if isinstance(envelope.message, messages._ActorStop):
            actor.system.home.call(lambda: self._stop(reply))
            return
        try:
            actor.mailbox.post(envelope.message, reply)
        except (AgentDied, MailboxFull) as error:
            if reply is None:
                raise
            reply.fail(error)

    def is_set(self) -> bool:
        return self.actor.mailbox.closed is not None

    def wait(self, timeout: float | None = None) -> bool:
        try:
            return bool(self.actor.ended.get(timeout=timeout))
        except pykka.Timeout:
            return False

    def _stop(self, reply: ActorFuture[None] | None) -> None:
        self.actor.request_stop()
        if reply is not None:
            self.actor.ended.when_done(reply.set)


class Supervisor(Protocol):
    """This is an actor's supervisor, as far as the actor knows it."""

    def stop_child(self, child: Any, *, now: bool = False) -> None: ...


class LoopActor(pykka.Actor):
    """This is an actor that owns no thread or task. Code off its loop must go through a `Ref`."""

    shutdown_timeout: float = 5.0
    supervisor: Supervisor | None = None

    def __init__(self, system: ActorSystem, id: str = "actor", mailbox_size: int = 10_000) -> None:
        # Pykka's constructor is skipped: its UUID, Event and ActorRef cost more than all the rest.
        self.system = system
        self.id = id
        self.phase: Phase = "running"
        self.mailbox = Mailbox(self, mailbox_size)
        self.ended: ActorFuture[Exit] = ActorFuture(system.home)
        self.report_exit: Callable[[Exit], None] | None = None
        """Set by a supervisor, which then answers each exit with `restart` or `terminate`."""

    @classmethod
    def start(cls, *args: Any, **kwargs: Any) -> pykka.ActorRef[Self]:
        """Start without joining Pykka's global registry, from which removal takes linear time."""
        actor = cls(*args, **kwargs)
        actor._start_actor_loop()
        return actor.actor_ref

    def begin(self) -> None:
        """Start for the first time. What this raises goes to whoever asked for the start."""
        self.on_start()

    def receive(self, message: Any, reply: ActorFuture[Any] | None) -> None:
        """As in stock Pykka, an error goes to the asker if there is one, and is fatal if not."""
        try:
            result = self._handle_receive(message)
        except FAILURES as error:
            if reply is None:
                self.crash(error)
            else:
                reply.fail(error)
        else:
            if reply is not None:
                reply.set(result)

    def crash(self, error: BaseException) -> Exit:
        exit = Exit(self.id, "crashed", summarise(error))
        self._guard(self.on_failure, type(error), error, error.__traceback__)
        self.exit(exit)
        return exit

    def exit(self, exit: Exit) -> None:
        """End of its own accord. A supervisor may yet restart it, with its mail intact."""
        if self.report_exit is None or self.phase != "running":
            self.terminate(exit)
            return
        self.phase = "restarting"
        self.mailbox.hold()
        self.report_exit(exit)

    def restart(self) -> None:
        self.on_start()
        self.phase = "running"
        self.mailbox.release()

    def request_stop(self, *, now: bool = False) -> None:
        """Have its supervisor end it, by `stop` or `kill`. Only a root ends itself."""
        if self.supervisor is not None:
            self.supervisor.stop_child(self, now=now)
        elif now:
            self.kill()
        else:
            self.stop()

    def stop(self) -> None:
        """End for good after the mail already queued, or be killed at the deadline."""
        exit = Exit(self.id, "stopped")
        if self.phase == "restarting":
            self.terminate(exit)
        elif self.phase == "running":
            self.phase = "stopping"
            self.mailbox.close(exit)
            if self.mailbox.is_idle:
                self.terminate(exit)
                return
            self.mailbox.post(messages._ActorStop(), lane="reserved")
            deadline = self.system.clock.call_later(self.shutdown_timeout, self.kill)
            self.ended.when_done(deadline.cancel)

    def kill(self) -> None:
        """End for good now, whatever is queued."""
        self.terminate(Exit(self.id, "killed"))

    def terminate(self, exit: Exit) -> None:
        if self.phase == "dead":
            return
        self.phase = "dead"
        self.report_exit = None
        self.mailbox.close(exit)
        self.mailbox.hold()
        for message, reply, context in self.mailbox.take_all():
            if reply is not None:
                reply.fail(AgentDied(exit))
            if type(message) not in PYKKA_MESSAGES:
                context.run(self.on_undelivered, message, str(exit))
        if exit.reason != "crashed":
            self._guard(self.on_stop)
        if (remaining := self.wind_down(exit)) is None:
            self.finish(exit)
        else:
            self.system.start_task(self._finish_after(remaining, exit))

    def on_undelivered(self, message: Any, reason: str) -> None:
        """Called for each message that was accepted and will never be handled."""

    def wind_down(self, exit: Exit) -> Awaitable[object] | None:
        """Stop whatever this actor owns, and return something to wait for if that takes time."""
        return None

    def finish(self, exit: Exit) -> None:
        self.ended.set(exit)

    async def _finish_after(self, remaining: Awaitable[object], exit: Exit) -> None:
        try:
            await remaining
        finally:
            self.finish(exit)

    def _guard(self, hook: Callable[..., None], *args: Any) -> None:
        try:
            hook(*args)
        except FAILURES as error:
            log_error("lifecycle hook failed", error, agent=self.id)

    # What Pykka needs of an actor type.

    @property
    def actor_ref(self) -> pykka.ActorRef[Self]:
        return pykka.ActorRef(self)

    @property
    def actor_urn(self) -> str:  # type: ignore[override]
        return f"urn:greenroom:{self.id}"

    @property
    def actor_inbox(self) -> Any:  # type: ignore[override]
        return _PykkaPort(self)

    actor_stopped: Any = actor_inbox

    def _create_actor_inbox(self) -> Any:  # type: ignore[override]
        return _PykkaPort(self)

    @staticmethod
    def _create_future() -> ActorFuture[Any]:
        return ActorFuture()

    def _start_actor_loop(self) -> None:
        self.mailbox.post(messages.ProxyCall(("begin",), (), {}), lane="urgent")

    def _stop(self) -> None:
        self.terminate(Exit(self.id, "stopped"))
