"""A signature gives a function's parameters as a JSON schema, and parses their values."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model

from greenroom.base.errors import InvalidInput
from greenroom.tools.context import ToolContext
from greenroom.tools.schemas import UntitledSchema, Validator

_CONTEXT_AS_TEXT = re.compile(r"['\"]?(Optional\[)?(\w+\.)*ToolContext\b")


class Signature:
    """A signature describes a function, a bound method, a partial or an object with `__call__`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        target, bound = _without_partial(function)
        code = target if hasattr(target, "__name__") else type(target).__call__
        self.name: str = getattr(target, "__name__", type(target).__name__)
        self.description = inspect.getdoc(code if code.__doc__ else target) or ""
        self.is_async = inspect.iscoroutinefunction(code)
        self.context_parameter: str | None = None
        self._parameter_of: dict[str, str] = {}
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise InvalidInput(f"tool {self.name}: a call has one result, so return it, not yield")

        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if name in bound:  # The host's choice, which the model may neither see nor change.
                continue
            hint = self._type_of(parameter, code)
            if _is_context(hint):
                self.context_parameter = name
                continue
            # Under an alias, a parameter may have a name that BaseModel uses, such as `schema`.
            field = f"field_{name}"
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[field] = (_with_default_alias(hint, name), default)
            self._parameter_of[field] = name
        try:
            model = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
            self.schema = model.model_json_schema(schema_generator=UntitledSchema)
        except PydanticUserError as error:
            raise InvalidInput(
                f"tool {self.name}: a model can only pass JSON, so take other objects from "
                f"`ToolContext.deps`. {error.message.partition('. ')[0]}"
            ) from error
        del self.schema["title"]
        self._validator = Validator(TypeAdapter(model))

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        _, parsed = self._validator.read(arguments)
        return {name: getattr(parsed, field) for field, name in self._parameter_of.items()}

    def _type_of(self, parameter: inspect.Parameter, code: Callable[..., Any]) -> Any:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidInput(
                f"tool {self.name}: a model passes arguments by name, which '{parameter}' forbids"
            )
        if parameter.annotation is parameter.empty:
            advice = f"give '{parameter.name}' a type, as in `{parameter.name}: str`"
            if parameter.name == "self":
                advice = f"make it from an instance, as in `tool(service.{self.name})`"
            raise InvalidInput(f"tool {self.name}: {advice}")
        # One at a time, because the return type may well exist only under TYPE_CHECKING.
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        names = getattr(inspect.unwrap(code), "__globals__", {})
        try:
            return get_type_hints(holder, names, include_extras=True)["hint"]
        except NameError as error:
            if _CONTEXT_AS_TEXT.match(str(parameter.annotation)):  # Its deps' type is not needed.
                return ToolContext
            raise InvalidInput(
                f"tool {self.name}: the type of '{parameter.name}' must be defined or imported "
                f"at the top of its module, outside TYPE_CHECKING, but {error}"
            ) from None


def _without_partial(function: Callable[..., Any]) -> tuple[Callable[..., Any], set[str]]:
    """The callable underneath, and the names of the arguments that are already given."""
    bound: set[str] = set()
    while isinstance(function, partial):
        bound.update(function.keywords)
        function = function.func
    return function, bound


def _is_context(hint: Any) -> bool:
    origin = get_origin(hint)
    if origin in (Annotated, Union, UnionType):
        return any(map(_is_context, get_args(hint)))
    return (origin or hint) is ToolContext


def _with_default_alias(hint: Any, alias: str) -> Any:
    """The last `Field` wins, so ours goes before any that the function's author wrote."""
    kind, *metadata = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    return Annotated[(kind, Field(alias=alias), *metadata)]
