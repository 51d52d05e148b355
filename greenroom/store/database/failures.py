"""A driver's errors are put into words that say what to look at."""

from sqlalchemy import URL

from greenroom.base.errors import StoreError
from greenroom.base.frozen import FrozenDict
from greenroom.store.backend import StoreUnavailable
from greenroom.store.database.location import describe

_STATES = FrozenDict(
    {
        # The start of SQLite's name for an error, or of PostgreSQL's code.
        ("SQLITE_BUSY", "SQLITE_LOCKED", "55P03"): "is locked by another connection",
        ("SQLITE_FULL", "53100"): "is full",
        ("SQLITE_READONLY", "25006"): "is read-only",
        ("SQLITE_NOTADB", "SQLITE_CORRUPT", "XX00"): "is damaged, or is not a database",
        ("SQLITE_CANTOPEN",): "cannot be opened",
        ("SQLITE_IOERR", "58030"): "cannot be read or written, and its disk may be full",
        ("OperationalError", "08", "57P"): "cannot be reached",
        ("25P03", "40", "53", "57014"): "is busy",
    }
)


def store_error(url: URL, error: BaseException) -> StoreError:
    cause = getattr(error, "orig", None) or error
    code = (
        getattr(cause, "sqlite_errorname", None)
        or getattr(cause, "sqlstate", None)
        or type(cause).__name__.replace("ConnectionTimeout", "OperationalError")
    )
    state = next((words for codes, words in _STATES.items() if code.startswith(codes)), "failed")
    # Later lines quote the statement and its values.
    detail = str(cause).partition("\n")[0]
    for secret in (url.password, *url.normalized_query.get("password", ())):
        detail = detail.replace(secret, "***") if secret else detail
    kind = StoreError if state == "failed" else StoreUnavailable
    return kind(f"the store {describe(url)} {state}: {detail}")
