"""These are the records of the built-in scopes. Money is in the organization's one currency."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from greenroom.teams.org.data.periods import Period, normal_period
from greenroom.teams.org.data.record import Amount, Key, Name, Number, Pay, Record, Ref, Text

ResourceId = Annotated[Key | None, Ref("resources")]
FunctionIds = Annotated[tuple[Key, ...], Ref("functions")]
PartnerIds = Annotated[
    tuple[Key, ...], Ref("partners"), Field(description="The partners that it relies on.")
]
CanvasId = Annotated[
    Key | None, Ref("canvases"), Field(description="Left empty, the row is on every canvas.")
]
Segments = Annotated[
    tuple[Name, ...], Field(description="The customer segments served. Left empty, all of them.")
]


class Resource(Record):
    """People, teams, tools and automations. Hours are weekly."""

    type: Literal["person", "team", "tool", "automation"] = "person"
    status: Literal["active", "on_leave", "inactive"] = "active"
    title: Name | None = None
    department: Name | None = None
    reports_to: Annotated[Key | None, Ref("resources", acyclic=True)] = None
    roles: Annotated[tuple[Key, ...], Ref("roles")] = ()
    functions: FunctionIds = Field(default=(), description="What this resource is able to do.")
    capacity_hours: Amount = Field(default=40, description="Hours available in a week.")
    allocated_hours: Amount | None = Field(
        default=None, description="Hours of work assigned in a week."
    )
    annual_cost: Annotated[Amount | None, Pay()] = None


class Role(Record):
    """Positions that people hold."""

    department: Name | None = None
    required_headcount: int = Field(
        default=1, ge=0, le=10**9, description="How many should hold it."
    )
    functions: FunctionIds = Field(default=(), description="What its holders must be able to do.")
    description: Text | None = None


class Function(Record):
    """Skills and capabilities."""

    category: Name | None = None
    critical: bool = Field(default=False, description="Whether the business stops without it.")
    description: Text | None = None


class Process(Record):
    """Business processes."""

    status: Literal["draft", "active", "deprecated"] = "active"
    owner: ResourceId = None
    runs_per_month: Amount | None = None
    last_reviewed: date | None = None
    description: Text | None = None


class Activity(Record):
    """The steps of processes."""

    process: Annotated[Key, Ref("processes")]
    type: Literal["manual", "automated", "hybrid", "decision", "handoff"] = "manual"
    assigned_to: ResourceId = None
    role: Annotated[Key | None, Ref("roles")] = None
    depends_on: Annotated[tuple[Key, ...], Ref("activities", acyclic=True)] = ()
    work_hours: Amount | None = Field(default=None, description="Hours of work in one run.")
    wait_hours: Amount | None = Field(
        default=None, description="Hours that one run queues at this step."
    )
    description: Text | None = None
    partners: PartnerIds = ()

    @classmethod
    def default_id(cls, values: dict[str, Any]) -> Any:
        """Many processes have a step called "Review"."""
        return f"{values.get('process')} / {values.get('name')}"


class Canvas(Record):
    """Business model canvases. Five of the nine blocks are scopes of their own."""

    customer_segments: tuple[Name, ...] = ()
    key_activities: tuple[Name, ...] = ()
    key_resources: tuple[Name, ...] = ()
    cost_structure: tuple[Name, ...] = ()
    description: Text | None = None


class Goal(Record):
    """Objectives and key results."""

    type: Literal["objective", "key_result"] = "objective"
    status: Literal["draft", "active", "at_risk", "completed", "cancelled"] = "active"
    parent: Annotated[Key | None, Ref("goals", acyclic=True)] = None
    owner: ResourceId = None
    start_value: Number = 0
    current_value: Number | None = None
    target_value: Number | None = Field(
        default=None, description="Below start_value if lower is better."
    )
    unit: Name | None = None
    start_date: date | None = None
    due_date: date | None = None
    description: Text | None = None
    direction: Literal["up", "down", "unknown"] | None = Field(
        default=None, description="Without a start_value: down if lower is better."
    )

    @model_validator(mode="after")
    def _note_unknown_direction(self) -> Self:
        """With no start, 9 against a target of 5 is either exceeded or far from reached."""
        current, target = self.current_value, self.target_value
        is_settled = self.direction or "start_value" in self.model_fields_set
        if not is_settled and current is not None and target is not None and current > target > 0:
            object.__setattr__(self, "direction", "unknown")
        return self

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.start_date and self.due_date and self.due_date < self.start_date:
            raise ValueError(f"due_date {self.due_date} is before start_date {self.start_date}")
        return self


class Partner(Record):
    """Suppliers, resellers and allies."""

    canvas: CanvasId = None
    type: Name | None = None
    critical: bool = False
    description: Text | None = None


class Channel(Record):
    """The ways in which customers are reached."""

    canvas: CanvasId = None
    type: Name | None = None
    segments: Segments = ()
    description: Text | None = None
    partners: PartnerIds = ()


class ValueProposition(Record):
    """What customers are offered."""

    canvas: CanvasId = None
    segments: Segments = ()
    customer_need: Text | None = None
    description: Text | None = None


class CustomerRelationship(Record):
    """How customers are won and kept."""

    canvas: CanvasId = None
    type: Name | None = None
    segments: Segments = ()
    description: Text | None = None


class RevenueStream(Record):
    """Sources of revenue, and their pricing."""

    canvas: CanvasId = None
    status: Literal["planned", "active", "ended"] = "active"
    pricing_model: Name | None = None
    segments: Segments = ()
    annual_revenue: Amount | None = None
    description: Text | None = None
    partners: PartnerIds = ()


class MoneyLine(Record):
    """An amount for one department and period, which is the shape of budgets and actuals."""

    name: Name = Field(default="General", description="What it is for, such as Travel.")
    department: Name
    period: Period = Field(description="A year, quarter or month: 2031, 2031-Q1 or 2031-03.")
    amount: Number

    @classmethod
    def default_id(cls, values: dict[str, Any]) -> Any:
        period = values.get("period")
        with suppress(ValueError):  # The field's own check reports it.
            period = normal_period(period)
        return f"{period} / {values.get('department')} / {values.get('name', 'General')}"


class BudgetLine(MoneyLine):
    """What each department may spend in a period."""

    amount: Amount


class ActualSpend(MoneyLine):
    """What each department spent in a period."""
