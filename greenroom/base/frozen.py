"""These lists, dicts and sets cannot be changed, yet compare and serialise like plain ones."""

from collections.abc import Mapping
from typing import Any, NoReturn, Self, TypeVar

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from greenroom.base.errors import InvalidInput

K = TypeVar("K")
V = TypeVar("V")


def _refuse(self: object, *args: object, **kwargs: object) -> NoReturn:
    raise TypeError(
        "this collection is frozen; build a new one, as in state.evolve(items=[*state.items, new])"
    )


class FrozenList(list[V]):
    """This list refuses every change."""

    __slots__ = ()
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse
    __delitem__ = __iadd__ = __imul__ = __setitem__ = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[type[Self], tuple[list[V]]]:
        return type(self), (list(self),)


class FrozenDict(dict[K, V]):
    """This dict refuses every change."""

    __slots__ = ()
    clear = pop = popitem = setdefault = update = _refuse
    __delitem__ = __ior__ = __setitem__ = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type[Self], tuple[dict[K, V]]]:
        return type(self), (dict(self),)


class FrozenSet(set[V]):
    """This set refuses every change. Unlike a `frozenset`, pydantic takes it for a `set` field."""

    __slots__ = ()
    add = clear = discard = pop = remove = update = _refuse
    difference_update = intersection_update = symmetric_difference_update = _refuse
    __iand__ = __ior__ = __isub__ = __ixor__ = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


EMPTY: FrozenDict[str, Any] = FrozenDict()

IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None), FrozenList, FrozenDict, FrozenSet})


def freeze(value: Any) -> Any:
    """Return `value` with every list, dict and set in it replaced by a frozen one."""
    if type(value) in IMMUTABLE:
        return value
    if isinstance(value, list):
        return FrozenList(map(freeze, value))
    if isinstance(value, dict):
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    if isinstance(value, set):
        return FrozenSet(value)
    if type(value) is tuple:
        return tuple(map(freeze, value))
    if isinstance(value, BaseModel) and not value.model_config.get("frozen"):
        raise ValueError(f"{type(value).__name__} can be changed in place; derive it from State")
    return value


def frozen_json(what: str, mapping: Mapping[str, Any]) -> FrozenDict[str, Any]:
    """A frozen copy that reads the same now as after being stored."""
    if not isinstance(mapping, Mapping):
        raise InvalidInput(f"{what} must be a mapping, not {type(mapping).__name__}")
    try:
        copy: FrozenDict[str, Any] = freeze(from_json(to_json(dict(mapping)), allow_inf_nan=False))
    except ValueError as error:
        raise InvalidInput(f"{what} must be JSON: {error}") from None
    return copy
