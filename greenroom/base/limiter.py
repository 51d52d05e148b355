"""A limiter enforces the budgets that reach across a tenant's runs."""

from collections.abc import Sequence
from typing import Literal, Protocol

from greenroom.base.errors import LimitReached
from greenroom.base.results import Usage

Resource = Literal["requests", "tokens", "agents", "seconds", "cost"]


class OverBudget(LimitReached):
    """A budget is used up."""

    def __init__(self, owner: str, resource: str, limit: float, *, renews: bool = False) -> None:
        super().__init__(f"{owner} has reached its budget: {resource}={limit:.12g}")
        self.renews = renews
        """Whether the budget is over a window, so that waiting helps."""


class UnknownCost(OverBudget):
    """A limit on cost cannot be kept, because a request's cost is not known."""

    def __init__(self, owner: str, limit: float, models: Sequence[str]) -> None:
        super().__init__(owner, "cost", limit)
        self.args = (
            f"{owner} has a budget of cost={limit:.12g}, and the cost of {', '.join(models):.200} "
            "is not known; give its price in Runtime(prices=...), and check that it reports tokens",
        )


class Limiter(Protocol):
    """A limiter knows what each tenant may still spend."""

    def max_depth(self, tenant: str) -> int | None:
        """The levels of delegation that each of the tenant's runs may have."""

    def max_cost(self, tenant: str) -> float | None:
        """The dollars that the tenant may spend in one window."""

    async def take(self, tenant: str, resource: Resource) -> None:
        """Spend one request or agent, or raise `OverBudget`."""

    async def charge(self, tenant: str, resource: Resource, amount: float) -> None:
        """Count what has been spent already."""

    async def charge_usage(self, tenant: str, usage: Usage) -> None:
        """Count the tokens and the cost of answered requests."""
