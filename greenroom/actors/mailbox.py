"""A mailbox is a bounded queue that drains itself on the loop, and costs nothing while empty."""

import weakref
from collections import deque
from contextvars import Context, copy_context
from typing import Any, Literal, Protocol

from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.system import ActorSystem
from greenroom.base.errors import LimitReached

MESSAGES_PER_TURN = 64

Envelope = tuple[Any, ActorFuture[Any] | None, Context]
Phase = Literal["running", "restarting", "stopping", "dead"]
Lane = Literal["ordinary", "reserved", "urgent"]
"""Reserved and urgent mail is never refused for lack of room. Urgent mail goes first."""


class MailboxFull(LimitReached):
    """The agent has more mail than it can keep."""


class Recipient(Protocol):
    """This is the actor that a mailbox delivers to."""

    id: str
    system: ActorSystem
    phase: Phase

    def receive(self, message: Any, reply: ActorFuture[Any] | None) -> None: ...


class Mailbox:
    """A mailbox is one actor's queue of messages. Any thread may post to it."""

    __slots__ = ("_actor", "_busy", "_capacity", "_queue", "_system", "closed", "held")

    def __init__(self, actor: Recipient, capacity: int) -> None:
        self.closed: Exit | None = None
        self.held = False
        self._actor = actor
        self._system = actor.system
        self._capacity = capacity
        self._queue: deque[Envelope] | None = None
        self._busy = False

    def __len__(self) -> int:
        return len(self._queue or ())

    @property
    def is_idle(self) -> bool:
        return not (self._busy or self.held or self._queue)

    def post(
        self, message: Any, reply: ActorFuture[Any] | None = None, lane: Lane = "ordinary"
    ) -> None:
        """Queue a message, or raise. One lock covers the check and the queue, so none is lost."""
        envelope = (message, reply, copy_context())
        with self._system.mail_lock:
            queue = self._queue
            if lane == "ordinary":
                if self.closed is not None:
                    raise AgentDied(self.closed)
                if queue is not None and len(queue) >= self._capacity:
                    raise MailboxFull(
                        f"agent {self._actor.id!r} already has {self._capacity} messages waiting; "
                        "send less, or raise its mailbox_size"
                    )
            elif self.closed is not None and self._actor.phase == "dead":
                if reply is None:
                    return
                raise AgentDied(self.closed)
            if queue is None:
                queue = self._queue = deque()
            if lane == "urgent":
                queue.appendleft(envelope)
            else:
                queue.append(envelope)
            if self._busy or self.held:
                return
            self._busy = True
        self._system.home.call_soon(self._drain, Context())

    def hand_over(self, message: Any, reply: ActorFuture[Any] | None, lane: Lane) -> None:
        """Like `post`, but an idle actor takes the message now, saving two turns of the loop."""
        system = self._system
        if system.home.is_current():
            # Now and then the queue is used anyway, so a caller in a loop lets others run.
            system.inline_steps += 1
            if (lane != "ordinary" or system.inline_steps % MESSAGES_PER_TURN) and self._claim():
                try:
                    copy_context().run(self._actor.receive, message, reply)
                finally:
                    self._end_turn()
                return
        self.post(message, reply, lane)

    def hold(self) -> None:
        """Keep accepting mail, but deliver none until `release`."""
        self.held = True

    def release(self) -> None:
        self.held = False
        if not self._busy:
            self._end_turn()

    def close(self, exit: Exit) -> None:
        """Refuse ordinary mail from now on."""
        with self._system.mail_lock:
            self.closed = exit

    def let_go(self) -> None:
        """Deliver no more, and stop keeping the actor alive, so that it needs no collector."""
        self.held, self._actor = True, weakref.proxy(self._actor)

    def take_all(self) -> deque[Envelope]:
        with self._system.mail_lock:
            queue, self._queue = self._queue, None
        return queue or deque()

    def _claim(self) -> bool:
        with self._system.mail_lock:
            if self._busy or self.held or self._queue or self.closed is not None:
                return False
            self._busy = True
            return True

    def _drain(self) -> None:
        if self.held:  # The actor may be gone.
            self._end_turn()
            return
        receive = self._actor.receive
        try:
            for _ in range(MESSAGES_PER_TURN):
                if self.held or not self._queue:
                    break
                message, reply, context = self._queue.popleft()
                context.run(receive, message, reply)
        finally:
            self._end_turn()

    def _end_turn(self) -> None:
        with self._system.mail_lock:
            if not self._queue:
                self._queue, self._busy = None, False
                return
            self._busy = not self.held
        if not self.held:
            self._system.home.call_soon(self._drain, Context())
