"""An exit says how an actor ended."""

from dataclasses import dataclass
from typing import Literal

import pykka

from greenroom.base.errors import GreenroomError

Reason = Literal["stopped", "crashed", "killed", "abandoned", "not_found"]


@dataclass(frozen=True, slots=True)
class Exit:
    """An exit says how an actor ended. `stop`, `wait`, `Monitor` and `agent.stopped` give one."""

    id: str
    reason: Reason
    detail: str = ""

    def __str__(self) -> str:
        reason = {"stopped": "stopped", "crashed": "crashed", "not_found": "is not running"}.get(
            self.reason, f"was {self.reason}"
        )
        return f"agent {self.id!r} {reason}: {self.detail}".removesuffix(": ")


class AgentDied(GreenroomError, pykka.ActorDeadError):
    """The agent ended, or crashed, before it could answer."""

    def __init__(self, exit: Exit) -> None:
        super().__init__(exit)
        self.exit = exit
