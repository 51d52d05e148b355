"""This module deletes folders of artifacts, which other processes may be using."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

_SWEEP_EVERY = 3600.0
_KEPT = ".kept"
_OURS = "[0-9a-f]" * 24
"""The host may keep files of its own in the store's folder."""


def remove(folder: Path, root: Path) -> None:
    """Moved aside first, so that nobody finds half of it, and a writer in it cannot go on."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(root / f".erased-{secrets.token_hex(12)}"))


def mark_used(path: Path, now: float) -> None:
    with suppress(OSError):  # A store may be read where it cannot be written.
        os.utime(path, (now, now))


def mark_kept(session: Path) -> None:
    with suppress(OSError):  # It has no files yet, or the store is read-only.
        (session / _KEPT).mkdir(exist_ok=True)


def claim_sweep(root: Path, now: float) -> bool:
    """Whether a sweep is due. The last one's time is on disk, for every process to see."""
    marker = root / ".swept"
    with suppress(FileNotFoundError):
        if abs(now - marker.stat().st_mtime) < _SWEEP_EVERY:
            return False
    marker.touch()
    mark_used(marker, now)
    return True


def sweep(root: Path, unused_since: float) -> None:
    for session in list(root.glob(f"{_OURS}/{_OURS}")):
        with suppress(OSError):  # One that cannot be deleted must not fail the save, or the rest.
            if session.stat().st_mtime <= unused_since and not (session / _KEPT).exists():
                remove(session, root)
    for interrupted in root.glob(f".erased-{_OURS}"):
        shutil.rmtree(interrupted, ignore_errors=True)
