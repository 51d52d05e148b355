"""Keep earlier versions of records, alerts and recommendations."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, Index, Integer, LargeBinary, String, Text

revision = "0002"
down_revision = "0001"


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_org_versions",
        Column("tenant", String, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("scope", String, primary_key=True),
        Column("json", Text, nullable=False),
        Column("replaced", LargeBinary, nullable=False),
    )
    op.create_table(
        "greenroom_org_monitors",
        Column("tenant", String, primary_key=True),
        Column("due_at", Double, nullable=False),
        Column("wakes", Integer, nullable=False),
        Column("leased_until", Double),
        Column("settings", Text),
        Column("state", Text),
        Index("greenroom_org_monitors_by_due", "due_at"),
    )
    for name in ("greenroom_org_alerts", "greenroom_org_recommendations"):
        op.create_table(
            name,
            Column("tenant", String, primary_key=True),
            Column("id", String, primary_key=True),
            Column("number", Integer, nullable=False),
            Column("status", String, nullable=False),
            Column("json", Text, nullable=False),
            Index(f"{name}_by_number", "tenant", "number"),
        )
    op.execute(
        "INSERT INTO greenroom_org_monitors (tenant, due_at, wakes) "
        "SELECT DISTINCT tenant, 0, 0 FROM greenroom_org_records"
    )
