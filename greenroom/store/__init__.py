"""The store keeps runs and durable agents, in a database that other components may share."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from greenroom.base.extras import needs_extra
from greenroom.store.poller import Poller
from greenroom.store.records import SessionInfo, Spending, StorePolicy

if TYPE_CHECKING:
    from greenroom.store.database import Component, Database
    from greenroom.store.sql import SqlStore

__all__ = ["Component", "Database", "Poller", "SessionInfo", "Spending", "SqlStore", "StorePolicy"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("store"):  # On use: SQLAlchemy is optional, and slow to import.
        module = import_module(".sql" if name == "SqlStore" else ".database", __name__)
    return getattr(module, name)
