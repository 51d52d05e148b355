"""Keep the messages that are sent to runs."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, Text, false

revision = "0004"
down_revision = "0003"

Serial = BigInteger().with_variant(Integer, "sqlite")


def upgrade(op: Operations) -> None:
    has_input = Column("has_input", Boolean, nullable=False, server_default=false())
    op.add_column("greenroom_runs", has_input)
    run = ForeignKey("greenroom_runs.number", ondelete="CASCADE")
    op.create_table(
        "greenroom_inbox",
        Column("number", Serial, primary_key=True),
        Column("run", BigInteger, run, nullable=False),
        Column("id", Text, nullable=False),
        Column("agent_path", Text),
        Column("message", Text),
    )
    op.create_index("greenroom_inbox_by_run", "greenroom_inbox", ["run", "id"], unique=True)
    op.create_index("greenroom_inbox_by_id", "greenroom_inbox", ["id"])
