"""This module reads the fields of a defined agent's state, and builds the state's class."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.dataclasses import dataclass

from greenroom.actors.state import State
from greenroom.base.errors import InvalidInput, explain
from greenroom.base.frozen import FrozenDict, freeze

MAX_FIELDS = 100

_PLAIN_TYPES: Mapping[str, Any] = FrozenDict(
    string=str, integer=int, float=float, boolean=bool, map=dict[str, JsonValue], any=JsonValue
)
_SYNONYMS: Mapping[str, str] = FrozenDict(
    str="string", int="integer", number="float", bool="boolean", array="list", dict="map",
    object="map",
)  # fmt: skip
_TYPE_NAMES = frozenset({*_PLAIN_TYPES, *_SYNONYMS, "list", "atom"})
_CHOICES = re.compile(r"[\w-]+(?: ?/ ?[\w-]+)+")


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", defer_build=True))
class StateField:
    """A StateField is one field of a defined agent's state.

    With no default, an enum starts at its first value, a collection empty, and the rest None.
    """

    type: Literal["string", "integer", "float", "boolean", "enum", "list", "map", "any"]
    values: tuple[str | int | bool, ...] = ()
    items: "StateField | None" = None
    default: Any = None
    description: str = ""
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        if (self.type == "enum") != bool(self.values):
            raise InvalidInput("an enum needs `values`, and no other type takes them")
        if self.type not in ("integer", "float") and (self.min, self.max) != (None, None):
            raise InvalidInput("only a number takes `min` and `max`")
        default = self.default
        if default is None:
            first = next(iter(self.values), None)
            starts: dict[str, Any] = {"enum": first, "list": [], "map": {}}
            default = starts.get(self.type)
        else:
            try:
                default = TypeAdapter(self.annotation()).validate_python(default)
            except ValidationError as error:
                raise InvalidInput(f"default {default!r:.60}: {explain(error)}") from None
        object.__setattr__(self, "default", freeze(default))

    def annotation(self) -> Any:
        if self.type == "enum":
            return Literal[self.values]
        if self.type == "list":
            return list[self.items.annotation() if self.items else JsonValue]  # type: ignore[misc]
        if self.type == "float":
            return Annotated[float, Field(ge=self.min, le=self.max, allow_inf_nan=False)]
        if self.type == "integer":
            return Annotated[int, Field(ge=self.min, le=self.max)]
        return _PLAIN_TYPES[self.type]


class _Described(State):
    """This base lets a defined agent's state have fields named `model_...`."""

    model_config = ConfigDict(protected_namespaces=())


def state_type(schema: Mapping[str, StateField]) -> type[State]:
    fields = {name: _declaration(field) for name, field in schema.items()}
    return create_model("DefinedState", __base__=_Described, **fields)


def _declaration(field: StateField) -> Any:
    annotation = field.annotation() if field.default is not None else field.annotation() | None
    # A factory keeps the default out of the JSON schema: a field left out of an update is kept.
    details = Field(default_factory=lambda: field.default, description=field.description or None)
    return annotation, details


def long_forms(schema: Any) -> Any:
    """Write each field of a schema out in full."""
    if not isinstance(schema, Mapping):
        return {} if schema is None else schema
    if len(schema) > MAX_FIELDS:
        raise InvalidInput(f"there are {len(schema)} fields; the limit is {MAX_FIELDS}")
    for name in map(str, schema):
        if name.startswith(("_", "model_dump", "model_validate")) or name in _RESERVED:
            raise InvalidInput(f"a field cannot be named {name!r}, which the state itself uses")
    return {name: _long_form(field) for name, field in schema.items()}


_RESERVED = frozenset({"", "evolve", *dir(BaseModel)})


def _long_form(field: Any) -> Any:
    if isinstance(field, StateField):
        return field
    if isinstance(field, Mapping) and ("type" in field or "values" in field):
        return _spelled_out(dict(field))
    if isinstance(field, str) and field in _TYPE_NAMES:
        return _spelled_out({"type": field})
    if isinstance(field, str) and _CHOICES.fullmatch(field):
        return {"type": "enum", "values": [value.strip() for value in field.split("/")]}
    if isinstance(field, list | tuple):
        kinds = {_type_of(item) for item in field}
        return {"type": "list", "items": {"type": _common(kinds)}, "default": list(field)}
    if isinstance(field, Mapping) and "default" in field:
        return _spelled_out({"type": _type_of(field["default"]), **field})
    return {"type": _type_of(field), "default": field}


def _spelled_out(field: dict[str, Any]) -> dict[str, Any]:
    kind = str(field.get("type", "enum")).lower()
    kind = _SYNONYMS.get(kind, kind)
    items = field.pop("item_type", None) or field.get("items")
    if kind == "list" and field.get("values"):
        items = {"values": field.pop("values")}
    if kind in ("atom", "string"):
        kind = "enum" if field.get("values") else "string"
    if items is not None:
        is_name = isinstance(items, str) and not _CHOICES.fullmatch(items)
        field["items"] = _long_form({"type": items} if is_name else items)
    return {**field, "type": kind}


def _type_of(value: Any) -> str:
    name = "list" if isinstance(value, list) else type(value).__name__
    name = "map" if isinstance(value, Mapping) else _SYNONYMS.get(name, name)
    return name if name in _TYPE_NAMES else "any"


def _common(kinds: set[str]) -> str:
    if kinds == {"integer", "float"}:
        return "float"
    return kinds.pop() if len(kinds) == 1 else "any"
