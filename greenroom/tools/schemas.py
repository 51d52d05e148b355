"""This module makes JSON schemas for models, and mends the JSON that nearly fits one."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from greenroom.base import exact_json
from greenroom.base.errors import InvalidInput, explain

Schema = Mapping[str, Any]

_DECIMAL = "x-decimal"
_MAX_DEPTH = 100


class FiniteSchema(GenerateJsonSchema):
    """This generator leaves out a default or limit of infinity or NaN, which JSON cannot hold."""

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        generated = super().generate_inner(schema)
        for keyword in ("default", "maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum"):
            try:
                json.dumps(generated.get(keyword), allow_nan=False, default=str)
            except ValueError:
                del generated[keyword]
        return generated


class UntitledSchema(FiniteSchema):
    """This generator leaves out titles that only repeat a name, since each costs tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _MarkedDecimals(FiniteSchema):
    """This generator marks each `Decimal`, so that `mend` keeps its digits."""

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "string", _DECIMAL: True}


class Validator:
    """A validator checks the JSON that a model wrote against a type, and forgives near misses."""

    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        self._adapter = adapter

    def read(self, value: Any) -> tuple[Any, Any]:
        """Take what `exact_json` parsed. Return it as mended JSON, and as the type."""
        if not _has_written_float(value, 0):
            with suppress(InvalidInput):  # What fits as it is must not be changed.
                return value, self.convert(value)
        value = mend(value, self._schema)
        return value, self.convert(value)

    def convert(self, value: Any) -> Any:
        try:
            return self._adapter.validate_json(json.dumps(value))
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None

    @cached_property
    def _schema(self) -> Schema:
        return self._adapter.json_schema(schema_generator=_MarkedDecimals)


def mend(value: Any, schema: Schema) -> Any:
    """Correct the slips that can mean only one thing, at any depth.

    A list or object sent as JSON text is parsed, `null` for an optional field that cannot be null
    is left out, and a number for a `Decimal` keeps every digit, as text.
    """
    return _mend(value, [schema], schema, 0)


def _mend(value: Any, schemas: list[Any], root: Schema, depth: int) -> Any:
    _check_depth(depth)
    options = _alternatives(schemas, root)
    if isinstance(value, exact_json.WrittenFloat):
        return value.text if any(_DECIMAL in each for each in options) else float(value)
    if isinstance(value, str) and not _allows(options, "string"):
        with suppress(ValueError):
            parsed = exact_json.loads(value)
            if isinstance(parsed, list | dict):
                value = parsed
    if isinstance(value, list):
        return [
            _mend(item, [_item_schema(each, index) for each in options], root, depth + 1)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    mended = {}
    for key, item in value.items():
        owners = [each for each in options if key in (each.get("properties") or ())]
        fields = [each["properties"][key] for each in owners]
        is_optional = any(key not in _listed(each.get("required")) for each in owners)
        if item is not None or not is_optional or _allows(_alternatives(fields, root), "null"):
            fields = fields or [each.get("additionalProperties") for each in options]
            mended[key] = _mend(item, fields, root, depth + 1)
    return mended


def _alternatives(schemas: list[Any], root: Schema) -> list[Schema]:
    """Follow references and unions down to the schemas that say what a value may be."""
    found: list[Schema] = []
    pending, followed = list(schemas), set()
    while pending:
        if not isinstance(schema := pending.pop(), Mapping):
            continue
        branches = [
            each for key in ("anyOf", "oneOf", "allOf") for each in _listed(schema.get(key))
        ]
        if (reference := str(schema.get("$ref", ""))) and reference not in followed:
            followed.add(reference)
            branches.append(root.get("$defs", {}).get(reference.removeprefix("#/$defs/"), {}))
        pending += branches
        if "type" in schema or not (branches or reference):
            found.append(schema)
    return found


def _allows(options: list[Schema], kind: str) -> bool:
    return not options or any(
        kind in _listed(each.get("type", kind)) or (kind == "null" and each.get("nullable"))
        for each in options
    )


def _item_schema(schema: Schema, index: int) -> Any:
    first = _listed(schema.get("prefixItems"))
    return first[index] if index < len(first) else schema.get("items")


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _has_written_float(value: Any, depth: int) -> bool:
    _check_depth(depth)
    if not isinstance(value, dict | list):
        return isinstance(value, exact_json.WrittenFloat)
    items = value.values() if isinstance(value, dict) else value
    return any(_has_written_float(item, depth + 1) for item in items)


def _check_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise InvalidInput(f"the JSON is nested more than {_MAX_DEPTH} deep")
