"""A contract holds an agent and its callers to the types that the agent declares."""

from collections.abc import Sequence
from functools import cached_property
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from greenroom.actors.state import State
from greenroom.base.errors import InvalidInput, explain
from greenroom.directives.directive import Directive


class Contract:
    """A contract holds an agent's state and action types, and checks values against them."""

    def __init__(self, state_type: type[State], action_type: Any) -> None:
        self.state_type = state_type
        self.action_type = action_type
        is_union = get_origin(action_type) in (Union, UnionType)
        members = get_args(action_type) if is_union else (action_type,)
        self._exact_types = frozenset(member for member in members if isinstance(member, type))

    @classmethod
    def declared_by(cls, agent: type, base: type) -> "Contract":
        state_type, action_type = _type_arguments(agent, base)
        if state_type is Any or isinstance(state_type, TypeVar):
            state_type = State
        if not (isinstance(state_type, type) and issubclass(state_type, State)):
            raise InvalidInput(f"{agent.__name__}'s state must derive from State: {state_type!r}")
        return cls(state_type, Any if isinstance(action_type, TypeVar) else action_type)

    def check_state(self, state: object) -> State:
        if type(state) is self.state_type:
            return state
        try:
            return self.state_type.model_validate(state)
        except ValidationError as error:
            name = self.state_type.__name__
            raise InvalidInput(f"state= must give a valid {name}: {explain(error)}") from None

    def check_action(self, action: object) -> Any:
        if type(action) in self._exact_types or self.action_type is Any:
            return action
        try:
            return self._actions.validate_python(action)
        except ValidationError as error:
            name = getattr(self.action_type, "__name__", self.action_type)
            raise InvalidInput(
                f"this agent takes {name}, and was sent {type(action).__name__}: {explain(error)}"
            ) from None

    def check_result(self, result: Any) -> tuple[State, Sequence[Directive]]:
        match result:
            case (state, []) if type(state) is self.state_type:  # The commonest, at half the cost.
                return state, []
            case (state, [*directives]) if isinstance(state, self.state_type):
                for directive in directives:
                    if not isinstance(directive, Directive):
                        raise TypeError(f"{directive!r:.80} is not a Directive")
                return state, directives
        raise TypeError(
            f"an agent must return ({self.state_type.__name__}, [directives]), not {result!r:.80}"
        )

    @cached_property
    def _actions(self) -> TypeAdapter[Any]:
        try:
            return TypeAdapter(self.action_type, config=ConfigDict(arbitrary_types_allowed=True))
        except PydanticUserError:  # A model or dataclass brings its own configuration.
            return TypeAdapter(self.action_type)


def _type_arguments(derived: Any, base: Any) -> tuple[Any, ...]:
    """What `derived` puts for the type parameters of `base`, through any classes between."""
    if derived is base:
        return tuple(base.__parameters__)
    for parent in vars(derived).get("__orig_bases__", derived.__bases__):
        origin = get_origin(parent) or parent
        if isinstance(origin, type) and issubclass(origin, base):
            given = dict(zip(getattr(origin, "__parameters__", ()), get_args(parent), strict=False))
            return tuple(
                given.get(argument, argument) if isinstance(argument, TypeVar) else argument
                for argument in _type_arguments(origin, base)
            )
    raise AssertionError("unreachable: a subclass has a parent that leads to its base")
