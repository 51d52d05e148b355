"""This is Ray's pickling, mended for the classes of a script, which it sends by value."""

import dataclasses
import io
import pickle
from collections import ChainMap
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from ray.cloudpickle import cloudpickle


def dumps(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def loads(data: bytes) -> Any:
    return _Unpickler(data).load()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """This pickler sends the `MISSING` marker of dataclasses by name."""

    # With a copy of this marker, each field of a dataclass would seem to have a default.
    dispatch_table: ClassVar[Any] = ChainMap(
        {type(dataclasses.MISSING): lambda _: (getattr, (dataclasses, "MISSING"))},
        cloudpickle.Pickler.dispatch_table,
    )


class _Unpickler(pickle.Unpickler):
    """This leaves alone a class that this process already has.

    Cloudpickle would overwrite it with the copy, which cuts its methods off from their globals
    and can leave a pydantic model without a validator.
    """

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._known: set[type] = set()

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module == cloudpickle.__name__:
            if name in ("_make_skeleton_class", "_make_skeleton_enum"):
                return partial(_find_or_make, self._known, found)
            if name == "_class_setstate":
                return partial(_fill_if_new, self._known, found)
        return found


def _find_or_make(known: set[type], make: Callable[..., type], *args: Any) -> type:
    *_, class_id, _ = args
    kind: type | None = cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.get(class_id)
    if kind is None:
        return make(*args)
    known.add(kind)
    return kind


def _fill_if_new(known: set[type], fill: Callable[..., type], kind: type, state: Any) -> type:
    return kind if kind in known else fill(kind, state)
