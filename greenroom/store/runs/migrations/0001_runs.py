"""Runs, sessions and spending."""

from typing import Any

from alembic.operations import Operations
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text, text

revision = "0001"
down_revision = None

Serial = BigInteger().with_variant(Integer, "sqlite")


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_owners",
        Column("id", Text, primary_key=True),
        Column("alive_until", Double, nullable=False),
    )
    _runs(op)
    _sessions(op)
    op.create_table(
        "greenroom_spending",
        Column("tenant", Text, primary_key=True),
        Column("at", Double, primary_key=True),
        Column("resource", Text, primary_key=True),
        Column("amount", Double, nullable=False),
    )


def _runs(op: Operations) -> None:
    op.create_table(
        "greenroom_runs",
        Column("number", Serial, primary_key=True),
        Column("id", Text, nullable=False),
        Column("tenant", Text, nullable=False),
        Column("agent", Text, nullable=False),
        Column("session", Text),
        Column("idempotency_key", Text),
        Column("details", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("updated_at", Double, nullable=False),
        Column("ended_at", Double),
        Column("result_entry", BigInteger),
        Column("owner", Text),
        Column("epoch", Integer, nullable=False),
        Column("is_cancelled", Boolean, nullable=False),
        sqlite_autoincrement=True,  # A session's turns are ordered by it, and outlive their runs.
    )
    _index(op, "runs", "id", unique=True)
    _index(op, "runs", "tenant", "number")
    _index(
        op, "runs", "idempotency_key", "tenant", unique=True, where="idempotency_key IS NOT NULL"
    )
    _index(op, "runs", "session", "tenant", "ended_at", where="session IS NOT NULL")
    _index(op, "runs", "owner", where="result_entry IS NULL")
    _index(op, "runs", "ended_at", where="ended_at IS NOT NULL")
    op.create_table(
        "greenroom_entries",
        Column("run", BigInteger, _part_of("runs"), primary_key=True),
        Column("sequence", BigInteger, primary_key=True),
        Column("timestamp", Double, nullable=False),
        Column("agent_path", Text),
        Column("type", Text, nullable=False),
        Column("fact", Text, nullable=False),
    )
    op.create_table(
        "greenroom_pauses",
        Column("number", Serial, primary_key=True),
        Column("run", BigInteger, _part_of("runs"), nullable=False),
        Column("id", Text, nullable=False),
        Column("pause", Text, nullable=False),
        Column("expires_at", Double),
        Column("is_open", Boolean, nullable=False),
        Column("answer", Text),
    )
    _index(op, "pauses", "run", "id", unique=True)
    _index(op, "pauses", "is_open", "expires_at")


def _sessions(op: Operations) -> None:
    op.create_table(
        "greenroom_sessions",
        Column("number", Serial, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("used_at", Double, nullable=False),
    )
    _index(op, "sessions", "tenant", "name", unique=True)
    _index(op, "sessions", "used_at")
    op.create_table(
        "greenroom_turns",
        Column("session", BigInteger, _part_of("sessions"), primary_key=True),
        Column("run", BigInteger, primary_key=True),
        Column("messages", Text, nullable=False),
    )


def _part_of(table: str) -> ForeignKey:
    return ForeignKey(f"greenroom_{table}.number", ondelete="CASCADE")


def _index(
    op: Operations, table: str, *columns: str, unique: bool = False, where: str | None = None
) -> None:
    only: Any = {"sqlite_where": text(where), "postgresql_where": text(where)} if where else {}
    name = f"greenroom_{table}_by_{columns[0]}"
    op.create_index(name, f"greenroom_{table}", list(columns), unique=unique, **only)
