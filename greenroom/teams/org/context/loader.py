"""The loader through which agents read all organization data."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import TypeVar

from greenroom import Clock, InvalidInput, Tool
from greenroom.teams.org.context.briefing import Briefing, brief, summarise
from greenroom.teams.org.context.builtin import BUILT_IN_CHECKS
from greenroom.teams.org.context.cache import Cache
from greenroom.teams.org.context.findings import Check, Finding, Snapshot, Thresholds, urgency
from greenroom.teams.org.context.text import CountTokens, estimate_tokens
from greenroom.teams.org.context.tools import OrgTools, ScopesOf
from greenroom.teams.org.data.record import day_of
from greenroom.teams.org.data.scopes import DataScope, all_scopes
from greenroom.teams.org.data.source import OrgData, VersionedOrgData

T = TypeVar("T")

_KEPT_BRIEFINGS = 1000
_KEPT_FINDINGS = 32  # Fewer, because no budget bounds their size.


class ContextLoader:
    """Gives a reader the briefing, findings and tools of its scopes, and loads no other scope.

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
        self.count_tokens = count_tokens
        self._checks = {check.kind: check for check in (*BUILT_IN_CHECKS, *extra_checks)}
        self._thresholds = thresholds or Thresholds()
        self._clock = clock or Clock()
        self._briefings: Cache[Briefing] = Cache(_KEPT_BRIEFINGS)
        self._findings: Cache[list[Finding]] = Cache(_KEPT_FINDINGS)
        for check in self._checks.values():
            self.resolve(check.scopes)

    async def briefing(
        self, organization: str, scopes: Iterable[str], *, max_tokens: int = 4000
    ) -> Briefing:
        """A specialist's context: the health signals of its scopes, and the records that fit."""
        return await self._write(brief, organization, scopes, max_tokens)

    async def summary(self, organization: str, *, max_tokens: int = 500) -> Briefing:
        """A custom agent's context: how many records and findings there are, and no more."""
        return await self._write(summarise, organization, self.scopes, max_tokens)

    async def health_signals(
        self, organization: str, scopes: Iterable[str] | None = None, *, kind: str | None = None
    ) -> list[Finding]:
        """The findings that these scopes (by default, all) allow, most severe first."""
        scopes, find = self.scopes if scopes is None else scopes, partial(self._find, kind=kind)
        return list(await self._compute(self._findings, kind, organization, scopes, find))

    def tools(self, scopes_of: ScopesOf, *, max_tokens: int = 2000) -> list[Tool]:
        """`org_query`, `org_totals` and `org_findings`, over the data of each call's tenant.

        `scopes_of(context)` says what the calling agent may read. It is asked at every call.
        """
        return OrgTools(self, scopes_of, max_tokens).all()

    async def snapshot(self, organization: str, scopes: Iterable[str]) -> Snapshot:
        allowed = self.resolve(scopes)
        loaded = await self.data.load(organization, list(allowed.values()))
        # Picked out again, in case a host's source returns more than it was asked for.
        records = {name: loaded.get(name, ()) for name in allowed}
        return Snapshot(allowed, records, day_of(self._clock), self._thresholds)

    def resolve(self, scopes: Iterable[str]) -> dict[str, DataScope]:
        """The scopes that have these names, or `InvalidInput`."""
        if isinstance(scopes, str):
            raise InvalidInput(f"scopes are a list of names, as in [{scopes!r}]")
        try:
            return {name: self.scopes[name] for name in scopes}
        except KeyError as error:
            known = ", ".join(self.scopes)
            raise InvalidInput(f"there is no scope {error}; there are: {known}") from None

    async def _write(
        self, writer: Callable[..., Briefing], organization: str, scopes: Iterable[str], budget: int
    ) -> Briefing:
        def write(org: Snapshot) -> Briefing:
            return writer(org, self._find(org), budget, self.count_tokens)

        return await self._compute(self._briefings, (writer, budget), organization, scopes, write)

    async def _compute(
        self,
        cache: Cache[T],
        what: Hashable,
        organization: str,
        scopes: Iterable[str],
        work: Callable[[Snapshot], T],
    ) -> T:
        """In a thread, and once for each version of the data and each day."""
        names, data = tuple(self.resolve(scopes)), self.data

        async def afresh() -> T:
            return await asyncio.to_thread(work, await self.snapshot(organization, names))

        version = await data.version(organization) if isinstance(data, VersionedOrgData) else None
        if version is None:
            return await afresh()
        return await cache.get((organization, version, day_of(self._clock), names, what), afresh)

    def _find(self, org: Snapshot, kind: str | None = None) -> list[Finding]:
        checks = {k: c for k, c in self._checks.items() if org.scopes.keys() >= set(c.scopes)}
        if kind is not None:
            if kind not in checks:
                offered = ", ".join(checks) or "none"
                raise InvalidInput(f"these scopes have no findings {kind!r:.60}; kinds: {offered}")
            checks = {kind: checks[kind]}
        return sorted((each for check in checks.values() for each in check.run(org)), key=urgency)
