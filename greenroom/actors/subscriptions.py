"""Connects subscriptions to a mailbox, and keeps signals from feeding on each other."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING

from greenroom.actors.events import DeadLetter
from greenroom.actors.exits import AgentDied
from greenroom.actors.mailbox import MailboxFull
from greenroom.actors.steps import Heard
from greenroom.directives.builtin import ToAction
from greenroom.signals.patterns import normal_pattern
from greenroom.signals.signal import MAX_HOPS, Signal, current_hops

if TYPE_CHECKING:
    from greenroom.actors.server import AgentServer

_after_dead_letter: ContextVar[bool] = ContextVar("greenroom_after_dead_letter", default=False)


def listen(server: "AgentServer") -> list[Callable[[], None]]:
    """Subscribe to the agent's own tenant only, and return the functions that unsubscribe."""
    wanted = [(normal_pattern(each.pattern), each) for each in server.agent.subscriptions]
    return [
        server.system.bus.topics.connect(
            partial(hear, server, each.then), pattern, each.channel, server.scope.tenant
        )
        for pattern, each in wanted
    ]


def hear(server: "AgentServer", then: ToAction | None, signal: Signal) -> None:
    copy_context().run(_post, server, Heard(signal, then))


def report_dead_letter(server: "AgentServer", addressee: str, content: object, reason: str) -> None:
    if not _after_dead_letter.get():
        server.announce("dead_letter", DeadLetter(addressee, type(content).__name__, reason))


def forget_causes() -> None:
    """The work in hand no longer counts as the result of a signal."""
    current_hops.set(0)
    _after_dead_letter.set(False)


def _post(server: "AgentServer", heard: Heard) -> None:
    if heard.value.type == "dead_letter":
        _after_dead_letter.set(True)
    current_hops.set(heard.value.hops + 1)
    if heard.value.hops >= MAX_HOPS:
        server.on_undelivered(heard, f"{MAX_HOPS} signals in a row have each caused the next")
        return
    try:
        server.mailbox.post(heard)
    except (AgentDied, MailboxFull) as error:
        server.on_undelivered(heard, str(error))
