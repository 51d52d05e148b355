"""A journal records an agent's steps before they take effect."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(slots=True)  # One is made at every step, and a frozen one or a NamedTuple is slower.
class Step:
    """A step is what one call of `cmd`, or of a hook, was given and what it returned."""

    action: Any
    """`None` for a hook."""
    state: Any
    directives: Sequence[Any]
    settles: Any = None
    """The directive whose result or failure this step handles, if any."""


class Journal(Protocol):
    """A journal records the steps of one agent."""

    def append(self, step: Step) -> Awaitable[object] | None:
        """Record a step, returning `None` if that is done, or something to wait for.

        The agent does nothing in the meantime. If it fails, the step has no effect at all.
        """
