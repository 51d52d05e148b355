"""Keep the notes that are remembered about each subject."""

from alembic.operations import Operations
from sqlalchemy import Column, String, Text

revision = "0001"
down_revision = None


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_memories",
        Column("tenant", String, primary_key=True),
        Column("subject", String, primary_key=True),
        Column("notes", Text, nullable=False),
    )
