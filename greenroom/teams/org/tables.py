"""These are the team's tables, and the transactions on one organization's rows.

All tables are declared here, because a tenant is erased from those listed.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    select,
    union,
)

from greenroom import check_name
from greenroom.store import Component, Database

T = TypeVar("T")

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

# A row is a scope as it was before an import replaced it, compressed. The oldest rows can go
# without harm to the others, and the current records need none.
versions = Table(
    "greenroom_org_versions",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("scope", String, primary_key=True),
    Column("json", Text, nullable=False),
    Column("replaced", LargeBinary, nullable=False),
)

# When each organization is next checked for alerts, what the last check saw, and its settings.
monitors = Table(
    "greenroom_org_monitors",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("due_at", Double, nullable=False),
    Column("wakes", Integer, nullable=False),
    Column("leased_until", Double),
    Column("settings", Text),
    Column("state", Text),
    Index("greenroom_org_monitors_by_due", "due_at"),
)


def _numbered_documents(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("tenant", String, primary_key=True),
        Column("id", String, primary_key=True),
        Column("number", Integer, nullable=False),
        Column("status", String, nullable=False),
        Column("json", Text, nullable=False),
        Index(f"{name}_by_number", "tenant", "number"),
    )


alerts = _numbered_documents("greenroom_org_alerts")
recommendations = _numbered_documents("greenroom_org_recommendations")

agents = Table(
    "greenroom_org_agents",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("json", Text, nullable=False),
    Column("deleted_at", Double),
)

conversations = Table(
    "greenroom_org_conversations",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("status", String, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("json", Text, nullable=False),
    Index("greenroom_org_conversations_by_status", "status"),
    Index("greenroom_org_conversations_by_time", "tenant", "updated_at", "id"),
)

messages = Table(
    "greenroom_org_messages",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("conversation", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("turn", String, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("json", Text, nullable=False),
    Index("greenroom_org_messages_by_turn", "tenant", "conversation", "turn"),
    Index("greenroom_org_messages_by_revision", "tenant", "conversation", "revision"),
)

COMPONENT = Component("org", metadata, Path(__file__).with_name("migrations"))


async def read(database: Database, organization: str, work: Callable[[Connection], T]) -> T:
    check_name("an organization", organization)
    await database.install(COMPONENT)
    return await database.read(work)


async def write(
    database: Database, table: Table, key: tuple[str, ...], work: Callable[[Connection], T]
) -> T:
    """Call `work` while no process can write under `key`, which starts with the organization."""

    def locked(connection: Connection) -> T:
        database.lock(connection, table.name, *key)
        return work(connection)

    check_name("an organization", key[0])
    await database.install(COMPONENT)
    return await database.write(locked)


def upsert(database: Database, connection: Connection, table: Table, **row: Any) -> None:
    changed = {name: value for name, value in row.items() if name not in table.primary_key}
    insert = database.insert(table).values(row)
    connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed))


def organizations(connection: Connection) -> list[str]:
    used = (select(table.c.tenant) for table in (agents, conversations, records, monitors))
    return sorted(connection.scalars(union(*used)))


def wake_monitor(database: Database, connection: Connection, organization: str) -> None:
    """Within a write: have some process check the organization for alerts at once."""
    connection.execute(
        database.insert(monitors)
        .values(tenant=organization, due_at=0, wakes=1)
        .on_conflict_do_update(
            index_elements=monitors.primary_key, set_={"due_at": 0, "wakes": monitors.c.wakes + 1}
        )
    )
