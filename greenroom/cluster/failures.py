"""An error is pickled so that it arrives as itself."""

import traceback
from contextlib import suppress
from typing import Any

from greenroom import GreenroomError
from greenroom.cluster.wire import Codec


def dump_error(codec: Codec, error: Exception) -> bytes:
    if not isinstance(error, GreenroomError):  # A bug, and its traceback would stay behind.
        frames = "".join(traceback.format_tb(error.__traceback__))
        error.add_note(f"Raised in another process of the cluster:\n{frames.rstrip()}")
    for form in (error, _WithoutInit(error)):
        with suppress(Exception):
            if str(codec.loads(dumped := codec.dumps(form))) == str(error):
                return dumped
    return codec.dumps(GreenroomError(f"{type(error).__name__}: {error}"))


class _WithoutInit:
    """Pickle calls an error's class with its `args`, which its `__init__` may not expect."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self._error), self._error.args), vars(self._error)


def _blank(kind: type[Exception], args: tuple[Any, ...]) -> Exception:
    error = kind.__new__(kind)
    error.args = args
    return error
