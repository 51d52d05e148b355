"""This module finds files by pattern. Python's own globs lack braces, and follow links out."""

import os
import re
import threading
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from greenroom.tools.patterns import without_braces
from greenroom.tools.tool import ToolError
from greenroom.tools.workspace.text import stop_if
from greenroom.tools.workspace.view import WorkspaceView

SKIPPED_FOLDERS = frozenset({".git", ".hg", ".svn", ".venv", "__pycache__", "node_modules"})
"""`**` does not enter these. A pattern that names one does."""

_WILDCARD = re.compile(r"[*?\[]")

Segments = tuple[str, ...]


def find_files(
    view: WorkspaceView, folder: Path, pattern: str, cancelled: threading.Event
) -> list[Path]:
    """The regular files that match, in order of name. Links count if they lead to one inside."""
    by_start: dict[Path, set[Segments]] = {}
    for alternative in without_braces(pattern):
        parts = Path(alternative).parts
        fixed = next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts) - 1)
        if ".." in parts[fixed:]:
            raise ToolError("In a pattern, '..' may only come before the first wildcard.")
        start = view.locate(Path(view.show(folder), *parts[:fixed]))
        by_start.setdefault(start, set()).add(parts[fixed:])
    found = {path for start, rests in by_start.items() for path in _walk(start, rests, cancelled)}
    return sorted(path for path in found if _is_file_inside(view, path))


def _walk(start: Path, patterns: set[Segments], cancelled: threading.Event) -> Iterator[Path]:
    """Visit each folder once, carrying what remains of every pattern that reached it."""
    folders = [(start, patterns)]
    while folders:
        folder, patterns = folders.pop()
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError:
            continue
        for entry in entries:
            stop_if(cancelled)
            rests = {rest for pattern in patterns for rest in _after(entry.name, pattern)}
            if entry.is_dir(follow_symlinks=False):
                if deeper := rests - {()}:
                    folders.append((folder / entry.name, deeper))
            elif () in rests:
                yield folder / entry.name


def _after(name: str, pattern: Segments) -> Iterator[Segments]:
    """What may remain of a pattern once it has taken this name."""
    while pattern[:1] == ("**",):
        if name not in SKIPPED_FOLDERS:
            yield pattern
        pattern = pattern[1:]
        if not pattern:
            yield ()
    # Comparing first finds a name with brackets in it, such as the route `[id].tsx`.
    if pattern and (name == pattern[0] or fnmatchcase(name, pattern[0])):
        yield pattern[1:]


def _is_file_inside(view: WorkspaceView, path: Path) -> bool:
    try:
        return (view.locate(path) if path.is_symlink() else path).is_file()
    except (ToolError, OSError):
        return False
