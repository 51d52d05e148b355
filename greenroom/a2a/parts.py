"""This module turns the parts of a message or artifact into text that a model can read."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from a2a.types import Part
from google.protobuf.json_format import MessageToDict, SerializeToJsonError

from greenroom import InvalidInput


def text_of(parts: Iterable[Part], separator: str = "\n") -> str:
    """A file or link is only named. Nothing is ever fetched."""
    return "".join(
        part.text + separator if part.HasField("text") else f"{_described(part)}\n"
        for part in parts
    )


def data_of(part: Part) -> Any:
    """Protobuf holds every number as a float, and an id such as 7 must not become 7.0."""
    try:
        return json.loads(json.dumps(MessageToDict(part.data)), parse_float=_number)
    except (ValueError, SerializeToJsonError):
        raise InvalidInput("a data part holds NaN or Infinity, which is not JSON") from None


def digest(*names: object) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:32]


def _described(part: Part) -> str:
    if part.HasField("data"):
        return json.dumps(data_of(part), ensure_ascii=False)
    if part.HasField("url"):
        return f"[A link, which was not opened: {part.url}]"
    return f"[A file of {len(part.raw):,} bytes, which was not read: {part.filename or 'no name'}]"


def _number(written: str) -> float:
    number = float(written)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number
