"""An output type gives a run's answer a schema, and finds that answer in a reply."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from greenroom.base import exact_json
from greenroom.base.errors import InvalidInput
from greenroom.tools.schemas import FiniteSchema, Validator

MAX_REPAIRS = 2

_WRAPPER = "result"
_THINKING_STARTS = re.compile(r"<(think|thinking|thought|reasoning)>", re.IGNORECASE)
_THINKING_ENDS = re.compile(r"</(think|thinking|thought|reasoning)>", re.IGNORECASE)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_JSON_STARTS = re.compile(r'\{\s*["}]|\[\s*(?:["\[\]{]|-?\d+\s*[,.\]])')


class OutputType:
    """An output type is the Python type of a run's answer, with its JSON schema."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            schema = adapter.json_schema(schema_generator=FiniteSchema)
        except PydanticUserError as error:
            raise InvalidInput(f"output_type {annotation!r} has no JSON schema: {error}") from None
        self._validator = Validator(adapter)
        # Providers take only an object at the top.
        self._is_wrapped = schema.get("type") != "object"
        self.schema = _wrapped(schema) if self._is_wrapped else schema
        is_class = isinstance(annotation, type)
        name = f"{annotation.__module__}:{annotation.__qualname__}" if is_class else annotation
        # Stored runs know a type by the digest of pydantic's own schema for it.
        stock = _wrapped(adapter.json_schema()) if self._is_wrapped else adapter.json_schema()
        self.key = f"{name}@{hashlib.sha256(to_json(stock)).hexdigest()[:12]}"
        """What a run records, and another process finds the same type by."""

    def read(self, text: str) -> Any:
        """Return the one JSON value in a reply that fits the type, or raise `InvalidInput`."""
        fitting: list[Any] = []
        problem = InvalidInput("it is not JSON")
        for value in _values_in(text):
            if self._is_wrapped and isinstance(value, dict) and value.keys() == {_WRAPPER}:
                value = value[_WRAPPER]
            try:
                value, _ = self._validator.read(value)
            except InvalidInput as error:
                problem = error
                continue
            if fitting and fitting[0] != value:
                raise InvalidInput("it holds more than one answer")
            fitting.append(value)
        if not fitting:
            raise problem
        return fitting[0]

    def convert(self, value: Any) -> Any:
        return self._validator.convert(value)

    def feedback(self, problem: InvalidInput) -> str:
        """Ask for a repair. The schema is shown, since a provider may have ignored it."""
        return (
            f"That answer is invalid: {problem}. Send the corrected JSON. "
            f"It must fit this schema:\n{to_json(self.schema).decode()}"
        )


def _values_in(text: str) -> Iterator[Any]:
    """Yield the whole reply if it is JSON, or else the values in its prose, after any thinking."""
    text = text.strip()
    if not text.startswith(("{", "[", '"', "`")):
        if ended := _THINKING_ENDS.search(text):  # Some templates write the opening tag themselves.
            text = text[ended.end() :]
        elif _THINKING_STARTS.match(text):
            return
    fenced = _FENCED.search(text)
    for whole in (text, fenced[1]) if fenced else (text,):
        with suppress(ValueError):
            yield exact_json.loads(whole)
            return
    position = 0
    while found := _JSON_STARTS.search(text, position):
        try:
            value, position = exact_json.load_from(text, found.start())
        except ValueError as error:  # A piece from inside broken JSON must not pass for the answer.
            raise InvalidInput(f"it is not JSON: {error}") from None
        yield value


def _wrapped(schema: dict[str, Any]) -> dict[str, Any]:
    shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"type": "object", "properties": {_WRAPPER: schema}, "required": [_WRAPPER], **shared}
