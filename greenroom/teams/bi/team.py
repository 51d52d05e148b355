"""`BiTeam` adds the team to a runtime, with the data that the host picks for each tenant."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from greenroom import Clock, Conflict, Registry, Runtime, Scope, Tool, ToolContext
from greenroom.base.checks import PositiveCount, check
from greenroom.base.fairness import TenantSlots
from greenroom.teams.bi.analysis import Analysis
from greenroom.teams.bi.artifacts import AboveZero, ArtifactStore
from greenroom.teams.bi.briefing import Briefing, Catalogs
from greenroom.teams.bi.calls import Lookup
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.engines.reader import QueryExecutor
from greenroom.teams.bi.grounding import Grounding
from greenroom.teams.bi.knowledge import KnowledgeFolder
from greenroom.teams.bi.leading import Leading
from greenroom.teams.bi.names import (
    EXCEL_ANALYST,
    LEAD,
    REPORT_AGENT,
    SPECIALISTS,
    SQL_ANALYST,
    VALIDATION_AGENT,
)
from greenroom.teams.bi.offers import Offers
from greenroom.teams.bi.reports.tool import report_tools
from greenroom.teams.bi.sheets import sheet_tools
from greenroom.teams.bi.sheets.attachments import Attachments
from greenroom.teams.bi.tools import knowledge_tools, result_tools, sql_tools
from greenroom.teams.bi.validation.tool import validation_tools
from greenroom.tools import in_thread

T = TypeVar("T")
PerScope: TypeAlias = T | Callable[[Scope], T | None] | None
Folder = str | os.PathLike[str]

_AGENTS = Path(__file__).with_name("agents")
_CHARACTERS_PER_TOKEN = 3
_INDEXES_KEPT = 32


class BiTeam:
    """The BI team is `bi-lead` and the agents that the host's data allows. `install` adds them.

    `sql-analyst` needs a database. `excel-analyst`, `chart-agent`, `report-agent`,
    `validation-agent` and `export-agent` need storage for artifacts.

    Each source is a value, or a quick function from a run's scope to a value or `None`.
    `delegates` names more agents that the lead may hand work to, and may hold `*`.
    `context_tokens` bounds what an analyst is told about its data before its first request.
    """

    def __init__(
        self,
        *,
        database: PerScope[Database | QueryExecutor | str] = None,
        artifacts: PerScope[ArtifactStore | Folder] = None,
        knowledge: PerScope[Folder] = None,
        delegates: Iterable[str] = (),
        query_timeout: float = 30.0,
        max_calls_per_tenant: int = 8,
        context_tokens: int = 4000,
    ) -> None:
        check(
            PositiveCount, max_calls_per_tenant=max_calls_per_tenant, context_tokens=context_tokens
        )
        check(AboveZero, query_timeout=query_timeout)
        self.database = _lookup(database, Database, Database)
        self.artifacts = _lookup(artifacts, ArtifactStore, ArtifactStore)
        indexed = lru_cache(_INDEXES_KEPT)(KnowledgeFolder)
        self._delegates = [delegates] if isinstance(delegates, str) else list(delegates)
        self._query_timeout = query_timeout
        self._max_calls = max_calls_per_tenant
        self._context_tokens = context_tokens
        self._knowledge = _lookup(knowledge, KnowledgeFolder, indexed)
        self._has_knowledge = knowledge is not None
        self._agents: dict[str, Callable[[Scope], bool] | None] = {LEAD: None}
        if database is not None:
            self._agents[SQL_ANALYST] = lambda scope: self.database(scope) is not None
        if artifacts is not None:
            self._agents[EXCEL_ANALYST] = lambda scope: self.artifacts(scope) is not None

    def install(self, runtime: Runtime) -> None:
        """Add the tools and the agents. An agent that the host has already defined is kept."""
        clock, timeout = runtime.clock, self._query_timeout
        catalogs, attachments = Catalogs(clock), Attachments()
        grounding = Grounding(runtime, self.artifacts)
        made = self._tools(catalogs, attachments, grounding, clock)
        slots = TenantSlots(self._max_calls)
        tools = {tool.name: _paced(tool, slots) for tool in made}
        absent = {"kb_search", "draw_chart", "export", "schema_list", "schema_describe"} - {*tools}
        specialists = self._add_specialists_tools(runtime, tools)
        briefing = Briefing(
            self.database,
            self.artifacts,
            self._knowledge,
            catalogs,
            attachments,
            specialists=specialists,
            clock=clock,
            room=self._context_tokens * _CHARACTERS_PER_TOKEN,
            timeout=timeout,
        )
        # Before the other tools, whose arrival lets the runtime continue interrupted runs.
        for middleware in (Offers(specialists), briefing, Analysis(), Leading(), grounding):
            runtime.add_middleware(middleware)
        if EXCEL_ANALYST in self._agents:
            runtime.add_eraser(self._erase)
            runtime.sessions.add_eraser(self._erase)
        runtime.add_tools(tools.values(), inherited=False)
        self._register(runtime.registry, specialists, absent)

    def _tools(
        self, catalogs: Catalogs, attachments: Attachments, grounding: Grounding, clock: Clock
    ) -> Iterator[Tool]:
        timeout = self._query_timeout
        if SQL_ANALYST in self._agents:
            yield from sql_tools(self.database, self.artifacts, catalogs, timeout)
        if EXCEL_ANALYST in self._agents:
            yield from result_tools(self.artifacts)
            yield from sheet_tools(self.artifacts, timeout, clock, attachments)
            yield from report_tools(self.artifacts, grounding.given, clock)
            yield from validation_tools(self.database, self.artifacts, attachments, timeout)
        if self._has_knowledge:
            yield from knowledge_tools(self._knowledge)

    def _add_specialists_tools(self, runtime: Runtime, tools: dict[str, Tool]) -> list[str]:
        """Return the specialists to add: those whose name and tool the host does not use itself."""
        specialists = []
        for name, own in SPECIALISTS.items() if EXCEL_ANALYST in self._agents else ():
            with suppress(Conflict):
                runtime.add_tools([tools.pop(own)] if own else [], inherited=False)
                specialists += [] if name in runtime.registry else [name]
        return specialists

    def _register(self, registry: Registry, specialists: list[str], absent: set[str]) -> None:
        shipped = Registry()
        shipped.load(_AGENTS)
        agents = self._agents | dict.fromkeys(specialists, self._agents.get(EXCEL_ANALYST))
        for name, when in agents.items():
            if name in registry:
                continue
            definition = shipped.get(name)
            tools = [tool for tool in definition.tools or () if tool not in absent]
            if name == LEAD:
                tools += [f"task({delegate})" for delegate in (*specialists, *self._delegates)]
            elif name == REPORT_AGENT and VALIDATION_AGENT in specialists:
                tools.append(f"task({VALIDATION_AGENT})")
            registry.register(replace(definition, tools=tuple(tools)), when=when)

    async def _erase(self, tenant: str, session: str | None = None) -> None:
        if (store := self.artifacts(Scope(tenant, session))) is not None:
            await in_thread(partial(store.erase, tenant, session))


def _paced(tool: Tool, slots: TenantSlots) -> Tool:
    """Keep one reply from starting hundreds of queries at once."""

    async def handler(arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
        async with slots.of(context.tenant):
            return await tool.handler(arguments, context)

    return replace(tool, handler=handler)


def _lookup(source: Any, kind: type[T], make: Callable[[Any], T]) -> Lookup[T]:
    """A plain value is checked now, so that a wrong URL or folder fails at start-up."""

    def convert(value: Any) -> T | None:
        return value if value is None or isinstance(value, kind) else make(value)

    if callable(source):
        return lambda scope: convert(source(scope))
    fixed = convert(source)
    return lambda scope: fixed
