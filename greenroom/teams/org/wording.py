"""This module says what is wrong with a value in words for whoever typed it, not in pydantic's."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

_BY_TYPE = MappingProxyType(
    {
        "missing": "it is required",
        "extra_forbidden": "there is no such field",
        "string_too_short": "it must have at least {min_length:,} characters",
        "string_too_long": "it may have at most {max_length:,} characters",
        "too_short": "it must have at least {min_length:,} items",
        "too_long": "it may have at most {max_length:,} items",
        "finite_number": "it must be a number",
        "string_pattern_mismatch": "it is not in the right form",
        "timezone_aware": "it must have a time zone",
    }
)
_BY_FIRST_WORD = MappingProxyType(
    {
        "int": "a whole number",
        "float": "a number",
        "decimal": "a number",
        "bool": "true or false",
        "string": "text",
        "date": "a date, such as 2031-03-25",
        "datetime": "a date and time, such as 2031-03-25T09:30Z",
        "list": "a list",
        "tuple": "a list",
        "dict": "an object",
        "model": "an object",
    }
)


def in_plain_words(problem: Mapping[str, Any]) -> str:
    """Word one of a `ValidationError`'s errors."""
    kind, limits = problem["type"], problem.get("ctx") or {}
    if limits.get("min_length") == 1:
        return "it must not be empty"
    if kind in _BY_TYPE:
        return _BY_TYPE[kind].format_map(limits)
    if wanted := _BY_FIRST_WORD.get(kind.partition("_")[0]):
        return f"it must be {wanted}"
    return str(problem["msg"]).removeprefix("Value error, ").replace("Input should", "it should")
