"""Keep each tenant's schedules."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, Index, String, Text

revision = "0001"
down_revision = None


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_schedules",
        Column("tenant", String, primary_key=True),
        Column("id", String, primary_key=True),
        Column("agent", String, nullable=False),
        Column("next_at", Double, nullable=False),
        Column("json", Text, nullable=False),
        Index("greenroom_schedules_by_time", "next_at"),
    )
