"""Matches each `Reply` to its ask, which may have been waiting since an earlier step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from greenroom.actors.agent import Outcome
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.state import is_request
from greenroom.base.errors import LimitReached, TimedOut
from greenroom.base.journal import Step
from greenroom.directives.builtin import Reply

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


def claim_askers(
    server: "AgentServer", action: Any, asker: ActorFuture[Any] | None, replies: Sequence[Reply]
) -> list[tuple[ActorFuture[Any], Reply | None]]:
    """The asks that a step ends, each with its reply. An unanswered `Request` is left open."""
    claimed: list[tuple[ActorFuture[Any], Reply | None]] = []
    address = action.reply_to if is_request(action) else None
    for reply in replies:
        if reply.to is None or reply.to == address:
            future, asker = asker, None
        else:
            future = server.requests.futures.pop(reply.to, None)
        if future is not None:
            claimed.append((future, reply))
    if asker is not None:
        if address is None:
            claimed.append((asker, None))
        else:
            server.requests.open(address, asker)
    return claimed


def answer(future: ActorFuture[Any], reply: Reply | None, step: Step) -> None:
    if reply is not None and reply.error is not None:
        future.fail(reply.error)
    else:
        future.set(Outcome(step.state, None if reply is None else reply.value, step.directives))
