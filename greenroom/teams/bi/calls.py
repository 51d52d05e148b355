"""The team's tools share these ways to find the caller's data and to report a failure."""

import re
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
def as_tool_errors() -> Iterator[None]:
    """What the model can correct or pass on. Other errors may name the host's addresses."""
    try:
        yield
    except (InvalidInput, NotFound, LimitReached, MissingExtra) as error:
        raise ToolError(f"{error!s:.4000}") from error


def required(resource: T | None, what: str) -> T:
    if resource is None:
        raise ToolError(f"There is no {what} here.")
    return resource


def scope_unless_cancelled(context: ToolContext[Any]) -> Scope:
    """The scope to save in. A thread outlives its call, whose tenant may since have been erased."""
    if context.cancelled.is_set():
        raise ToolError("Cancelled.")
    return context.scope


def file_stem(text: str, default: str) -> str:
    return "-".join(re.findall(r"\w+", text.lower()))[:45].strip("-") or default
