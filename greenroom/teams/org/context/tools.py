"""These tools let an agent read what did not fit in its context."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain
from typing import Annotated, Any, Protocol

from pydantic import Field

from greenroom import (
    Conflict,
    InvalidInput,
    LimitReached,
    NotFound,
    Tool,
    ToolContext,
    ToolError,
    tool,
)
from greenroom.base.fairness import to_thread
from greenroom.teams.org.context.briefing import interleave_kinds
from greenroom.teams.org.context.causes import Explanation
from greenroom.teams.org.context.changes import Changes
from greenroom.teams.org.context.findings import Finding, Snapshot
from greenroom.teams.org.context.impact import Impact
from greenroom.teams.org.context.query import Condition, ordered, select, totals
from greenroom.teams.org.context.text import CountTokens, Table, finding_line, one_line, take
from greenroom.teams.org.data.record import references
from greenroom.teams.org.data.scopes import DataScope

ScopesOf = Callable[[ToolContext[Any]], Collection[str] | Awaitable[Collection[str]]]

SeesPay = Callable[[ToolContext[Any]], bool]

Name = Annotated[str, Field(min_length=1, max_length=600)]
Offset = Annotated[int, Field(ge=0)]
Where = Annotated[
    tuple[Condition, ...],
    Field(max_length=10, description="All must hold. A null value matches an empty cell."),
]

TOOL_NAMES = ("org_query", "org_totals", "org_findings", "org_changes", "org_explain", "org_impact")

_CELL_WIDTH = 1000


class Loader(Protocol):
    """This is the part of a `ContextLoader` that the tools use."""

    scopes: Mapping[str, DataScope]
    count_tokens: CountTokens

    def today(self) -> date: ...
    def resolve(self, scopes: Iterable[str]) -> dict[str, DataScope]: ...
    async def snapshot(self, organization: str, scopes: Iterable[str]) -> Snapshot: ...
    async def health_signals(
        self, organization: str, scopes: Iterable[str], *, kind: str | None
    ) -> list[Finding]: ...
    async def trends(
        self, organization: str, scopes: Iterable[str], *, since: date | None, until: date | None
    ) -> Changes: ...
    async def explain(
        self, organization: str, subject: str, scopes: Iterable[str], *, kind: str | None
    ) -> list[Explanation]: ...
    async def impact(
        self, organization: str, name: str, scopes: Iterable[str], *, scope: str | None
    ) -> Impact: ...
    def without_pay(self) -> "Loader": ...


@dataclass(frozen=True, slots=True)
class OrgTools:
    """These are the query tools. Each method's docstring is its description for the model."""

    loader: Loader
    scopes_of: ScopesOf
    sees_pay: SeesPay
    max_tokens: int

    def all(self) -> list[Tool]:
        return [tool(getattr(self, name), idempotent=True) for name in TOOL_NAMES]

    async def org_query(
        self,
        context: ToolContext[Any],
        scope: str,
        search: Annotated[str, Field(max_length=200, description="Words in any column.")] = "",
        where: Where = (),
        sort_by: str | None = None,
        descending: bool = False,
        offset: Offset = 0,
        limit: Annotated[int, Field(ge=1)] = 25,
    ) -> str:
        """List the organization's records in one of your scopes, such as resources or goals."""
        table = await self._table(context, scope)

        def answer() -> str:
            records = select(table, search, where)
            if sort_by:
                records = ordered(table, records, sort_by, descending=descending)
            lines = (table.line(each, _CELL_WIDTH) for each in records[offset : offset + limit])
            return self._page("records", table.header, lines, offset, len(records))

        return await to_thread(answer)

    async def org_totals(
        self,
        context: ToolContext[Any],
        scope: str,
        group_by: str | None = None,
        sum_of: str | None = None,
        where: Where = (),
        offset: Offset = 0,
    ) -> str:
        """Count the records in one of your scopes, by a column, and add up a numeric column."""
        table = await self._table(context, scope)

        def answer() -> str:
            header, lines = totals(table, select(table, "", where), group_by, sum_of)
            return self._page("groups", header, lines[offset:], offset, len(lines))

        return await to_thread(answer)

    async def org_findings(
        self, context: ToolContext[Any], kind: str | None = None, offset: Offset = 0
    ) -> str:
        """List problems computed from your scopes, worst first. Without a kind, list every kind."""
        loader, allowed = await self._access(context)
        with as_tool_error():
            found = await loader.health_signals(context.tenant, allowed, kind=kind or None)
        kinds = Counter(finding.kind for finding in found)
        header = "Kinds: " + ", ".join(f"{name} ({count:,})" for name, count in kinds.items())
        lines = map(finding_line, interleave_kinds(found)[offset:])
        return self._page("findings", header, lines, offset, len(found))

    async def org_changes(
        self,
        context: ToolContext[Any],
        days: Annotated[int, Field(ge=1, le=36_500, description="How far back to look.")] = 7,
        until: Annotated[date | None, Field(description="The last day, if not today.")] = None,
        offset: Offset = 0,
    ) -> str:
        """List what changed in your scopes over a period, and each trend with its figures."""
        (loader, allowed), today = await self._access(context), self.loader.today()
        last = min(max(until or today, date(1970, 1, 1)), today)
        since = last - timedelta(days - 1)
        with as_tool_error():
            changes = await loader.trends(
                context.tenant, allowed, since=since, until=until and last
            )
        if not (lines := changes.lines()):
            return f"No import from {since} to {last} changed your scopes."
        return self._page("changes", f"From {since} to {last}:", lines[offset:], offset, len(lines))

    async def org_explain(
        self,
        context: ToolContext[Any],
        name: Annotated[
            Name, Field(description="A person, step, process, role, goal or department.")
        ],
        kind: str | None = None,
        offset: Offset = 0,
    ) -> str:
        """Explain why something has a problem, as a chain of causes with their figures."""
        loader, allowed = await self._access(context)
        with as_tool_error():
            found = await loader.explain(context.tenant, name, allowed, kind=kind or None)
        lines = [line for each in found for line in each.lines()]
        header = "An indented line accounts for the one above it."
        return self._page("lines", header, lines[offset:], offset, len(lines))

    async def org_impact(
        self,
        context: ToolContext[Any],
        name: Annotated[Name, Field(description="A person, role or partner.")],
        scope: str | None = None,
        offset: Offset = 0,
    ) -> str:
        """List what would be affected if a person, role or partner were lost."""
        loader, allowed = await self._access(context)
        with as_tool_error():
            impact = await loader.impact(context.tenant, name, allowed, scope=scope or None)
        header = f"Without {one_line(impact.name, 200)}:"
        if not (lines := impact.lines()):
            return f"{header} nothing in your scopes is recorded as depending on it."
        return self._page("effects", header, lines[offset:], offset, len(lines))

    async def _access(self, context: ToolContext[Any]) -> tuple[Loader, list[str]]:
        """Return the caller's view of the data, and its scopes."""
        scopes = self.scopes_of(context)
        allowed = self.loader.resolve(await scopes if inspect.isawaitable(scopes) else scopes)
        if not allowed:
            raise ToolError("You have no access to organization data.")
        return self.loader if self.sees_pay(context) else self.loader.without_pay(), list(allowed)

    async def _table(self, context: ToolContext[Any], scope: str) -> Table:
        loader, allowed = await self._access(context)
        if scope not in allowed:
            raise ToolError(f"You cannot read {scope!r:.60}. Your scopes: {', '.join(allowed)}.")
        referred = {ref.scope for ref in references(self.loader.scopes[scope].model).values()}
        needed = [name for name in allowed if name == scope or name in referred]
        return await to_thread(Table, await loader.snapshot(context.tenant, needed), scope)

    def _page(self, noun: str, header: str, lines: Iterable[str], offset: int, total: int) -> str:
        if offset >= total:
            return f"There are {total:,} {noun}" + (f", so none at {offset}." if total else ".")

        def caption(end: int, *, more: bool) -> str:
            ending = f"; the next page has offset {end}." if more else "."
            return f"{noun.capitalize()} {offset + 1} to {end} of {total}{ending}\n{header}"

        count = self.loader.count_tokens
        room = self.max_tokens - count(caption(total, more=True) + "\n")
        lines = iter(lines)
        first = next(lines)
        # Paging must get past a line that is too long by itself.
        while len(first) > 8 and count(first + "\n") > room:
            first = first[: len(first) // 2] + "..."
        taken = take(chain([first], lines), room, count)[0] or [first]
        end = offset + len(taken)
        return "\n".join([caption(end, more=end < total), *taken])


@contextmanager
def as_tool_error() -> Iterator[None]:
    """A model's mistaken argument goes back to it, with the advice."""
    try:
        yield
    except (Conflict, InvalidInput, LimitReached, NotFound) as error:
        raise ToolError(str(error)) from None
