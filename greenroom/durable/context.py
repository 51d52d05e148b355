"""`DurableContext` is what the durable agents that are awake in one runtime share."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from greenroom.base.changes import ChangeNotifier
from greenroom.base.errors import Conflict
from greenroom.base.ids import new_id
from greenroom.durable.codec import Kind, Kinds
from greenroom.runs.manager import Runs
from greenroom.store.agents.ledger import AgentLedger
from greenroom.store.agents.records import Address, OutgoingMessage, StoredMessage


@dataclass(frozen=True, slots=True)
class DurableContext:
    """These are the services that a durable agent's step needs."""

    kinds: Kinds
    ledger: AgentLedger
    runs: Runs
    changes: ChangeNotifier
    """It wakes those who wait for a message's result, by address and message id."""
    awake: Container[Address]
    wake: Callable[[Address], None]

    def is_plain(self, address: Address) -> bool:
        """Tell whether an agent that is not durable is running under that id."""
        return address in self.runs.system.agents and address not in self.awake

    def notify_waiters(self, address: Address) -> None:
        """Wake all who wait for a result from this agent."""
        self.changes.notify_all(lambda key: key[0] == address)

    def outgoing(self, kind: Kind, to: Address, action: Any, key: str | None) -> OutgoingMessage:
        if self.is_plain(to):
            raise Conflict(f"the id {to.id!r} belongs to an agent that is not durable")
        message = StoredMessage(key or new_id("message"), kind.dump_action(action))
        return OutgoingMessage(to, kind.name, message)
