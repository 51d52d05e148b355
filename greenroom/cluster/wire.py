"""This is what the two ends of a link agree on."""

from typing import Any, Literal, Protocol

from greenroom import GreenroomError

Request = tuple[int, bytes | None]
"""A call's number, with its `Message`, or with `None` to cancel it."""
Message = tuple[str, tuple[Any, ...], bool]
"""A method, its arguments, and whether the call was given an item on an earlier connection."""
Reply = tuple[int, Literal["item", "result", "error"], bytes]
"""Each value is pickled alone, so that one which cannot be read fails only its own call."""


class LinkLost(GreenroomError):
    """The other end died or forgot this one. A call in flight may or may not have been made."""


class Codec(Protocol):
    """A codec turns the values of calls into bytes and back."""

    def dumps(self, value: Any, /) -> bytes: ...

    def loads(self, data: bytes, /) -> Any: ...


class Remote(Protocol):
    """This is a `Server` in another process, which may be restarted empty at any time."""

    @property
    def codec(self) -> Codec: ...

    async def call(self, method: str, *args: Any) -> Any:
        """Raises `LinkLost` if the process cannot be reached."""

    def kill(self) -> None:
        """End the process for good."""
