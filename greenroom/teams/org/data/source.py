"""Where organization data comes from. An organization is a tenant."""

import asyncio
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Protocol, runtime_checkable

from greenroom.teams.org.data.record import Record
from greenroom.teams.org.data.scopes import DataScope

Records = Mapping[str, Sequence[Record]]
"""Records by the name of their scope."""


class OrgData(Protocol):
    """A source of records. A host implements it to answer from its own database."""

    async def load(self, organization: str, scopes: Sequence[DataScope]) -> Records:
        """The organization's records in these scopes. A scope that has none may be left out."""


@runtime_checkable
class VersionedOrgData(OrgData, Protocol):
    """A source with a version, which lets briefings and findings be cached."""

    async def version(self, organization: str) -> Hashable | None:
        """A cheap value that is new after every change to the records. `None` keeps nothing."""


@runtime_checkable
class WritableOrgData(OrgData, Protocol):
    """A source that accepts imports."""

    async def update(
        self, organization: str, scopes: Sequence[DataScope], change: Callable[[Records], Records]
    ) -> None:
        """Load these scopes, call `change` in a thread, and replace each scope that it returns.

        No other update may come between, and an error changes nothing. `change` has no side
        effects, so it may be called again after a conflict.
        """


class MemoryOrgData:
    """Keeps records until the process ends, as in `MemoryOrgData({"acme": sample_company()})`."""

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
            changed = await asyncio.to_thread(change, await self.load(organization, scopes))
            self._organizations[organization] = {
                **self._organizations.get(organization, {}),
                **changed,
            }
