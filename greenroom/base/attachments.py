"""Attachments are the images and files that a model is shown beside text."""

import base64
import mimetypes
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from greenroom.base.errors import InvalidInput
from greenroom.base.text import well_formed

VIEWABLE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
"""The media types that all four protocols carry."""

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Image:
    """An image goes in a prompt or a tool's result. The provider fetches a URL, never Greenroom.

    await rt.run("clerk", ["What is this?", Image.from_bytes(photo, "image/jpeg")])
    """

    url: str
    detail: Literal["auto", "low", "high"] = "auto"

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str = "image/png") -> "Image":
        return cls(_data_url(data, media_type))

    @property
    def media_type(self) -> str:
        """What the URL says or, for a link, what its ending suggests."""
        if self.url.startswith("data:"):
            return re.split("[;,]", self.url[5:200])[0].lower()
        return mimetypes.guess_type(urlsplit(self.url).path)[0] or "image/jpeg"


@dataclass(frozen=True, slots=True)
class File:
    """A file, such as a PDF, goes in a prompt or a tool's result.

    invoice = File.from_bytes(data, "application/pdf", name="invoice.pdf")
    await rt.run("clerk", ["What is the total?", invoice])
    """

    url: str
    """A `data:` URL that holds the bytes, or a link for the provider to fetch."""
    media_type: str
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.url, str):
            raise InvalidInput("a File takes a URL; for bytes, use File.from_bytes(data, type)")
        object.__setattr__(self, "media_type", _clean_media_type(self.media_type))
        if self.name is not None:
            object.__setattr__(self, "name", well_formed(str(self.name)))

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str, name: str | None = None) -> "File":
        return cls(_data_url(data, _clean_media_type(media_type)), media_type, name)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> "File":
        """Read a file from disk. Its type is taken from its name unless one is given."""
        path = Path(path)
        if not (media_type := media_type or mimetypes.guess_type(path.name)[0]):
            raise InvalidInput(f"the type of {path.name!r} is not known; give media_type=")
        try:
            return cls.from_bytes(path.read_bytes(), media_type, path.name)
        except OSError as error:
            raise InvalidInput(f"cannot attach {path}: {error.strerror}") from None


Attachment = File | Image


def base64_of(attachment: Attachment) -> str | None:
    """Return the bytes that an attachment holds, in base64, or `None` for a link."""
    start = attachment.url.find(";base64,", 0, 200)
    return attachment.url[start + 8 :] if start > 0 and attachment.url[:5] == "data:" else None


def is_image(attachment: Attachment) -> bool:
    return isinstance(attachment, Image) or attachment.media_type.startswith("image/")


def describe(attachment: Attachment) -> str:
    """Name an attachment in a few words. A link is left out, since it may be signed."""
    kind = "image" if is_image(attachment) else "file"
    name = attachment.name if isinstance(attachment, File) else None
    return f"{kind} {name[:200]!r}" if name else f"{kind} ({attachment.media_type})"


def _data_url(data: bytes, media_type: str) -> str:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidInput(f"from_bytes takes bytes, not a {type(data).__name__}")
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _clean_media_type(written: str) -> str:
    media_type = str(written).partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise InvalidInput(f"media_type must be like 'application/pdf', not {written!r:.60}")
    return media_type
