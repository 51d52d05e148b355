"""What the team's tools share: finding the caller's data, and reporting a failure."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from greenroom import (
    InvalidInput,
    LimitReached,
    MissingExtra,
    NotFound,
    Scope,
    ToolContext,
    ToolError,
)

T = TypeVar("T")
Lookup = Callable[[Scope], T | None]


@contextmanager
def told_to_the_model() -> Iterator[None]:
    """What the model can correct or pass on. Other errors may name the host's addresses."""
    try:
        yield
    except (InvalidInput, NotFound, LimitReached, MissingExtra) as error:
        raise ToolError(f"{error!s:.4000}") from error


def required(resource: T | None, what: str) -> T:
    if resource is None:
        raise ToolError(f"There is no {what} here.")
    return resource


def still_wanted(context: ToolContext[Any]) -> Scope:
    """The scope to save in. A thread outlives its call, whose tenant may since have been erased."""
    if context.cancelled.is_set():
        raise ToolError("Cancelled.")
    return context.scope
