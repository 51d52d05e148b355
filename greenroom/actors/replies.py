"""Asks that wait for a later `Reply`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from greenroom.actors.agent import Outcome
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.base.errors import LimitReached, TimedOut
from greenroom.directives.builtin import Reply
from greenroom.directives.directive import Directive

if TYPE_CHECKING:
    from greenroom.actors.server import AgentServer


@dataclass(frozen=True, slots=True)
class OpenRequests:
    server: "AgentServer"
    futures: dict[str, ActorFuture[Any]]

    def check_room(self) -> None:
        if len(self.futures) >= (limit := self.server.agent.max_outstanding):
            raise LimitReached(f"agent {self.server.id!r} already has {limit} requests to answer")

    def open(self, address: str, future: ActorFuture[Any]) -> None:
        self.futures[address] = future
        home, timeout = self.server.system.home, self.server.agent.reply_timeout
        future.when_done(lambda: home.call(lambda: self.futures.pop(address, None)))
        if timeout is not None:
            error = TimedOut(f"agent {self.server.id!r} gave no Reply within {timeout} s")
            timer = self.server.system.clock.call_later(timeout, lambda: future.fail(error))
            future.when_done(lambda: home.call(timer.cancel))

    def fail_all(self, exit: Exit) -> None:
        for future in list(self.futures.values()):
            future.fail(AgentDied(exit))


def answer(
    future: ActorFuture[Any], reply: Reply | None, state: Any, directives: Sequence[Directive]
) -> None:
    if reply is not None and reply.error is not None:
        future.fail(reply.error)
    else:
        future.set(Outcome(state, None if reply is None else reply.value, directives))
