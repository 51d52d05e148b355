"""Typed answers."""

import hashlib
import re
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from greenroom.base.errors import InvalidInput, explain

MAX_REPAIRS = 2

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_WRAPPER = "result"


class OutputType:
    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            schema = self._adapter.json_schema()
        except PydanticUserError as error:
            raise InvalidInput(f"output_type {annotation!r} has no JSON schema: {error}") from None
        # Providers take only an object at the top.
        self._is_wrapped = schema.get("type") != "object"
        self.schema = _wrapped(schema) if self._is_wrapped else schema
        is_class = isinstance(annotation, type)
        name = f"{annotation.__module__}:{annotation.__qualname__}" if is_class else annotation
        digest = hashlib.sha256(to_json(self.schema)).hexdigest()[:12]
        self.key = f"{name}@{digest}"
        """What a run records, and another process finds the same type by."""

    def read(self, text: str) -> Any:
        """The JSON value in a reply. Raises `InvalidInput` unless it fits the type."""
        text = text.strip()
        if fenced := _FENCED.fullmatch(text):
            text = fenced[1]
        try:
            value = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            raise InvalidInput(f"it is not JSON: {error}") from None
        if self._is_wrapped and isinstance(value, dict) and value.keys() == {_WRAPPER}:
            value = value[_WRAPPER]
        self.convert(value)
        return value

    def convert(self, value: Any) -> Any:
        try:
            return self._adapter.validate_json(to_json(value))
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None


def _wrapped(schema: dict[str, Any]) -> dict[str, Any]:
    shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"type": "object", "properties": {_WRAPPER: schema}, "required": [_WRAPPER], **shared}
