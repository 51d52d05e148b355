"""A scope is one kind of record, and the unit in which agents are given access."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from greenroom import InvalidInput
from greenroom.teams.org.data import models
from greenroom.teams.org.data.record import Record, references


@dataclass(frozen=True, slots=True)
class DataScope:
    """A scope is a name, and a model of records whose docstring tells agents what they are."""

    name: str
    model: type[Record]
    aliases: tuple[str, ...] = ()
    """Other names that its sheet or file may have."""

    def __post_init__(self) -> None:
        # It names a sheet, and Excel allows 31 characters.
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,30}", self.name):
            raise InvalidInput(
                f"a scope's name is 1 to 31 lower-case letters, digits or '_', not {self.name!r}"
            )
        if not (isinstance(self.model, type) and issubclass(self.model, Record)):
            raise InvalidInput(f"the model of scope {self.name} must be a subclass of Record")

    @property
    def description(self) -> str:
        return (self.model.__doc__ or "").strip().partition("\n")[0]


BUILT_IN_SCOPES = (
    DataScope("resources", models.Resource, aliases=("people", "employees", "staff")),
    DataScope("roles", models.Role),
    DataScope("functions", models.Function, aliases=("skills", "capabilities")),
    DataScope("processes", models.Process),
    DataScope("activities", models.Activity),
    DataScope("canvases", models.Canvas),
    DataScope("goals", models.Goal, aliases=("okrs",)),
    DataScope("partners", models.Partner),
    DataScope("channels", models.Channel),
    DataScope("value_propositions", models.ValueProposition),
    DataScope("customer_relationships", models.CustomerRelationship),
    DataScope("revenue_streams", models.RevenueStream, aliases=("revenue",)),
    DataScope("budgets", models.BudgetLine, aliases=("budget",)),
    DataScope("actuals", models.ActualSpend, aliases=("actual", "spending")),
)

_REPLACEABLE = ("budgets", "actuals")
"""A host may have scopes of its own by these names, with any model."""


def all_scopes(extra_scopes: Iterable[DataScope] = ()) -> dict[str, DataScope]:
    """The built-in scopes and a host's own, by name. A host may extend a built-in one's model."""
    scopes = {scope.name: scope for scope in BUILT_IN_SCOPES}
    for scope in extra_scopes:
        earlier = scopes.get(scope.name)
        if (
            earlier
            and scope.name not in _REPLACEABLE
            and not issubclass(scope.model, earlier.model)
        ):
            raise InvalidInput(
                f"there is already a scope {scope.name}; to add columns to it, "
                f"derive {scope.model.__name__} from {earlier.model.__name__}"
            )
        scopes[scope.name] = scope
    for scope in scopes.values():
        for field, ref in references(scope.model).items():
            if ref.scope not in scopes:
                raise InvalidInput(f"{scope.name}.{field} refers to {ref.scope!r}, not a scope")
    return scopes
