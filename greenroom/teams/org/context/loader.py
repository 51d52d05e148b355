"""Agents read all organization data through the loader."""

import copy
from collections.abc import Callable, Coroutine, Hashable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from types import MappingProxyType
from typing import Any, Self, TypeVar

from greenroom import Clock, Conflict, InvalidInput, NotFound, Tool
from greenroom.base.checks import PositiveCount, check
from greenroom.base.fairness import TenantSlots
from greenroom.teams.org.context.briefing import Briefing, brief, summarise
from greenroom.teams.org.context.builtin import BUILT_IN_CHECKS
from greenroom.teams.org.context.cache import Cache
from greenroom.teams.org.context.causes import Causes, Explanation
from greenroom.teams.org.context.changes import Changes, ImportChanges, trends
from greenroom.teams.org.context.findings import Check, Finding, Snapshot, Thresholds, urgency
from greenroom.teams.org.context.graph import Graph, listed
from greenroom.teams.org.context.history import History
from greenroom.teams.org.context.impact import Impact, affected, find_record, without
from greenroom.teams.org.context.text import CountTokens, estimate_tokens
from greenroom.teams.org.context.tools import OrgTools, ScopesOf, SeesPay
from greenroom.teams.org.data.cells import fold
from greenroom.teams.org.data.record import Record, day_of, pay_fields
from greenroom.teams.org.data.scopes import DataScope, all_scopes
from greenroom.teams.org.data.source import HistoricalOrgData, OrgData, Records, VersionedOrgData

T = TypeVar("T")
Scopes = Iterable[str] | None
"""The names of the scopes that a reader has. `None` stands for all."""

_KEPT_BRIEFINGS = 1000
_KEPT_RESULTS = 32  # Fewer, because no budget bounds their size.
_MAX_EXPLAINED = 5
_DAYS_OF_CAUSES = 30


class ContextLoader:
    """This gives a reader the briefing, findings, history and tools of its own scopes only.

    `ContextLoader(data).briefing("acme", ["resources"])` gives text for a prompt.
    """

    def __init__(
        self,
        data: OrgData,
        *,
        extra_scopes: Iterable[DataScope] = (),
        extra_checks: Iterable[Check] = (),
        thresholds: Thresholds | None = None,
        count_tokens: CountTokens = estimate_tokens,
        clock: Clock | None = None,
    ) -> None:
        self.data = data
        self.scopes: Mapping[str, DataScope] = MappingProxyType(all_scopes(extra_scopes))
        self.checks = MappingProxyType({c.kind: c for c in (*BUILT_IN_CHECKS, *extra_checks)})
        self.count_tokens = count_tokens
        self._thresholds = thresholds or Thresholds()
        self._clock = clock or Clock()
        self._shows_pay = True
        self._threads = TenantSlots(2)
        self._briefings: Cache[Briefing] = Cache(_KEPT_BRIEFINGS)
        self._findings: Cache[list[Finding]] = Cache(_KEPT_RESULTS)
        self._periods: Cache[Changes] = Cache(_KEPT_RESULTS)
        for each in self.checks.values():
            self.resolve(each.scopes)

    def without_pay(self) -> Self:
        """A view in which pay is empty before any check, tool or comparison sees the records."""
        view = copy.copy(self)
        view._shows_pay = False
        return view

    async def briefing(
        self, organization: str, scopes: Iterable[str], *, max_tokens: int = 4000
    ) -> Briefing:
        """A specialist's context: health signals, last week's changes and the records that fit."""
        names = tuple(self.resolve(scopes))

        async def write() -> Briefing:
            org = await self.snapshot(organization, names)
            recent = await self._recent(organization, names, days=7)
            return await self._threads.in_thread(
                organization,
                lambda: brief(org, self._find(org), recent.lines(), max_tokens, self.count_tokens),
            )

        return await self._cached(self._briefings, organization, (names, max_tokens), write)

    async def summary(self, organization: str, *, max_tokens: int = 500) -> Briefing:
        """A custom agent's context: how many records and findings there are, and no more."""

        async def write() -> Briefing:
            org = await self.snapshot(organization, self.scopes)
            return await self._threads.in_thread(
                organization, lambda: summarise(org, self._find(org), max_tokens, self.count_tokens)
            )

        return await self._cached(self._briefings, organization, max_tokens, write)

    async def health_signals(
        self, organization: str, scopes: Scopes = None, *, kind: str | None = None
    ) -> list[Finding]:
        """The findings that these scopes (by default, all) allow, most severe first."""
        names = self._names(scopes)

        async def find() -> list[Finding]:
            org = await self.snapshot(organization, names)
            return await self._threads.in_thread(organization, self._find, org, kind)

        return list(await self._cached(self._findings, organization, (names, kind), find))

    async def findings_about(
        self, organization: str, subject: str, scopes: Scopes = None, *, kind: str | None = None
    ) -> list[Finding]:
        """The findings that have this key or subject, or else a subject that holds its words."""
        found, wanted = await self.health_signals(organization, scopes, kind=kind), fold(subject)
        exact = [each for each in found if each.key == subject or fold(each.subject) == wanted]
        if matching := exact or [each for each in found if wanted and wanted in fold(each.subject)]:
            return matching
        known = listed(dict.fromkeys(each.subject for each in found), 20) or "nothing"
        raise NotFound(f"there is no finding about {subject!r:.80}; there are some about: {known}")

    async def changes(
        self,
        organization: str,
        scopes: Scopes = None,
        *,
        since: date | None = None,
        until: date | None = None,
        before: int | None = None,
        limit: int = 20,
    ) -> list[ImportChanges]:
        """What each import changed, newest first. For more, give the last `number` as `before`."""
        check(PositiveCount, limit=limit)
        history = await self._history(organization, self._names(scopes))
        found: list[ImportChanges] = []
        for version in reversed(history.within(since, until)):
            if len(found) < limit and (before is None or version.number < before):
                changes = await history.of_import(version)
                found += [changes] if changes.records else []
        return found

    async def trends(
        self,
        organization: str,
        scopes: Scopes = None,
        *,
        since: date | None = None,
        until: date | None = None,
    ) -> Changes:
        """The net change that a period's imports made, with each finding's figures on the way."""
        names = self._names(scopes)
        history = await self._history(organization, names)
        versions = tuple(history.within(since, until))
        return await self._cached(
            self._periods, organization, (names, versions), lambda: history.of_period(versions)
        )

    async def explain(
        self, organization: str, subject: str, scopes: Scopes = None, *, kind: str | None = None
    ) -> list[Explanation]:
        """The causes of the worst five findings about a subject, such as a person or a process."""
        names = self._names(scopes)
        found = await self.findings_about(organization, subject, names, kind=kind)
        return await self.explain_findings(organization, found[:_MAX_EXPLAINED], names)

    async def explain_findings(
        self, organization: str, findings: Sequence[Finding], scopes: Scopes = None
    ) -> list[Explanation]:
        """The causes of findings that `health_signals` gave for the same scopes."""
        names = self._names(scopes)
        org = await self.snapshot(organization, names)
        every = await self.health_signals(organization, names)
        recent = await self._recent(organization, names, days=_DAYS_OF_CAUSES)
        return await self._threads.in_thread(
            organization, lambda: [*map(Causes(Graph(org), every, recent).explain, findings)]
        )

    async def impact(
        self, organization: str, name: str, scopes: Scopes = None, *, scope: str | None = None
    ) -> Impact:
        """What losing a person, role or partner would affect. `scope` tells namesakes apart."""
        org = await self.snapshot(organization, self._names(scopes))

        def work() -> Impact:
            where, lost = find_record(org, name, scope)
            moved = trends([(None, self._find(org)), (None, self._find(without(org, where, lost)))])
            return Impact(
                scope=where,
                id=lost.id,
                name=lost.name,
                affected=tuple(affected(Graph(org), where, lost)),
                findings=tuple(t.message for t in moved if t.change in ("began", "worsened")),
            )

        return await self._threads.in_thread(organization, work)

    def tools(
        self, scopes_of: ScopesOf, *, max_tokens: int = 2000, sees_pay: SeesPay = lambda _: True
    ) -> list[Tool]:
        """The tools of `TOOL_NAMES`, over the data of each call's tenant.

        `scopes_of(context)` says what the calling agent may read, and `sees_pay(context)` whether
        that includes pay. They are asked at every call.
        """
        return OrgTools(self, scopes_of, sees_pay, max_tokens).all()

    async def snapshot(self, organization: str, scopes: Iterable[str]) -> Snapshot:
        allowed = self.resolve(scopes)
        loaded = await self.data.load(organization, list(allowed.values()))
        return await self._visible(organization, allowed, loaded, self.today())

    def resolve(self, scopes: Iterable[str]) -> dict[str, DataScope]:
        """The scopes that have these names, or `InvalidInput`."""
        if isinstance(scopes, str):
            raise InvalidInput(f"scopes are a list of names, as in [{scopes!r}]")
        try:
            return {name: self.scopes[name] for name in scopes}
        except KeyError as error:
            known = ", ".join(self.scopes)
            raise InvalidInput(f"there is no scope {error}; there are: {known}") from None

    def today(self) -> date:
        return day_of(self._clock)

    def _names(self, scopes: Scopes) -> tuple[str, ...]:
        return tuple(self.scopes if scopes is None else self.resolve(scopes))

    async def _visible(
        self, organization: str, scopes: Mapping[str, DataScope], loaded: Records, day: date
    ) -> Snapshot:
        # Picked out again, in case a host's source returns more than it was asked for.
        records = {name: loaded.get(name, ()) for name in scopes}
        for name, scope in () if self._shows_pay else scopes.items():
            if fields := pay_fields(scope.model):
                records[name] = await self._threads.in_thread(
                    organization, _emptied, records[name], fields
                )
        return Snapshot(scopes, records, day, self._thresholds, self._shows_pay)

    async def _history(self, organization: str, names: Sequence[str]) -> History:
        data, scopes = self.data, self.resolve(names)
        if not isinstance(data, HistoricalOrgData):
            raise Conflict("this source of organization data keeps no history")

        async def before(number: int, day: date) -> Snapshot:
            loaded = await data.load_before(organization, list(scopes.values()), number)
            return await self._visible(organization, scopes, loaded, day)

        versions = [v for v in await data.history(organization) if scopes.keys() & v.scopes]
        return History(versions, before, self._find)

    async def _recent(self, organization: str, names: Sequence[str], *, days: int) -> Changes:
        if not isinstance(self.data, HistoricalOrgData):
            return Changes()
        return await self.trends(organization, names, since=self.today() - timedelta(days - 1))

    async def _cached(
        self,
        cache: Cache[T],
        organization: str,
        what: Hashable,
        make: Callable[[], Coroutine[Any, Any, T]],
    ) -> T:
        """Computed once for each version of the data and each day."""
        data = self.data
        version = await data.version(organization) if isinstance(data, VersionedOrgData) else None
        if version is None:
            return await make()
        return await cache.get((organization, version, self.today(), self._shows_pay, what), make)

    def _find(self, org: Snapshot, kind: str | None = None) -> list[Finding]:
        checks = {k: c for k, c in self.checks.items() if org.scopes.keys() >= set(c.scopes)}
        if kind is not None:
            if kind not in checks:
                offered = ", ".join(checks) or "none"
                raise InvalidInput(f"these scopes have no findings {kind!r:.60}; kinds: {offered}")
            checks = {kind: checks[kind]}
        return sorted((found for each in checks.values() for found in each.run(org)), key=urgency)


def _emptied(records: Sequence[Record], fields: Sequence[str]) -> list[Record]:
    blanks = dict.fromkeys(fields)
    return [record.model_copy(update=blanks) for record in records]
