"""Reading an attachment once, and remembering what the user said about it."""

import json
import secrets
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from greenroom import InvalidInput
from greenroom.teams.bi.artifacts import Artifact
from greenroom.tools.spreadsheet import ReadOptions, Spreadsheet, read_spreadsheet


class Attachments:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()

    def read(
        self,
        artifact: Artifact,
        answers: Mapping[str, Any],
        sheet: str | None,
        header_line: int | None,
        cancelled: threading.Event,
    ) -> Spreadsheet:
        """Answers that are not `None` replace the earlier ones, if the file can be read so."""
        if artifact.kind not in ("attachment", "export"):
            raise InvalidInput(f"{artifact.name} is a {artifact.kind}, not a spreadsheet")

        def read_with(options: Mapping[str, Any]) -> Spreadsheet:
            return read_spreadsheet(
                artifact.path, ReadOptions(**options), cache=artifact.cache, cancelled=cancelled
            )

        with self._guard:
            lock = self._locks.setdefault(artifact.path, threading.Lock())
        with lock:  # Calls made side by side wait for one reading.
            saved = artifact.cache / "options.json"
            earlier = json.loads(saved.read_bytes()) if saved.exists() else {}
            options = earlier | {key: value for key, value in answers.items() if value is not None}
            book = read_with(options)
            if header_line is not None and header_line != book.sheet(sheet).header_line:
                lines = options.get("header_lines", {}) | {book.sheet(sheet).name: header_line}
                options["header_lines"] = lines
                book = read_with(options)
            if options != earlier:
                replace_text(saved, json.dumps(options))
            return book


def replace_text(path: Path, text: str) -> None:
    """Another process finds the old text or the new, never a part."""
    draft = path.with_name(f".draft-{secrets.token_hex(8)}")
    draft.write_text(text, "utf-8")
    draft.replace(path)
