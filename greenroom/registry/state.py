"""The frozen state that a definition's schema describes."""

from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict, Field, create_model

from greenroom.actors.state import State
from greenroom.registry.schema import StateField


class _Described(State):
    model_config = ConfigDict(protected_namespaces=())


def state_type(schema: Mapping[str, StateField]) -> type[State]:
    fields = {name: _declaration(field) for name, field in schema.items()}
    return create_model("DefinedState", __base__=_Described, **fields)


def _declaration(field: StateField) -> Any:
    annotation = field.annotation() if field.default is not None else field.annotation() | None
    # A factory keeps the default out of the JSON schema: a field left out of an update is kept.
    details = Field(default_factory=lambda: field.default, description=field.description or None)
    return annotation, details
