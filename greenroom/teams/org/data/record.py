"""This is what the records of every scope have in common."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from greenroom import Clock, InvalidInput

Name = Annotated[str, Field(min_length=1, max_length=200)]
Key = Annotated[str, Field(min_length=1, max_length=500)]
Text = Annotated[str, Field(max_length=4000)]
Number = Annotated[float, Field(ge=-1e15, le=1e15)]
Amount = Annotated[float, Field(ge=0, le=1e15)]


@dataclass(frozen=True, slots=True)
class Ref:
    """This marks a field as holding the id, or a tuple of ids, of records of another scope."""

    scope: str
    acyclic: bool = False
    """Following this field from a record must never lead back to it."""


@dataclass(frozen=True, slots=True)
class Pay:
    """This marks a field as pay, which only some readers see: `Annotated[float | None, Pay()]`."""


class Record(BaseModel):
    """A record is one row of a scope. A subclass adds its columns."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )

    name: Name
    id: Key = Field(default="", description="Needed only where two rows share a name.")

    @classmethod
    def default_id(cls, values: dict[str, Any]) -> Any:
        return values.get("name")

    @model_validator(mode="before")
    @classmethod
    def _fill_id(cls, values: Any) -> Any:
        if isinstance(values, dict) and not values.get("id"):
            default = cls.default_id(values)
            if default and isinstance(default, str):
                return {**values, "id": default}
        return values


def references(model: type[Record]) -> dict[str, Ref]:
    return {
        name: marker
        for name, field in model.model_fields.items()
        for marker in field.metadata
        if isinstance(marker, Ref)
    }


def pay_fields(model: type[Record]) -> list[str]:
    """A field stays pay when a subclass declares it again."""
    marked = (
        name
        for base in model.__mro__
        if issubclass(base, Record)
        for name, field in base.model_fields.items()
        if Pay() in field.metadata
    )
    return list(dict.fromkeys(marked))


def targets(record: Record, field: str) -> tuple[str, ...]:
    """The ids in a field, whether it holds none, one or several."""
    value = getattr(record, field)
    return (value,) if isinstance(value, str) else tuple(value or ())


def moment_of(when: date) -> datetime:
    """A date's first moment. Dates, and times that name no zone, are in UTC."""
    if not isinstance(when, date):
        raise InvalidInput(f"expected a date or a datetime, not a {type(when).__name__}")
    moment = when if isinstance(when, datetime) else datetime.combine(when, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def day_of(clock: Clock) -> date:
    return datetime.fromtimestamp(clock.now(), UTC).date()
