"""These are the payloads of the signals that agents cause. `Exit` is one too."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class AgentStarted:
    """This is the payload of `agent.started` and `agent.restarted`."""

    agent_id: str
    name: str


@dataclass(frozen=True, slots=True)
class StateChanged:
    """This is the payload of `agent.state_changed`."""

    agent_id: str
    state: Any
    timestamp: float


@dataclass(frozen=True, slots=True)
class AgentError:
    """This is the payload of `agent.error`."""

    agent_id: str
    message: str


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """This reports mail that was not handled, by type only, since its content may be private."""

    agent_id: str
    message_type: str
    reason: str
