"""This module reads an attachment once, and remembers the options that it was given."""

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

READ_TIMEOUT = 120.0


class Attachments:
    """This reads a session's spreadsheets through their caches."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()

    def read(
        self,
        artifact: Artifact,
        answers: Mapping[str, Any],
        sheet: str | None,
        lines: Mapping[str, int | None],
        cancelled: threading.Event,
    ) -> Spreadsheet:
        """Answers that are not `None` replace the earlier ones, if the file can be read so.

        `lines` are the answers that apply to one sheet, such as `header_lines`.
        """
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
            if given := {key: line for key, line in lines.items() if line is not None}:
                name = book.sheet(sheet).name
                options |= {key: options.get(key, {}) | {name: n} for key, n in given.items()}
                book = read_with(options)
            if options != earlier:
                replace_text(saved, json.dumps(options))
            return book


def replace_text(path: Path, text: str) -> None:
    """Another process finds the old text or the new, never a part."""
    draft = path.with_name(f".draft-{secrets.token_hex(8)}")
    draft.write_text(text, "utf-8")
    draft.replace(path)
