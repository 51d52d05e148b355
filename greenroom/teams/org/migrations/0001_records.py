"""Keep each organization's records, agents and conversations."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, Index, Integer, String, Text

revision = "0001"
down_revision = None


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_org_records",
        Column("tenant", String, primary_key=True),
        Column("scope", String, primary_key=True),
        Column("revision", String, nullable=False),
        Column("json", Text, nullable=False),
    )
    op.create_table(
        "greenroom_org_agents",
        Column("tenant", String, primary_key=True),
        Column("id", String, primary_key=True),
        Column("json", Text, nullable=False),
        Column("deleted_at", Double),
    )
    op.create_table(
        "greenroom_org_conversations",
        Column("tenant", String, primary_key=True),
        Column("id", String, primary_key=True),
        Column("status", String, nullable=False),
        Column("updated_at", Double, nullable=False),
        Column("json", Text, nullable=False),
        Index("greenroom_org_conversations_by_status", "status"),
        Index("greenroom_org_conversations_by_time", "tenant", "updated_at", "id"),
    )
    op.create_table(
        "greenroom_org_messages",
        Column("tenant", String, primary_key=True),
        Column("conversation", String, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("turn", String, nullable=False),
        Column("revision", Integer, nullable=False),
        Column("json", Text, nullable=False),
        Index("greenroom_org_messages_by_turn", "tenant", "conversation", "turn"),
        Index("greenroom_org_messages_by_revision", "tenant", "conversation", "revision"),
    )
