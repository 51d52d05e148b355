"""These functions put signals in an agent's mailbox, and keep signals from causing a storm."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial

from greenroom.actors.actor import LoopActor
from greenroom.actors.agent import Subscribe
from greenroom.actors.events import DeadLetter
from greenroom.actors.exits import AgentDied
from greenroom.actors.mailbox import MailboxFull
from greenroom.directives.builtin import ToAction
from greenroom.directives.router import Issuer
from greenroom.signals.patterns import normal_pattern
from greenroom.signals.signal import MAX_HOPS, Signal, current_hops

_after_dead_letter: ContextVar[bool] = ContextVar("greenroom_after_dead_letter", default=False)


@dataclass(frozen=True, slots=True)
class SignalMessage:
    """This message carries a signal to which the agent subscribed."""

    value: Signal
    then: ToAction | None


def subscribe(
    actor: LoopActor, subscriptions: Sequence[Subscribe], tenant: str
) -> list[Callable[[], None]]:
    """Subscribe to that tenant's signals only, and return the functions that unsubscribe."""
    connect = actor.system.bus.topics.connect
    wanted = [(normal_pattern(each.pattern), each) for each in subscriptions]
    return [
        connect(partial(deliver_signal, actor, each.then), pattern, each.channel, tenant)
        for pattern, each in wanted
    ]


def deliver_signal(actor: LoopActor, then: ToAction | None, signal: Signal) -> None:
    copy_context().run(_post, actor, SignalMessage(signal, then))


def report_dead_letter(sender: Issuer, addressee: str, content: object, reason: str) -> None:
    if not _after_dead_letter.get():
        sender.announce("dead_letter", DeadLetter(addressee, type(content).__name__, reason))


def forget_causes() -> None:
    """The work in hand no longer counts as the result of a signal."""
    current_hops.set(0)
    _after_dead_letter.set(False)


def _post(actor: LoopActor, message: SignalMessage) -> None:
    if message.value.type == "dead_letter":
        _after_dead_letter.set(True)
    current_hops.set(message.value.hops + 1)
    if message.value.hops >= MAX_HOPS:
        actor.on_undelivered(message, f"{MAX_HOPS} signals in a row have each caused the next")
        return
    try:
        actor.mailbox.post(message)
    except (AgentDied, MailboxFull) as error:
        actor.on_undelivered(message, str(error))
