"""A knowledge folder holds notes about the business, which SQLite's FTS5 searches."""

import os
import re
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from greenroom import LimitReached, NotFound

SUFFIXES = (".md", ".markdown", ".rst", ".sql", ".txt")
MAX_BYTES = 64 << 20
PASSAGE_CHARACTERS = 1_200

_MAX_QUERY_WORDS = 40
_HEADING = re.compile(r"^#{1,6}[ \t]+(.*)$", re.MULTILINE)
# As much as fits, ending at a paragraph if it can, or else between words.
_PASSAGE = re.compile(
    rf"\S(?:.{{,{PASSAGE_CHARACTERS}}}(?=\n\n|\Z)|.{{,{PASSAGE_CHARACTERS}}}(?=\s)"
    rf"|.{{,{PASSAGE_CHARACTERS}}})",
    re.DOTALL,
)
_TABLE = """
    CREATE VIRTUAL TABLE passages
    USING fts5(file, heading, text, tokenize = 'porter unicode61 remove_diacritics 2')
"""
_SEARCH = "SELECT * FROM passages(?) ORDER BY bm25(passages, 2, 4, 1), rowid LIMIT ?"


@dataclass(frozen=True, slots=True)
class Passage:
    """A passage is a part of a note, under its heading."""

    file: str
    heading: str
    text: str

    def __str__(self) -> str:
        return f"[{self.file}] {self.heading}".strip() + f"\n{self.text}"


class KnowledgeFolder:
    """This indexes a folder in memory, at the first search and after a change. Searches block."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not self.folder.is_dir():
            raise NotFound(f"there is no knowledge folder at {self.folder}")
        self._lock = threading.Lock()
        self._indexed: dict[Path, tuple[int, int]] = {}
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(_TABLE)
        weakref.finalize(self, self._index.close)

    def search(self, query: str, limit: int = 5) -> list[Passage]:
        """The passages that best match any of the query's words. No word is an operator."""
        words = re.sub(r"[\"'\u2019\0]", " ", query).split()[:_MAX_QUERY_WORDS]
        if not words:
            return []
        with self._lock:
            self._refresh()
            match = " OR ".join(f'"{word}"' for word in words)
            return [Passage(*row) for row in self._index.execute(_SEARCH, (match, limit))]

    def _refresh(self) -> None:
        versions = dict(self._files())
        if versions == self._indexed:
            return
        if sum(size for size, _ in versions.values()) > MAX_BYTES:
            raise LimitReached(f"the knowledge folder is over the limit of {MAX_BYTES:,} bytes")
        with self._index:
            self._index.execute("DELETE FROM passages")
            for path in sorted(versions):
                name = path.relative_to(self.folder).as_posix().encode(errors="replace").decode()
                text = path.read_text(encoding="utf-8-sig", errors="replace")
                rows = ((name, *passage) for passage in _passages(text))
                self._index.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)
        self._indexed = versions

    def _files(self) -> Iterator[tuple[Path, tuple[int, int]]]:
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [name for name in folders if not name.startswith(".")]
            for path in (Path(parent, name) for name in names if not name.startswith(".")):
                if path.suffix.lower() not in SUFFIXES or not path.is_file():
                    continue
                with suppress(FileNotFoundError):
                    # A link could lead to another tenant's notes.
                    if path.resolve().is_relative_to(self.folder):
                        status = path.stat()
                        yield path, (status.st_size, status.st_mtime_ns)


def _passages(text: str) -> Iterator[tuple[str, str]]:
    parts = ["", *_HEADING.split(text)]
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        for passage in _PASSAGE.findall(body):
            yield heading.strip()[:200], passage.strip()
