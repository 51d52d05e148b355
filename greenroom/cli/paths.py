"""These functions find a store's file, and the folder for its attachments, results and charts."""

import os
from pathlib import Path


def sqlite_file(store: str) -> Path | None:
    scheme, is_url, rest = store.strip().partition("://")
    if is_url and not scheme.startswith("sqlite"):
        return None
    file = Path(rest.removeprefix("/").partition("?")[0] if is_url else store)
    return file.expanduser().resolve()


def artifact_folder_of(store: str) -> Path:
    """The same folder for every process on this store, whichever folder it was started in."""
    if (file := sqlite_file(store)) is not None:
        return Path(f"{file}-artifacts")
    # The URL less its login, which differs between people and must not be written down.
    place = store.strip().partition("://")[2].rpartition("@")[2].partition("?")[0]
    name = "".join(letter if letter.isalnum() else "-" for letter in place)
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return data / "greenroom" / f"{name}-artifacts"
