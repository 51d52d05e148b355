"""Keep durable agents and their mail."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Column, Double, Index, Integer, String, Text

revision = "0001"
down_revision = None


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_agents",
        Column("tenant", String, primary_key=True),
        Column("id", String, primary_key=True),
        Column("kind", String, nullable=False),
        Column("version", Integer, nullable=False),
        Column("sent", BigInteger, nullable=False),
        Column("handled", BigInteger, nullable=False),
        Column("due_at", Double),
        Column("failures", Integer, nullable=False),
        Column("error", Text),
        Column("retry_at", Double, nullable=False),
        Column("owner", String),
        Column("token", String),
        Column("wake_at", Double),
        Column("state", Text),
        Column("unfinished", Text),
        Index("greenroom_agents_by_owner", "owner"),
        Index("greenroom_agents_by_wake_at", "wake_at"),
    )
    op.create_table(
        "greenroom_agent_messages",
        Column("tenant", String, primary_key=True),
        Column("agent_id", String, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("id", String, nullable=False),
        Column("action", Text, nullable=False),
        Column("handled_at", Double),
        Column("outcome", Text),
        Index("greenroom_agent_messages_by_id", "tenant", "agent_id", "id", unique=True),
        Index("greenroom_agent_messages_by_age", "handled_at"),
    )
