"""Limits on what a run may spend."""

import math
from dataclasses import dataclass, fields, replace

from greenroom.base.errors import InvalidInput


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """Limits on an agent together with everything it delegates to. `None` sets no limit here."""

    tokens: int | None = None
    """No request starts once input and output tokens together have reached this."""
    requests: int | None = None
    seconds: float | None = None
    """Working time. Waiting for a person does not count."""
    depth: int | None = None
    """Levels of delegation: 0 allows none, 1 allows children but no grandchildren."""
    agents: int | None = None
    """Agents started, the first one included."""

    def __post_init__(self) -> None:
        for name, limit in self.limits().items():
            kinds, kind = ((int, float), "number") if name == "seconds" else ((int,), "integer")
            if type(limit) not in kinds or not 0 <= limit < math.inf:
                raise InvalidInput(
                    f"a budget's {name} must be a finite {kind} from 0, not {limit!r}"
                )

    def limits(self) -> dict[str, float]:
        """The limits that are set, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: limit for name, limit in values.items() if limit is not None}

    def over(self, base: "Budget") -> "Budget":
        """These limits, with the gaps filled from `base`."""
        return replace(base, **self.limits())  # type: ignore[arg-type]
