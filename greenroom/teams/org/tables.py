"""This team's tables. All are declared here, because a tenant is erased from those listed."""

from pathlib import Path

from sqlalchemy import Column, MetaData, String, Table, Text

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

COMPONENT = Component("org", metadata, Path(__file__).with_name("migrations"))
