"""`History` is one reader's view of an organization's earlier versions.

Only records are stored. Their findings are computed again, on their own date, from the scopes and
pay that the reader may see. So history can show a reader nothing that the present could not.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from greenroom import InvalidInput
from greenroom.base.fairness import to_thread
from greenroom.teams.org.context.changes import Changes, ImportChanges, record_changes, trends
from greenroom.teams.org.context.findings import Finding, Snapshot
from greenroom.teams.org.data.record import moment_of
from greenroom.teams.org.data.source import DataVersion

MAX_POINTS = 14
"""The most versions in a trend, which is a quarter of weekly imports. More are sampled evenly."""


@dataclass(frozen=True, slots=True)
class History:
    """This compares the versions that changed a reader's scopes."""

    versions: Sequence[DataVersion]
    before: Callable[[int, date], Awaitable[Snapshot]]
    """Gives the data just before a version, as seen on a day."""
    find: Callable[[Snapshot], list[Finding]]

    def within(self, since: date | None, until: date | None) -> list[DataVersion]:
        """Both ends count, and a date stands for its whole day."""
        start = since and moment_of(since)
        end = until and moment_of(until)
        if end and not isinstance(until, datetime):
            end += timedelta(days=1, microseconds=-1)
        if start and end and start > end:
            raise InvalidInput(f"since ({since}) is after until ({until})")
        return [each for each in self.versions if (start or each.at) <= each.at <= (end or each.at)]

    async def of_import(self, version: DataVersion) -> ImportChanges:
        changes = await self._compare(
            await self._replaced_by(version), version.previous_at, [version]
        )
        return ImportChanges(**dict(changes), number=version.number, by=version.by)

    async def of_period(self, versions: Sequence[DataVersion]) -> Changes:
        """Where the period holds the first data, it starts from that and not from nothing."""
        if not versions:
            return Changes()
        first, start = await self._replaced_by(versions[0]), versions[0].previous_at
        if not any(first.records.values()):
            first, start, versions = await self._made_by(versions[0]), versions[0].at, versions[1:]
        return await self._compare(first, start, versions) if versions else Changes(start=start)

    async def _compare(
        self, first: Snapshot, start: datetime | None, versions: Sequence[DataVersion]
    ) -> Changes:
        found, last = [(start, await to_thread(self.find, first))], first
        for version in _sampled(versions, MAX_POINTS - 1):
            last = await self._made_by(version)
            found.append((version.at, await to_thread(self.find, last)))
        return Changes(
            start=start,
            end=versions[-1].at,
            findings=await to_thread(trends, found),
            records=await to_thread(record_changes, first, last),
        )

    def _replaced_by(self, version: DataVersion) -> Awaitable[Snapshot]:
        return self.before(version.number, (version.previous_at or version.at).date())

    def _made_by(self, version: DataVersion) -> Awaitable[Snapshot]:
        return self.before(version.number + 1, version.at.date())


def _sampled(versions: Sequence[DataVersion], most: int) -> Sequence[DataVersion]:
    if len(versions) <= most:
        return versions
    return [versions[step * len(versions) // most - 1] for step in range(1, most + 1)]
