"""Organization data comes from a source. An organization is a tenant."""

import asyncio
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Protocol, runtime_checkable

from greenroom.base.fairness import to_thread
from greenroom.teams.org.data.record import Record
from greenroom.teams.org.data.scopes import DataScope

Records = Mapping[str, Sequence[Record]]
"""Records by the name of their scope."""


class OrgData(Protocol):
    """This is a source of records. A host implements it to answer from its own database."""

    async def load(self, organization: str, scopes: Sequence[DataScope]) -> Records:
        """The organization's records in these scopes. A scope that has none may be left out."""


@runtime_checkable
class VersionedOrgData(OrgData, Protocol):
    """This source has a version, which lets briefings and findings be cached."""

    async def version(self, organization: str) -> Hashable | None:
        """A cheap value that is new after every change to the records. `None` keeps nothing."""


@runtime_checkable
class WritableOrgData(OrgData, Protocol):
    """This source accepts imports."""

    async def update(
        self, organization: str, scopes: Sequence[DataScope], change: Callable[[Records], Records]
    ) -> None:
        """Load these scopes, call `change` in a thread, and replace each scope that it returns.

        No other update may come between, and an error changes nothing. `change` has no side
        effects, so it may be called again after a conflict.
        """


@dataclass(frozen=True, slots=True)
class DataVersion:
    """A version is one import that changed an organization's records."""

    number: int
    at: datetime
    """The time that the data describes."""
    previous_at: datetime | None
    """That of the data which it replaced, or `None` if that was stored with no date."""
    by: str | None
    scopes: tuple[str, ...]
    is_sample: bool = False


class FreshStart(dict[str, Sequence[Record]]):
    """An update returns these records to discard the history along with what was stored."""


@runtime_checkable
class HistoricalOrgData(VersionedOrgData, WritableOrgData, Protocol):
    """This source keeps earlier versions, from which changes and trends are computed."""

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
        """Like `WritableOrgData.update`, and add a version if any record changed."""

    async def history(self, organization: str) -> Sequence[DataVersion]:
        """The versions that are kept, oldest first."""

    async def load_before(
        self, organization: str, scopes: Sequence[DataScope], number: int
    ) -> Records:
        """The records just before this version. Past the last, they are the current ones."""

    async def undo(self, organization: str, number: int | None = None) -> DataVersion:
        """Take back the last version, and return it. `Conflict` if it is not `number`."""


class MemoryOrgData:
    """This keeps records until the process ends: `MemoryOrgData({"acme": sample_company()})`."""

    def __init__(self, organizations: Mapping[str, Records] | None = None) -> None:
        self._organizations = dict(organizations or {})
        self._updating = asyncio.Lock()

    async def load(self, organization: str, scopes: Sequence[DataScope]) -> Records:
        records = self._organizations.get(organization, {})
        return {scope.name: tuple(records.get(scope.name, ())) for scope in scopes}

    async def update(
        self, organization: str, scopes: Sequence[DataScope], change: Callable[[Records], Records]
    ) -> None:
        async with self._updating:
            changed = await to_thread(change, await self.load(organization, scopes))
            self._organizations[organization] = {
                **self._organizations.get(organization, {}),
                **changed,
            }
