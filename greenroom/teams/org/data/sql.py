"""Organization data in the store."""

import asyncio
import secrets
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from sqlalchemy import Connection, delete, insert, select

from greenroom import StoreError, check_name
from greenroom.store import Database
from greenroom.teams.org.data.record import Record
from greenroom.teams.org.data.scopes import DataScope
from greenroom.teams.org.data.source import Records
from greenroom.teams.org.tables import COMPONENT, records


class SqlOrgData:
    """Keeps records in a `Database`, whose `erase_tenant` deletes an organization's."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, organization: str, scopes: Sequence[DataScope]) -> Records:
        return (await self._load(organization, scopes))[1]

    async def version(self, organization: str) -> Hashable | None:
        await self._prepare(organization)
        revisions = await self._database.read(partial(_revisions, organization=organization))
        return frozenset(revisions.items()) or None  # Having none can come round again.

    async def update(
        self, organization: str, scopes: Sequence[DataScope], change: Callable[[Records], Records]
    ) -> None:
        # `change` may take seconds, for which SQLite's one write lock would hold up every run.
        # So it runs unlocked, and again if another update got in first.
        while True:
            seen, stored = await self._load(organization, scopes)
            documents = await asyncio.to_thread(_dump, change, stored)
            replace = partial(self._replace, organization, seen, documents)
            if not documents or await self._database.write(replace):
                return

    async def _prepare(self, organization: str) -> None:
        check_name("an organization", organization)
        await self._database.install(COMPONENT)

    async def _load(
        self, organization: str, scopes: Sequence[DataScope]
    ) -> tuple[dict[str, str], Records]:
        await self._prepare(organization)
        wanted = select(records.c.scope, records.c.json).where(
            records.c.tenant == organization, records.c.scope.in_([scope.name for scope in scopes])
        )

        def read(connection: Connection) -> tuple[dict[str, str], dict[str, str]]:
            documents = {row.scope: row.json for row in connection.execute(wanted)}
            return _revisions(connection, organization), documents

        revisions, documents = await self._database.read(read)
        return revisions, await asyncio.to_thread(
            lambda: {scope.name: _parse(scope, documents.get(scope.name)) for scope in scopes}
        )

    def _replace(
        self,
        organization: str,
        seen: Mapping[str, str],
        documents: Mapping[str, str],
        connection: Connection,
    ) -> bool:
        self._database.lock(connection, records.name, organization)
        if _revisions(connection, organization) != seen:
            return False
        connection.execute(
            delete(records).where(records.c.tenant == organization, records.c.scope.in_(documents))
        )
        common = {"tenant": organization, "revision": secrets.token_hex(8)}
        rows = [{**common, "scope": scope, "json": json} for scope, json in documents.items()]
        connection.execute(insert(records), rows)
        return True


def _revisions(connection: Connection, organization: str) -> dict[str, str]:
    query = select(records.c.scope, records.c.revision).where(records.c.tenant == organization)
    return {row.scope: row.revision for row in connection.execute(query)}


def _dump(change: Callable[[Records], Records], stored: Records) -> dict[str, str]:
    return {scope: to_json(list(new)).decode() for scope, new in change(stored).items()}


def _parse(scope: DataScope, document: str | None) -> tuple[Record, ...]:
    if document is None:
        return ()
    adapter: TypeAdapter[tuple[Record, ...]] = TypeAdapter(tuple[scope.model, ...])  # type: ignore[name-defined]
    try:
        # A host's columns are no concern of a reader that has only the built-in model.
        return adapter.validate_json(document, extra="ignore")
    except ValidationError as error:
        first = error.errors()[0]
        raise StoreError(
            f"the stored {scope.name} do not fit {scope.model.__name__}: "
            f"{'.'.join(map(str, first['loc']))}: {first['msg']}. A new field needs a default"
        ) from None
