"""A budget limits what a run may spend."""

from dataclasses import dataclass, fields, replace
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from greenroom.base.checks import Count, Seconds, check_fields

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)] | Annotated[Decimal, Field(ge=0)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """A budget limits an agent together with everything that it delegates to.

    A field that is `None` sets no limit here, so the runtime's own applies.

        await rt.run("lead", "Review the files.", budget=Budget(tokens=50_000, depth=1))
    """

    tokens: Count | None = None
    """No request starts once input and output tokens together have reached this."""
    requests: Count | None = None
    seconds: Seconds | None = None
    """Working time. Waiting for a person does not count."""
    depth: Count | None = None
    """Levels of delegation: 0 allows none, 1 allows children but no grandchildren."""
    agents: Count | None = None
    """Agents started, the first one included."""
    cost: Dollars | None = None
    """No request starts once this many dollars are spent, or after one whose cost is unknown."""

    def __post_init__(self) -> None:
        check_fields(self)

    def limits(self) -> dict[str, float]:
        """The limits that are set, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: limit for name, limit in values.items() if limit is not None}

    def over(self, base: "Budget") -> "Budget":
        """These limits, with the gaps filled from `base`."""
        return replace(base, **self.limits())  # type: ignore[arg-type]
