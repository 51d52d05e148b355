"""These are the payloads of a run's unrecorded signals, which only its own process sends."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class ModelRequested:
    """A request is about to go to the model."""

    signal_type: ClassVar[str] = "model.requested"
    model: str | None
    """`None` for the endpoint's own."""
    turn: int
    default_model: str | None = None
    """The endpoint's own model, where it is used and is known before the request."""


@dataclass(frozen=True, slots=True)
class ModelDelta:
    """The model has written another piece of its reply."""

    signal_type: ClassVar[str] = "model.delta"
    text: str


@dataclass(frozen=True, slots=True)
class ModelReset:
    """The request is being made again: forget this agent's deltas since `model.requested`."""

    signal_type: ClassVar[str] = "model.reset"


@dataclass(frozen=True, slots=True)
class Gap:
    """A reader fell behind the run's buffer. It missed deltas, but still gets every fact."""

    signal_type: ClassVar[str] = "run.gap"
    after: int
    until: int
