"""The codec turns values into JSON text and back. Nothing stored can name code to run."""

import json
from functools import cache
from typing import Any, TypeVar, cast, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

from greenroom.base.errors import StoreError, explain
from greenroom.base.frozen import FrozenDict
from greenroom.llm.facts import Fact

T = TypeVar("T")

FACT_TYPES = FrozenDict({kind.signal_type: kind for kind in get_args(Fact)})


def encode(kind: type[T], value: T) -> str:
    adapter = _adapter(cast(Any, kind))
    try:
        try:
            return adapter.serializer.to_json([value], by_alias=True, warnings=False)[1:-1].decode()
        except PydanticSerializationError:  # UTF-8 cannot hold a lone surrogate, but an escape can.
            return json.dumps(adapter.dump_python([value], mode="json", by_alias=True)[0])
    except ValueError as error:
        raise StoreError(f"a {kind.__name__} could not be stored as JSON: {error}") from None


def decode(kind: type[T], text: str) -> T:
    """Fields that a later version added are passed over, so that a deploy can be gradual."""
    adapter = _adapter(cast(Any, kind))
    try:
        return cast(T, adapter.validate_python([json.loads(text)], extra="ignore")[0])
    except ValueError as error:
        why = explain(error) if isinstance(error, ValidationError) else error
        raise StoreError(f"a stored {kind.__name__} could not be read: {why}") from None


def decode_fact(tag: str, text: str) -> Fact:
    if tag not in FACT_TYPES:
        raise StoreError(f"a newer version of Greenroom recorded a {tag!r}, which this cannot read")
    return cast(Fact, decode(FACT_TYPES[tag], text))


@cache
def _adapter(kind: Any) -> TypeAdapter[list[Any]]:
    # In a list, because a dataclass takes a configuration only from what holds it.
    return TypeAdapter(list[kind], config=ConfigDict(ser_json_inf_nan="constants"))
