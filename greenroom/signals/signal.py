"""`Signal` is the envelope that every event travels in."""

import copy
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pydantic_core import to_jsonable_python

from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import freeze
from greenroom.signals.patterns import normal_type

MAX_HOPS = 16
RESERVED = frozenset(
    {
        "agent",
        "conversation",
        "dead_letter",
        "directive",
        "mcp",
        "model",
        "pause",
        "pool",
        "run",
        "tool",
    }
)

current_hops: ContextVar[int] = ContextVar("greenroom_hops", default=0)
"""How many signals in a row led to the work in hand."""


@dataclass(frozen=True)
class Signal:
    """A signal is a CloudEvents 1.0 event, with the tenant, run and agent that it came from."""

    type: str
    data: Any
    source: str
    id: str
    timestamp: float
    tenant: str | None = None
    run_id: str | None = None
    agent_path: str | None = None
    channels: tuple[str, ...] = ()
    hops: int = 0
    sequence: int | None = None
    """Its place among its run's signals: the cursor to resume from."""

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp, UTC)

    def to_cloudevent(self) -> dict[str, Any]:
        """The event in CloudEvents' JSON format."""
        extensions = {
            "tenant": self.tenant,
            "runid": self.run_id,
            "agentpath": self.agent_path,
            # Consumers compare it as text, so it has the width of the largest 64-bit number.
            "sequence": None if self.sequence is None else f"{self.sequence:020}",
        }
        return {
            "specversion": "1.0",
            "id": self.id,
            "type": self.type,
            "source": quote(self.source),  # The format asks for a URI reference.
            "time": self.time.isoformat(),
            "datacontenttype": "application/json",
            "data": to_jsonable_python(
                self.data, bytes_mode="base64", inf_nan_mode="null", fallback=str
            ),
            **{name: value for name, value in extensions.items() if value is not None},
        }


def sealed(data: Any) -> Any:
    """A payload that its publisher can no longer change."""
    try:
        return freeze(data)
    except ValueError:  # It holds a pydantic model that is not frozen.
        return copy.deepcopy(data)


def custom_type(text: str) -> str:
    """Normalise a type chosen by a user or a model, which may not pose as one of the runtime's."""
    dotted = normal_type(text)
    if (head := dotted.partition(".")[0]) in RESERVED:
        raise InvalidInput(f"'{head}' signals belong to the runtime; use a type like 'my.{dotted}'")
    return dotted
