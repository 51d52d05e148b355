"""This module has the base classes of every request and response body."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from greenroom import InvalidInput

T = TypeVar("T")

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=32_000)]
Limit = Annotated[int, Query(ge=1, le=200, description="The most items to return.")]
Cursor = Annotated[
    str | None, Query(max_length=200, description="The `nextCursor` of the page before.")
]
PAGE_SIZE = 50


class Body(BaseModel):
    """This is the base of request bodies. An unknown field is refused, as it is often misspelt."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", allow_inf_nan=False)


class View(BaseModel):
    """This is the base of response bodies. Only the fields that one declares leave the server."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        from_attributes=True,
        json_schema_serialization_defaults_required=True,
    )


class Page(View, Generic[T]):
    """This is one page of a list."""

    items: Sequence[T]
    next_cursor: str | None = Field(default=None, description="Null on the last page.")
    total: int | None = Field(default=None, description="Of all pages, where it is known.")


def page_of(items: Sequence[T], cursor: str | None, limit: int) -> Page[T]:
    """A page of a list that is all in memory."""
    start = offset_of(cursor)
    end = start + limit
    following = str(end) if end < len(items) else None
    return Page[Any](items=items[start:end], next_cursor=following, total=len(items))


def offset_of(cursor: str | None) -> int:
    if cursor and not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 18):
        raise InvalidInput(f"{cursor!r:.60} is not a cursor that this API gave out")
    return int(cursor or 0)


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
