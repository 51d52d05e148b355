"""Arguments and options are checked against their annotations by pydantic, in strict mode.

Nothing is converted, so `"5"` and `True` are not numbers. A wrong value raises `InvalidInput`,
as in "attempts must be 1 or more, not 0". `SkipValidation[...]` leaves an annotation unchecked.
Write `InstanceOf[...]` around a pydantic model, or a dict with its fields would pass. The items
of an `Iterable` are not checked, since that would use them up.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from greenroom.base.errors import InvalidInput

__all__ = [
    "Count",
    "PositiveCount",
    "PositiveSeconds",
    "Seconds",
    "Timeout",
    "check",
    "check_fields",
    "check_options",
]

Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PositiveSeconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Timeout = Annotated[float, Field(ge=0)]
"""Seconds that may be infinite."""

_EXPECTED = {
    "greater_than_equal": "{ge:.12g} or more",
    "greater_than": "more than {gt:.12g}",
    "less_than_equal": "at most {le:.12g}",
    "less_than": "less than {lt:.12g}",
    "literal_error": "one of {expected}",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "True or False",
    "string_type": "text",
    "callable_type": "a function",
    "is_instance_of": "a {class}",
    "is_subclass_of": "a subclass of {class}",
    **dict.fromkeys(["dataclass_type", "dataclass_exact_type", "model_type"], "a {class_name}"),
    **dict.fromkeys(["list_type", "tuple_type", "sequence_str", "iterable_type"], "a list"),
    **dict.fromkeys(["dict_type", "mapping_type"], "a mapping"),
}


def check(annotation: Any, /, **values: object) -> None:
    """Check each named value, as in `check(Seconds | None, timeout=timeout)`."""
    for name, value in values.items():
        try:
            _adapter(annotation).validate_python((value,))
        except ValidationError as error:
            raise InvalidInput(f"{name} must {_complaint(error.errors())}") from None


def check_fields(instance: Any) -> None:
    """Check each field of a dataclass. Call it in `__post_init__`."""
    for name, annotation in _annotations(instance.__class__).items():
        check(annotation, **{name: getattr(instance, name)})


def check_options(declared: type, options: Mapping[str, object], of: str) -> None:
    """Check keyword options against a `TypedDict`. `of` names their owner, such as "a run"."""
    annotations = _annotations(declared)
    for name, value in options.items():
        if name not in annotations:
            known = ", ".join(annotations)
            raise InvalidInput(f"{name!r} is not an option of {of}; the options are {known}")
        check(annotations[name], **{name: value})


@lru_cache(maxsize=256)
def _annotations(declared: type) -> dict[str, Any]:
    return get_type_hints(declared, include_extras=True)


@lru_cache(maxsize=1024)
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    # In a tuple, because pydantic takes no configuration for a bare model or dataclass.
    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    return TypeAdapter(tuple[annotation], config=config)


def _complaint(problems: list[ErrorDetails]) -> str:
    """Say what was expected. A union gives one problem for each of its members."""
    in_items = [each for each in problems if int in map(type, each["loc"][1:])]
    problems = in_items or problems
    expected = " or ".join(dict.fromkeys(map(_expected, problems)))
    value = problems[0]["input"]
    # Of other values only the type is shown, since one in the wrong place may be a key.
    shown = isinstance(value, int | float | None) or problems[0]["type"] == "literal_error"
    given = f"{value!r:.60}" if shown else f"a {type(value).__name__}"
    if in_items:
        return f"hold {expected} in each place, not {given}"
    return f"be {expected}, not {given}"


def _expected(problem: ErrorDetails) -> str:
    if problem["type"] not in _EXPECTED:
        return problem["msg"].removeprefix("Input should be ")
    expected = _EXPECTED[problem["type"]].format_map(problem.get("ctx", {}))
    return "a list" if expected == "a Sequence" else expected
