"""This module keeps organization data in the store, with its earlier versions."""

import json
import secrets
import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from sqlalchemy import Connection, delete, func, insert, select

from greenroom import Clock, Conflict, InvalidInput, StoreError
from greenroom.base.fairness import to_thread
from greenroom.store import Database
from greenroom.teams.org.data.record import Record, moment_of
from greenroom.teams.org.data.scopes import DataScope
from greenroom.teams.org.data.source import DataVersion, FreshStart, Records
from greenroom.teams.org.models import now
from greenroom.teams.org.tables import read, records, versions, wake_monitor, write

MAX_VERSIONS = 200
MAX_HISTORY_BYTES = 64 << 20

_EMPTY = "[]"
_VERSION = TypeAdapter(DataVersion)


@dataclass(frozen=True, slots=True)
class _Update:
    """This is what one import writes, prepared outside the transaction."""

    documents: Mapping[str, str]
    """The new JSON of each scope."""
    replaced: Mapping[str, bytes]
    """The compressed old JSON of each scope whose records differ, other than in their order."""
    is_fresh_start: bool


class SqlOrgData:
    """This keeps records and their history in a database: `SqlOrgData(Database("my.db"))`.

    The database's `erase_tenant` deletes an organization's.
    """

    def __init__(self, database: Database, *, clock: Clock | None = None) -> None:
        self._database = database
        self._clock = clock or Clock()

    async def load(self, organization: str, scopes: Sequence[DataScope]) -> Records:
        work = partial(_documents, organization, [scope.name for scope in scopes])
        return await to_thread(_parse_all, scopes, await read(self._database, organization, work))

    async def version(self, organization: str) -> Hashable | None:
        revisions = await read(self._database, organization, partial(_revisions, organization))
        return frozenset(revisions.items()) or None  # Having none can come round again.

    async def update(
        self,
        organization: str,
        scopes: Sequence[DataScope],
        change: Callable[[Records], Records],
        *,
        as_of: date | None = None,
        by: str | None = None,
        is_sample: bool = False,
    ) -> None:
        present = now(self._clock)
        dated = None if as_of is None else moment_of(as_of)
        # East of Greenwich, today begins before it does in UTC.
        if dated and not datetime(1970, 1, 2, tzinfo=UTC) < dated <= present + timedelta(hours=14):
            raise InvalidInput(f"an import is dated from 1970 to today, not {dated:%Y-%m-%d}")

        def look(connection: Connection) -> tuple[dict[str, str], dict[str, str]]:
            return _revisions(organization, connection), _documents(organization, None, connection)

        def store(seen: Mapping[str, str], update: _Update, connection: Connection) -> bool:
            if _revisions(organization, connection) != seen:
                return False
            if update.is_fresh_start:
                connection.execute(delete(versions).where(versions.c.tenant == organization))
            if update.replaced:
                last = next(reversed(_history(organization, connection)), None)
                version = DataVersion(
                    last.number + 1 if last else 1,
                    _time_after(last, dated, present),
                    last.at if last else None,
                    by,
                    tuple(update.replaced),
                    is_sample,
                )
                _add_version(organization, version, update.replaced, connection)
            self._replace(organization, update.documents, connection)
            return True

        # `change` may take seconds, for which SQLite's one write lock would hold up every run.
        # So it runs unlocked, and again if another update got in first.
        while True:
            seen, documents = await read(self._database, organization, look)
            update = await to_thread(_apply, change, scopes, documents)
            work = partial(store, seen, update)
            if not update.documents or await write(self._database, records, (organization,), work):
                return

    async def history(self, organization: str) -> Sequence[DataVersion]:
        return await read(self._database, organization, partial(_history, organization))

    async def load_before(
        self, organization: str, scopes: Sequence[DataScope], number: int
    ) -> Records:
        def work(connection: Connection) -> dict[str, str]:
            replaced = {
                scope.name: connection.scalar(
                    select(versions.c.replaced)
                    .where(versions.c.tenant == organization, versions.c.scope == scope.name)
                    .where(versions.c.number >= number)
                    .order_by(versions.c.number)
                    .limit(1)
                )
                for scope in scopes
            }
            old = {name: zlib.decompress(data).decode() for name, data in replaced.items() if data}
            return old | _documents(organization, list(replaced.keys() - old), connection)

        return await to_thread(_parse_all, scopes, await read(self._database, organization, work))

    async def undo(self, organization: str, number: int | None = None) -> DataVersion:
        def work(connection: Connection) -> DataVersion:
            last = next(reversed(_history(organization, connection)), None)
            if last is None:
                raise Conflict("there is no import to undo")
            if number not in (None, last.number):
                raise Conflict(f"only the last import can be undone, which is {last.number}")
            rows = connection.execute(
                delete(versions)
                .where(versions.c.tenant == organization, versions.c.number == last.number)
                .returning(versions.c.scope, versions.c.replaced)
            )
            old = {scope: zlib.decompress(data).decode() for scope, data in rows}
            self._replace(organization, old, connection)
            return last

        return await write(self._database, records, (organization,), work)

    def _replace(
        self, organization: str, documents: Mapping[str, str], connection: Connection
    ) -> None:
        connection.execute(
            delete(records).where(records.c.tenant == organization, records.c.scope.in_(documents))
        )
        common = {"tenant": organization, "revision": secrets.token_hex(8)}
        rows = [{**common, "scope": scope, "json": text} for scope, text in documents.items()]
        connection.execute(insert(records), rows)
        wake_monitor(self._database, connection, organization)


def _revisions(organization: str, connection: Connection) -> dict[str, str]:
    query = select(records.c.scope, records.c.revision).where(records.c.tenant == organization)
    return {row.scope: row.revision for row in connection.execute(query)}


def _documents(
    organization: str, scopes: Sequence[str] | None, connection: Connection
) -> dict[str, str]:
    query = select(records.c.scope, records.c.json).where(records.c.tenant == organization)
    if scopes is not None:
        query = query.where(records.c.scope.in_(scopes))
    return {row.scope: row.json for row in connection.execute(query)}


def _history(organization: str, connection: Connection) -> list[DataVersion]:
    query = select(versions.c.number, versions.c.json).where(versions.c.tenant == organization)
    rows = connection.execute(query.distinct().order_by(versions.c.number))
    return [_VERSION.validate_json(row.json) for row in rows]


def _time_after(last: DataVersion | None, dated: datetime | None, now: datetime) -> datetime:
    if last is None:
        return dated or now
    if dated and dated.date() < last.at.date():
        raise InvalidInput(
            f"the last import is dated {last.at:%Y-%m-%d}, so this one cannot be dated "
            f"{dated:%Y-%m-%d}. Import the oldest data first, or undo the later imports"
        )
    return max(dated or now, last.at)


def _add_version(
    organization: str, version: DataVersion, replaced: Mapping[str, bytes], connection: Connection
) -> None:
    """Then delete the oldest versions that are over a limit. The new one always stays."""
    common = {"tenant": organization, "number": version.number, "json": to_json(version).decode()}
    rows = [{**common, "scope": scope, "replaced": old} for scope, old in replaced.items()]
    connection.execute(insert(versions), rows)
    ours = versions.c.tenant == organization
    sizes = select(versions.c.number, func.sum(func.length(versions.c.replaced))).where(ours)
    newest_first = sizes.group_by(versions.c.number).order_by(versions.c.number.desc())
    total = 0
    for kept, (number, size) in enumerate(connection.execute(newest_first).all()):
        total += size
        if kept and (kept >= MAX_VERSIONS or total > MAX_HISTORY_BYTES):
            connection.execute(delete(versions).where(ours, versions.c.number <= number))
            return


def _apply(
    change: Callable[[Records], Records], scopes: Sequence[DataScope], stored: Mapping[str, str]
) -> _Update:
    changed = change(_parse_all(scopes, stored))
    is_fresh_start = isinstance(changed, FreshStart)
    documents = {scope: to_json(list(new)).decode() for scope, new in changed.items()}
    old = {scope: _EMPTY if is_fresh_start else stored.get(scope, _EMPTY) for scope in documents}
    replaced = {
        scope: zlib.compress(old[scope].encode())
        for scope in documents
        if _unordered(old[scope]) != _unordered(documents[scope])
    }
    return _Update(documents, replaced, is_fresh_start)


def _unordered(document: str) -> dict[str, object]:
    """Without empty fields, which a record stored before a column was added does not have."""
    return {
        item["id"]: {field: value for field, value in item.items() if value not in (None, [])}
        for item in json.loads(document)
    }


def _parse_all(scopes: Sequence[DataScope], documents: Mapping[str, str]) -> Records:
    return {scope.name: _parse(scope, documents.get(scope.name)) for scope in scopes}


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
