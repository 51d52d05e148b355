"""Keep the runs that hibernating agents wait for."""

from alembic.operations import Operations
from sqlalchemy import Column, String

revision = "0002"
down_revision = "0001"


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_agent_waits",
        Column("tenant", String, primary_key=True),
        Column("agent_id", String, primary_key=True),
        Column("run_id", String, primary_key=True),
    )
