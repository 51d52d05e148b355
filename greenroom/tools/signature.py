"""A function's parameters, as a JSON schema and as a parser."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_origin, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from greenroom.base.errors import InvalidInput, explain
from greenroom.tools.context import ToolContext


class UntitledSchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat a name: each costs tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.context_parameter: str | None = None
        self._parameter_of: dict[str, str] = {}
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            hint = hints.get(name)
            self._check(parameter, hint)
            if (get_origin(hint) or hint) is ToolContext:
                self.context_parameter = name
                continue
            # Under an alias, a parameter may have a name that BaseModel uses, such as `schema`.
            field = f"field_{name}"
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[field] = (Annotated[hint, Field(alias=name)], default)
            self._parameter_of[field] = name
        self._model = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
        self.schema = self._model.model_json_schema(schema_generator=UntitledSchema)
        del self.schema["title"]

    def parse(self, text: str) -> dict[str, Any]:
        try:
            parsed = self._model.model_validate_json(text)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None
        return {name: getattr(parsed, field) for field, name in self._parameter_of.items()}

    def _check(self, parameter: inspect.Parameter, hint: object) -> None:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidInput(
                f"tool {self.name}: a model passes arguments by name, which '{parameter}' forbids"
            )
        if hint is None:
            raise InvalidInput(
                f"tool {self.name}: give '{parameter.name}' a type, as in `{parameter.name}: str`"
            )
