"""This team's tables. All are declared here, because a tenant is erased from those listed."""

from pathlib import Path

from sqlalchemy import Column, Double, Index, Integer, MetaData, String, Table, Text

from greenroom.store import Component

metadata = MetaData()

# A row holds a whole scope as JSON: a scope is always read and replaced whole, and a host's own
# scopes then need no migration.
records = Table(
    "greenroom_org_records",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("scope", String, primary_key=True),
    Column("revision", String, nullable=False),
    Column("json", Text, nullable=False),
)

agents = Table(
    "greenroom_org_agents",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("json", Text, nullable=False),
    Column("deleted_at", Double),
)

conversations = Table(
    "greenroom_org_conversations",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("status", String, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("json", Text, nullable=False),
    Index("greenroom_org_conversations_by_status", "status"),
    Index("greenroom_org_conversations_by_time", "tenant", "updated_at", "id"),
)

messages = Table(
    "greenroom_org_messages",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("conversation", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("turn", String, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("json", Text, nullable=False),
    Index("greenroom_org_messages_by_turn", "tenant", "conversation", "turn"),
    Index("greenroom_org_messages_by_revision", "tenant", "conversation", "revision"),
)

COMPONENT = Component("org", metadata, Path(__file__).with_name("migrations"))
