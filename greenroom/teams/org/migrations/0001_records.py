"""Keep each organization's records."""

from alembic.operations import Operations
from sqlalchemy import Column, String, Text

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
