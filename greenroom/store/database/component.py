"""A component is a set of tables with migrations of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import (
    Column,
    Connection,
    Integer,
    MetaData,
    String,
    Table,
    column,
    delete,
    insert,
    inspect,
    select,
    table,
    tuple_,
)

from greenroom.base.errors import InvalidInput, StoreError

# Kept in the database, so that a process which never loaded a component still erases its rows.
_tenant_tables = Table(
    "greenroom_tenant_tables",
    MetaData(),
    Column("component", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("name", String, nullable=False),
)


@dataclass(frozen=True, slots=True)
class Component:
    """A component is a set of tables that are migrated together.

    `migrations` is a folder of Alembic revisions named `0001_what_it_does.py` and so on. Each sets
    `revision` to its four digits and `down_revision` to the previous ones, or `None`, and has an
    `upgrade(op)` that is given Alembic's `Operations`.

    Erasing a tenant deletes its rows from each of `tables` that has a column named `tenant`.
    """

    name: str
    tables: MetaData
    migrations: Path

    @property
    def revisions(self) -> list[str]:
        """Told by the files' names, because importing Alembic would slow every start."""
        found = sorted(path.name[:4] for path in self.migrations.glob("[0-9][0-9][0-9][0-9]*.py"))
        if not found:
            raise InvalidInput(f"{self.migrations} has no migration named like 0001_tables.py")
        return found

    @property
    def version_table(self) -> str:
        return f"greenroom_{self.name}_version"


def is_current(connection: Connection, component: Component, store: str) -> bool:
    """Raises if the tables were written by a later version."""
    if not inspect(connection).has_table(component.version_table):
        return False
    found = connection.scalar(select(table(component.version_table, column("version_num"))))
    known = component.revisions
    if found is not None and found not in known:
        raise StoreError(
            f"the store {store} was written by a newer version: its {component.name} tables are at "
            f"revision {found}, and this version knows up to {known[-1]}. Upgrade Greenroom"
        )
    return bool(found == known[-1])


def migrate(connection: Connection, component: Component) -> None:
    from alembic.operations import Operations
    from alembic.runtime.migration import MigrationContext, MigrationStep
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(component.migrations, version_locations=[component.migrations])

    def steps(current: tuple[str, ...], _: object) -> list[MigrationStep]:
        due = reversed(list(scripts.iterate_revisions("heads", current, implicit_base=True)))
        return [MigrationStep.upgrade_from_script(scripts.revision_map, each) for each in due]

    options = {"version_table": component.version_table, "fn": steps, "transactional_ddl": True}
    context = MigrationContext.configure(connection, opts=options)
    # Passed in, since the usual `alembic.op` is one global for all threads.
    context.run_migrations(op=Operations(context))
    _register(connection, component)


def tenant_tables(connection: Connection) -> list[tuple[str, list[str]]]:
    """Return each table that has tenants' rows, in the order of erasing, with its key's columns."""
    inspector = inspect(connection)
    row_id = "rowid" if connection.dialect.name == "sqlite" else "ctid"
    return [
        (name, inspector.get_pk_constraint(name)["constrained_columns"] or [row_id])
        for name in _names(connection)
    ]


def erase_rows(tenant: str, name: str, key: list[str], count: int, connection: Connection) -> int:
    """Delete up to `count` of a tenant's rows from one table, and return how many there were."""
    rows = table(name, *map(column, {"tenant", *key}))
    found = rows.alias()
    some = select(*found.c[tuple(key)]).where(found.c.tenant == tenant).limit(count)
    # The tenant is not named again, or SQLite would walk all its rows to find these.
    return connection.execute(delete(rows).where(tuple_(*rows.c[tuple(key)]).in_(some))).rowcount


def erase_tenant(connection: Connection, tenant: str) -> None:
    for name in _names(connection):
        rows = table(name, column("tenant"))
        connection.execute(delete(rows).where(rows.c.tenant == tenant))


def _names(connection: Connection) -> Sequence[str]:
    if not inspect(connection).has_table(_tenant_tables.name):
        return []
    ordered = select(_tenant_tables.c.name).order_by(*_tenant_tables.primary_key)
    return connection.scalars(ordered).all()


def _register(connection: Connection, component: Component) -> None:
    _tenant_tables.create(connection, checkfirst=True)
    connection.execute(delete(_tenant_tables).where(_tenant_tables.c.component == component.name))
    for position, each in enumerate(reversed(component.tables.sorted_tables)):
        if "tenant" in each.c:
            row = {"component": component.name, "position": position, "name": each.name}
            connection.execute(insert(_tenant_tables), row)
