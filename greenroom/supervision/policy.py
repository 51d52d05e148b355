"""When a child is restarted, and how soon."""

import random
from dataclasses import dataclass

from greenroom.actors.exits import Exit
from greenroom.base.errors import InvalidInput
from greenroom.directives.builtin import Restart

_RESTARTS_AFTER = {
    "permanent": {"stopped", "crashed"},
    "transient": {"crashed"},
    "temporary": set[str](),
}


def should_restart(restart: Restart, exit: Exit) -> bool:
    return exit.reason in _RESTARTS_AFTER[restart]


@dataclass(frozen=True, slots=True, kw_only=True)
class RestartPolicy:
    """Each child may restart `max_restarts` times within any `within` seconds."""

    max_restarts: int = 3
    within: float = 5.0
    backoff: float = 0.05
    """The longest wait before a first restart. It doubles with each recent one."""
    max_backoff: float = 2.0
    escalate: bool = False
    """Whether a child that uses up its restarts fails the supervisor, and not only itself."""

    def __post_init__(self) -> None:
        for name in ("max_restarts", "within", "backoff", "max_backoff"):
            value = getattr(self, name)
            if not (isinstance(value, int | float) and value >= 0):
                raise InvalidInput(f"{name} must be 0 or more, not {value!r}")

    def delay(self, recent_restarts: int) -> float:
        longest = min(self.backoff * 2.0 ** min(recent_restarts, 32), self.max_backoff)
        # Jitter keeps children that failed together from all coming back together.
        return random.uniform(longest / 2, longest)
