"""A database's location is a path or a URL, which may hold a password."""

import os
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from greenroom.base.errors import InvalidInput

_FORMS = "a store is the path of a SQLite file, or a URL such as postgresql://user@host/name"


def locate(place: str | os.PathLike[str]) -> URL:
    """The errors never repeat `place`, which may hold a password."""
    if not isinstance(place, str | os.PathLike):
        raise InvalidInput(f"{_FORMS}, not {type(place).__name__}")
    if not isinstance(place, str) or "://" not in place:
        return _file(os.fspath(place))
    try:
        url = make_url(place.strip())
    except (ArgumentError, ValueError):
        raise InvalidInput(f"the store's URL is malformed; {_FORMS}") from None
    if url.get_backend_name() == "sqlite":
        return _file(url.database or "")
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InvalidInput(f"{_FORMS}, not a {url.get_backend_name()} URL")
    if "@" in f"{url.host}{url.database}":
        raise InvalidInput("the store's URL has more than one @; in a password, write it as %40")
    return url.set(drivername="postgresql+psycopg")


def describe(url: URL) -> str:
    """Enough to recognise the database by, and nothing to log in with."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return str(URL.create("postgresql", host=url.host, port=url.port, database=url.database))


def _file(path: str) -> URL:
    if path.strip() in ("", ":memory:"):
        raise InvalidInput(f"{_FORMS}; to keep everything in memory, give none")
    if "password=" in path or "://" in path or path.startswith(("postgres:", "postgresql:")):
        raise InvalidInput(f"{_FORMS}, and this is neither")
    # Absolute, because the working folder may change before it is opened.
    return URL.create("sqlite", database=str(Path(path).expanduser().absolute()))
