"""Connects an agent's subscriptions to its mailbox."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING

from greenroom.actors.exits import AgentDied
from greenroom.actors.mailbox import MailboxFull
from greenroom.actors.steps import Heard
from greenroom.directives.builtin import ToAction
from greenroom.signals.patterns import normal_pattern
from greenroom.signals.signal import MAX_HOPS, Signal, current_hops

if TYPE_CHECKING:
    from greenroom.actors.server import AgentServer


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


def _post(server: "AgentServer", heard: Heard) -> None:
    current_hops.set(heard.value.hops + 1)
    if heard.value.hops >= MAX_HOPS:
        server.on_undelivered(heard, f"{MAX_HOPS} signals in a row have each caused the next")
        return
    try:
        server.mailbox.post(heard)
    except (AgentDied, MailboxFull) as error:
        server.on_undelivered(heard, str(error))
