"""Keep what recovery decides by: what a run requires, its owners' deaths, and its lost usage."""

import json

from alembic.operations import Operations
from sqlalchemy import Column, Integer, Text, text

revision = "0002"
down_revision = "0001"


def upgrade(op: Operations) -> None:
    op.add_column("greenroom_runs", Column("deaths", Integer, nullable=False, server_default="0"))
    op.add_column("greenroom_runs", Column("lost_usage", Text))
    op.add_column("greenroom_runs", Column("requires", Text))
    connection = op.get_bind()
    unfinished = text("SELECT number, details FROM greenroom_runs WHERE ended_at IS NULL")
    rows = [
        {"number": number, "requires": json.dumps(json.loads(details)["requires"])}
        for number, details in connection.execute(unfinished)
    ]
    if rows:
        fill = text("UPDATE greenroom_runs SET requires = :requires WHERE number = :number")
        connection.execute(fill, rows)
