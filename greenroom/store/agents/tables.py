"""These are the durable agents' tables, which only a runtime that has such agents installs."""

from pathlib import Path

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, String, Table, Text

from greenroom.store.database import Component

metadata = MetaData()

agents = Table(
    "greenroom_agents",
    metadata,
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

messages = Table(
    "greenroom_agent_messages",
    metadata,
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

waits = Table(
    "greenroom_agent_waits",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("agent_id", String, primary_key=True),
    Column("run_id", String, primary_key=True),
)

AGENTS = Component("agents", metadata, Path(__file__).with_name("migrations"))
