"""This module writes JSON in pieces, so that a slow reader never needs a copy of a long text."""

from collections.abc import Iterator

from pydantic import BaseModel
from pydantic_core import to_json

PIECE_SIZE = 64 * 1024


def json_pieces(model: BaseModel, before: bytes, after: bytes) -> Iterator[bytes]:
    """Yield `model` as JSON between `before` and `after`. A small one comes in one piece."""
    whole = model.model_dump_json(by_alias=True)
    if len(whole) <= PIECE_SIZE:
        yield before + whole.encode() + after
        return
    del whole
    piece = bytearray(before)
    value = model.model_dump(mode="json", by_alias=True)  # Which shares the model's strings.
    for token in _tokens(value):
        piece += token
        if len(piece) >= PIECE_SIZE:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece) + after


def _tokens(value: object) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield b"{"
        for number, (key, item) in enumerate(value.items()):
            yield (b"," if number else b"") + to_json(key) + b":"
            yield from _tokens(item)
        yield b"}"
    elif isinstance(value, list):
        yield b"["
        for number, item in enumerate(value):
            yield b"," if number else b""
            yield from _tokens(item)
        yield b"]"
    elif isinstance(value, str) and len(value) > PIECE_SIZE:
        yield b'"'
        for start in range(0, len(value), PIECE_SIZE):
            yield to_json(value[start : start + PIECE_SIZE])[1:-1]
        yield b'"'
    else:
        yield to_json(value, inf_nan_mode="null")
