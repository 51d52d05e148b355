"""This module turns what a tool returned into the text and attachments that a model reads."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import to_json

from greenroom.base.attachments import Attachment, describe
from greenroom.base.text import well_formed

MAX_ATTACHED = 20 * 2**20
"""Bytes of images and files in one result. Providers take little more in a whole request."""


class ToolResult(str):
    """This text of a result has attachments, each of which is named in it by its `label`.

    It is a `str`, so middleware that knows only text keeps working. An attachment reaches the
    model if its label is still in the text that middleware returns.
    """

    attachments: tuple[Attachment, ...]

    def __new__(cls, text: str, attachments: Sequence[Attachment] = ()) -> Self:
        result = super().__new__(cls, text)
        result.attachments = tuple(attachments)
        return result


def with_attachments_of(original: str, edited: str) -> str:
    """Give the text that middleware returned those attachments that it still names."""
    if isinstance(edited, ToolResult) or not isinstance(original, ToolResult):
        return edited
    numbered = enumerate(original.attachments, 1)
    return ToolResult(edited, [each for number, each in numbered if label(number, each) in edited])


def label(number: int, attachment: Attachment) -> str:
    name = describe(attachment).replace("\\", "").replace('"', "'")  # The same inside JSON.
    return f"[attachment {number}: {name}]"


def result_text(result: Any) -> str:
    """Return text, or a `ToolResult`. Raise `TypeError` with the type that has no JSON form."""
    if isinstance(result, str):
        return result if isinstance(result, ToolResult) else well_formed(result)
    attachments: list[Attachment] = []
    try:
        plain = _plain(result, attachments)
    except RecursionError:
        raise TypeError("a value that holds itself") from None
    parts = result if isinstance(result, list | tuple) else [result]
    if attachments and all(isinstance(part, str | Attachment) for part in parts):
        text = plain if isinstance(plain, str) else "\n".join(plain)
    else:
        text = _as_json(plain)
    return ToolResult(text, attachments) if attachments else text


def _as_json(value: Any) -> str:
    unknown = type(value)

    def fallback(item: Any) -> Any:  # For the fields of models, which `_plain` leaves alone.
        nonlocal unknown
        unknown = type(item)
        return _plain(item, [])

    try:
        return to_json(
            value, bytes_mode="base64", inf_nan_mode="strings", fallback=fallback
        ).decode()
    except ValueError as error:
        raise TypeError(unknown.__name__) from error  # Never its repr, which may hold a key.


def _plain(value: Any, attachments: list[Attachment]) -> Any:
    """Replace attachments by their labels, and the values of data libraries by Python's own."""
    if value is None or type(value) in (int, float, bool):
        return value
    if type(value) is str:
        return well_formed(value)
    if isinstance(value, Attachment):
        attachments.append(value)
        return label(len(attachments), value)
    if isinstance(value, Mapping):
        return {_key(key): _plain(item, attachments) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, attachments) for item in value]
    converted = _converted(value)
    return value if converted is value else _plain(converted, attachments)


def _key(key: Any) -> Any:
    plain = _plain(key, [])
    return tuple(plain) if isinstance(plain, list) else plain


def _converted(value: Any) -> Any:
    """Libraries are known by their methods, so that none of them has to be imported."""
    kind: Any = type(value)
    if _is_record(value):
        return fields if _has_attachment(fields := _fields_of(value)) else value
    if kind.__name__ in ("NAType", "NaTType"):  # The missing values of pandas.
        return None
    if hasattr(kind, "to_dicts"):  # A Polars table.
        return value.to_dicts()
    if hasattr(kind, "to_dict") and hasattr(kind, "iloc"):  # A pandas table or column.
        is_numbered = value.index.name is None and value.index.dtype.kind == "i"
        if value.ndim == 1:
            return value.to_dict()
        return (value if is_numbered else value.reset_index()).to_dict("records")
    if hasattr(kind, "tolist"):  # NumPy gives a time in nanoseconds as a bare integer.
        is_time = getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m")
        return (value.astype(str) if is_time else value).tolist()
    if hasattr(kind, "_mapping"):  # A row of SQLAlchemy.
        return dict(value._mapping)
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # A row of sqlite3 or asyncpg.
        return dict(value)
    is_view = isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
    return list(value) if is_view or kind.__name__.startswith("dict_") else value


def _is_record(value: Any) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def _fields_of(record: Any) -> dict[str, Any]:
    if not isinstance(record, BaseModel):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    declared = type(record).model_fields.items()
    return {name: getattr(record, name) for name, field in declared if not field.exclude}


def _has_attachment(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_attachment, value.values() if isinstance(value, dict) else value))
    if isinstance(value, Attachment):
        return True
    return _is_record(value) and _has_attachment(_fields_of(value))
