"""A bounded mailbox that drains itself on the event loop, and costs nothing while empty."""

from collections import deque
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, Literal

from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.base.errors import LimitReached

if TYPE_CHECKING:
    from greenroom.actors.actor import LoopActor

MESSAGES_PER_TURN = 64

Letter = tuple[Any, ActorFuture[Any] | None, Context]
Lane = Literal["ordinary", "reserved", "urgent"]
"""Reserved and urgent mail is never refused for lack of room. Urgent mail goes first."""


class MailboxFull(LimitReached):
    """The agent has more mail than it can keep."""


class Mailbox:
    __slots__ = ("_actor", "_busy", "_capacity", "_letters", "_system", "closed", "held")

    def __init__(self, actor: "LoopActor", capacity: int) -> None:
        self.closed: Exit | None = None
        self.held = False
        self._actor = actor
        self._system = actor.system
        self._capacity = capacity
        self._letters: deque[Letter] | None = None
        self._busy = False

    def __len__(self) -> int:
        return len(self._letters or ())

    @property
    def is_idle(self) -> bool:
        return not (self._busy or self.held or self._letters)

    def post(
        self, message: Any, reply: ActorFuture[Any] | None = None, lane: Lane = "ordinary"
    ) -> None:
        """Queue a message, or raise. One lock covers the check and the queue, so none is lost."""
        letter = (message, reply, copy_context())
        with self._system.mail_lock:
            if lane == "ordinary":
                if self.closed is not None:
                    raise AgentDied(self.closed)
                if len(self._letters or ()) >= self._capacity:
                    raise MailboxFull(
                        f"agent {self._actor.id!r} already has {self._capacity} messages waiting; "
                        "send less, or raise its mailbox_size"
                    )
            elif self.closed is not None and self._actor.phase == "dead":
                if reply is None:
                    return
                raise AgentDied(self.closed)
            if self._letters is None:
                self._letters = deque()
            (self._letters.appendleft if lane == "urgent" else self._letters.append)(letter)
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

    def take_all(self) -> deque[Letter]:
        with self._system.mail_lock:
            letters, self._letters = self._letters, None
        return letters or deque()

    def _claim(self) -> bool:
        with self._system.mail_lock:
            if self._busy or self.held or self._letters or self.closed is not None:
                return False
            self._busy = True
            return True

    def _drain(self) -> None:
        try:
            for _ in range(MESSAGES_PER_TURN):
                if self.held or not self._letters:
                    break
                message, reply, context = self._letters.popleft()
                context.run(self._actor.receive, message, reply)
        finally:
            self._end_turn()

    def _end_turn(self) -> None:
        with self._system.mail_lock:
            if not self._letters:
                self._letters, self._busy = None, False
                return
            self._busy = not self.held
        if not self.held:
            self._system.home.call_soon(self._drain, Context())
