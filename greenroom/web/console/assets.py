"""The console's style sheets, scripts and icons."""

import hashlib
from pathlib import Path

from fastapi import Response

from greenroom import NotFound

# Not `mimetypes`: on Windows it asks the registry, which often calls JavaScript plain text.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Assets:
    """Read once, so a request's path is only ever a key and never reaches the file system."""

    def __init__(self, folder: Path) -> None:
        self._files = {
            file.relative_to(folder).as_posix(): (file.read_bytes(), _MEDIA_TYPES[file.suffix])
            for file in folder.rglob("*")
            if file.suffix in _MEDIA_TYPES
        }

    def response(self, name: str, cached_tag: str | None) -> Response:
        if name not in self._files:
            raise NotFound(f"the console has no file {name!r:.80}")
        content, media_type = self._files[name]
        tag = f'"{hashlib.sha256(content).hexdigest()[:24]}"'
        headers = {"ETag": tag, "Cache-Control": "no-cache"}  # So an upgrade shows at once.
        if cached_tag == tag:
            return Response(status_code=304, headers=headers)
        return Response(content, headers=headers, media_type=media_type)
