"""Keep what the model is shown after compaction beside a session's whole history."""

from alembic.operations import Operations
from sqlalchemy import Column, Text

revision = "0003"
down_revision = "0002"


def upgrade(op: Operations) -> None:
    op.add_column("greenroom_turns", Column("context", Text))
