"""These are the bases of an agent's frozen state, and of the actions that its server stamps."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from greenroom.base.frozen import IMMUTABLE, freeze


class State(BaseModel):
    """An agent's state is a pydantic model that cannot change, down to its lists and dicts.

    Derive from it, and get the next state with `state.evolve(total=3)`.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_default=True,
        defer_build=True,
        hide_input_in_errors=True,  # A crash is logged and signalled, and the value may be private.
    )

    @model_validator(mode="after")
    def _freeze_fields(self) -> Self:
        # Not a field validator: a subclass's own would run later, and could hand back a plain list.
        fields = self.__dict__
        for name, value in fields.items():
            if type(value) not in IMMUTABLE:  # As `freeze` would find, without a call a field.
                fields[name] = freeze(value)
        return self

    def evolve(self, **changes: Any) -> Self:
        """A copy with these fields changed. Only they are validated, so the rest cost nothing."""
        # Copied by hand: pydantic's own copy would cost as much as the rest of a step.
        evolved, put = object.__new__(type(self)), object.__setattr__
        extra, private = self.__pydantic_extra__, self.__pydantic_private__
        # All are set first, so that a validator which compares two fields sees both new values.
        put(evolved, "__dict__", self.__dict__ | changes)
        put(evolved, "__pydantic_fields_set__", self.__pydantic_fields_set__.copy())
        put(evolved, "__pydantic_extra__", None if extra is None else extra.copy())
        put(evolved, "__pydantic_private__", None if private is None else private.copy())
        for name, value in changes.items():
            self.__pydantic_validator__.validate_assignment(evolved, name, value)
        return evolved


class Action(State):
    """This is a base for actions that need the time, which `cmd` may not read for itself."""

    at: float = 0.0
    """Stamped by the server, in seconds since the Unix epoch."""


class Request(Action):
    """A request is an action whose `ask` ends only at `Reply(value, to=reply_to)`, in any step."""

    reply_to: str = ""
    """Stamped by the server."""


def is_request(action: object) -> bool:
    # Checking the bases directly skips the slow `isinstance` of pydantic's metaclass.
    return Request in type(action).__mro__
