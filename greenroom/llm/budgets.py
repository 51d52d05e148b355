"""Budgets nest: whatever an agent spends counts for each of its ancestors too."""

import math
from collections.abc import Iterator
from decimal import Decimal

from greenroom.base.budget import Budget
from greenroom.base.limiter import OverBudget, UnknownCost
from greenroom.base.results import RunError, Usage

DEFAULT_BUDGET = Budget(requests=200, seconds=3600, depth=3, agents=50)
UNLIMITED = Budget()
_NOTHING = Usage()


class Meter:
    """A meter counts what one conversation, run or group has spent, against its budget."""

    __slots__ = ("agents", "budget", "depth", "owner", "parent", "requests", "seconds", "usage")

    def __init__(
        self, owner: str, budget: Budget | None, parent: "Meter | None", depth: int = 0
    ) -> None:
        self.owner = owner
        self.budget = budget or UNLIMITED
        self.parent = parent
        self.depth = depth
        self.usage = _NOTHING
        self.requests = 0
        """Counted as they start, so that agents working at once cannot pass the limit together."""
        self.agents = 0
        self.seconds = 0.0
        """How long its owner has worked. Each conversation keeps its own time."""

    def seconds_left(self) -> float:
        return math.inf if self.budget.seconds is None else self.budget.seconds - self.seconds

    def check_request(self) -> None:
        for meter in self._chain():
            meter._check("requests", meter.requests, meter.budget.requests)
            meter._check("tokens", meter.usage.total_tokens, meter.budget.tokens)
            if meter.budget.cost is not None:
                meter._check_cost(meter.budget.cost)

    def check_agent(self, depth: int) -> None:
        for meter in self._chain():
            meter._check("depth", depth - meter.depth - 1, meter.budget.depth)
            meter._check("agents", meter.agents, meter.budget.agents)

    def count(self, *, requests: int = 0, agents: int = 0) -> None:
        for meter in self._chain():
            meter.requests += requests
            meter.agents += agents

    def charge(self, usage: Usage) -> None:
        before, after = _NOTHING, usage
        for meter in self._chain():
            if meter.usage is not before:  # Often an ancestor has spent just what its child has.
                before, after = meter.usage, meter.usage + usage
            meter.usage = after

    def _check_cost(self, limit: Decimal | float) -> None:
        if self.usage.is_unpriced:
            models = [name for name, each in self.usage.by_model.items() if each.is_unpriced]
            raise UnknownCost(self.owner, float(limit), models)
        if (self.usage.cost or 0) >= Decimal(str(limit)):
            raise OverBudget(self.owner, "cost", float(limit))

    def _check(self, resource: str, spent: float, limit: float | None) -> None:
        if limit is not None and spent >= limit:
            raise OverBudget(self.owner, resource, limit)

    def _chain(self) -> Iterator["Meter"]:
        meter: Meter | None = self
        while meter is not None:
            yield meter
            meter = meter.parent


def budget_error(error: OverBudget) -> RunError:
    return RunError("budget", str(error), retryable=error.renews)
