"""Runs and sessions in SQLite or PostgreSQL."""

from greenroom.store.sql.store import SqlStore

__all__ = ["SqlStore"]
