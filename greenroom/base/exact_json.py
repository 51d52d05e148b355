"""This module reads and writes JSON without rounding its numbers to what a float holds."""

import json
import math
from typing import Any, NoReturn


class WrittenFloat(float):
    """This float remembers how it was written, as 19.90 or with more digits than it can hold."""

    text: str


def _read_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        _refuse(text)
    if repr(number) == text:
        return number
    written = WrittenFloat(number)
    written.text = text
    return written


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text:.30} is not a finite number")


_DECODER = json.JSONDecoder(parse_float=_read_float, parse_constant=_refuse)


def loads(text: str) -> Any:
    """Parse JSON, or raise `ValueError`."""
    value, end = load_from(text := text.strip(), 0)
    if end < len(text):
        raise ValueError(f"more follows the value, at character {end}")
    return value


def load_from(text: str, start: int) -> tuple[Any, int]:
    """Parse the value that begins at `start`. Return it, and where it ends."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def dumps(value: Any) -> str:
    """Write what `loads` returned, with each number as it was written."""
    if isinstance(value, WrittenFloat):
        return value.text
    if isinstance(value, dict):
        return "{" + ",".join(f"{dumps(key)}:{dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dumps, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
