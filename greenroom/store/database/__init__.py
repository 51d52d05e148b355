"""One SQL database is shared by the components that keep tables in it."""

from greenroom.store.database.component import Component
from greenroom.store.database.database import Database

__all__ = ["Component", "Database"]
