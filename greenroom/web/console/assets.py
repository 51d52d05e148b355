"""This module serves the console's style sheets, scripts and icons."""

import hashlib
from pathlib import Path

from fastapi import Response

from greenroom import NotFound

# Not `mimetypes`: on Windows it asks the registry, which often calls JavaScript plain text.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Assets:
    """The assets are read once, so a request's path never reaches the file system."""

    def __init__(self, folder: Path) -> None:
        self._files = {
            file.relative_to(folder).as_posix(): file.read_bytes()
            for file in sorted(folder.rglob("*"))
            if file.suffix in _MEDIA_TYPES
        }
        self.version = hashlib.sha256(b"".join(self._files.values())).hexdigest()[:12]
        """Part of each file's address, so that browsers keep them until any of them changes."""

    def response(self, version: str, name: str) -> Response:
        if name not in self._files:
            raise NotFound(f"the console has no file {name!r:.80}")
        # A page that was open during an upgrade still gets an answer, but not one to keep.
        caching = "max-age=31536000, immutable" if version == self.version else "no-store"
        media_type = _MEDIA_TYPES[Path(name).suffix]
        return Response(self._files[name], 200, {"Cache-Control": caching}, media_type)
