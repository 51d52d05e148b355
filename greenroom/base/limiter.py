"""A limiter enforces the budgets that reach across a tenant's runs."""

from typing import Literal, Protocol

from greenroom.base.errors import LimitReached

Resource = Literal["requests", "tokens", "agents", "seconds"]


class OverBudget(LimitReached):
    """A budget is used up."""

    def __init__(self, owner: str, resource: str, limit: float, *, renews: bool = False) -> None:
        super().__init__(f"{owner} has reached its budget: {resource}={limit:.12g}")
        self.renews = renews
        """Whether the budget is over a window, so that waiting helps."""


class Limiter(Protocol):
    """A limiter knows what each tenant may still spend."""

    def max_depth(self, tenant: str) -> int | None:
        """The levels of delegation that each of the tenant's runs may have."""

    async def take(self, tenant: str, resource: Resource) -> None:
        """Spend one request or agent, or raise `OverBudget`."""

    async def charge(self, tenant: str, resource: Resource, amount: float) -> None:
        """Count what has been spent already."""
