"""A restart policy says when a child is restarted, and how soon."""

import random
from dataclasses import dataclass

from greenroom.actors.exits import Exit
from greenroom.base.checks import Timeout, check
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
    """A restart policy lets each child restart `max_restarts` times in `within` seconds.

    Give it as `Runtime(restart_policy=RestartPolicy(max_restarts=10))`.
    """

    max_restarts: int = 3
    within: float = 5.0
    backoff: float = 0.05
    """The longest wait before a first restart. It doubles with each recent one."""
    max_backoff: float = 2.0
    escalate: bool = False
    """Whether a child that uses up its restarts fails the supervisor, and not only itself."""

    def __post_init__(self) -> None:
        check(Timeout, max_restarts=self.max_restarts, within=self.within)
        check(Timeout, backoff=self.backoff, max_backoff=self.max_backoff)

    def delay(self, recent_restarts: int) -> float:
        longest = min(self.backoff * 2.0 ** min(recent_restarts, 32), self.max_backoff)
        # Jitter keeps children that failed together from all coming back together.
        return random.uniform(longest / 2, longest)
