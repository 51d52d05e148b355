"""The tools through which an agent reads what did not fit in its context."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from itertools import chain
from typing import Annotated, Any, Protocol

from pydantic import Field

from greenroom import InvalidInput, Tool, ToolContext, ToolError, tool
from greenroom.teams.org.context.briefing import interleave_kinds
from greenroom.teams.org.context.findings import Finding, Snapshot
from greenroom.teams.org.context.query import Condition, ordered, select, totals
from greenroom.teams.org.context.text import CountTokens, Table, finding_line, take
from greenroom.teams.org.data.record import references
from greenroom.teams.org.data.scopes import DataScope

ScopesOf = Callable[[ToolContext[Any]], Collection[str] | Awaitable[Collection[str]]]

Offset = Annotated[int, Field(ge=0)]
Where = Annotated[
    tuple[Condition, ...],
    Field(max_length=10, description="All must hold. A null value matches an empty cell."),
]

TOOL_NAMES = ("org_query", "org_totals", "org_findings")

_CELL_WIDTH = 1000


class Loader(Protocol):
    """The part of a `ContextLoader` that the tools use."""

    scopes: Mapping[str, DataScope]
    count_tokens: CountTokens

    def resolve(self, scopes: Iterable[str]) -> dict[str, DataScope]: ...
    async def snapshot(self, organization: str, scopes: Iterable[str]) -> Snapshot: ...
    async def health_signals(
        self, organization: str, scopes: Iterable[str], *, kind: str | None
    ) -> list[Finding]: ...


class OrgTools:
    """The query tools. Each method's docstring is its description for the model."""

    def __init__(self, loader: Loader, scopes_of: ScopesOf, max_tokens: int) -> None:
        self._loader = loader
        self._scopes_of = scopes_of
        self._max_tokens = max_tokens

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

        return await asyncio.to_thread(answer)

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

        return await asyncio.to_thread(answer)

    async def org_findings(
        self, context: ToolContext[Any], kind: str | None = None, offset: Offset = 0
    ) -> str:
        """List problems computed from your scopes, worst first. Without a kind, list every kind."""
        allowed = await self._allowed(context)
        try:
            found = await self._loader.health_signals(context.tenant, allowed, kind=kind or None)
        except InvalidInput as error:
            raise ToolError(str(error)) from None
        kinds = Counter(finding.kind for finding in found)
        header = "Kinds: " + ", ".join(f"{name} ({count:,})" for name, count in kinds.items())
        lines = map(finding_line, interleave_kinds(found)[offset:])
        return self._page("findings", header, lines, offset, len(found))

    async def _allowed(self, context: ToolContext[Any]) -> list[str]:
        scopes = self._scopes_of(context)
        allowed = self._loader.resolve(await scopes if inspect.isawaitable(scopes) else scopes)
        if not allowed:
            raise ToolError("You have no access to organization data.")
        return list(allowed)

    async def _table(self, context: ToolContext[Any], scope: str) -> Table:
        allowed = await self._allowed(context)
        if scope not in allowed:
            raise ToolError(f"You cannot read {scope!r:.60}. Your scopes: {', '.join(allowed)}.")
        referred = {ref.scope for ref in references(self._loader.scopes[scope].model).values()}
        needed = [name for name in allowed if name == scope or name in referred]
        return await asyncio.to_thread(
            Table, await self._loader.snapshot(context.tenant, needed), scope
        )

    def _page(self, noun: str, header: str, lines: Iterable[str], offset: int, total: int) -> str:
        if offset >= total:
            return f"There are {total:,} {noun}" + (f", so none at {offset}." if total else ".")

        def caption(end: int, *, more: bool) -> str:
            ending = f"; the next page has offset {end}." if more else "."
            return f"{noun.capitalize()} {offset + 1} to {end} of {total}{ending}\n{header}"

        count = self._loader.count_tokens
        room = self._max_tokens - count(caption(total, more=True) + "\n")
        lines = iter(lines)
        first = next(lines)
        # Paging must get past a line that is too long by itself.
        while len(first) > 8 and count(first + "\n") > room:
            first = first[: len(first) // 2] + "..."
        taken = take(chain([first], lines), room, count)[0] or [first]
        end = offset + len(taken)
        return "\n".join([caption(end, more=end < total), *taken])
