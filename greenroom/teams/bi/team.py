"""The switch that turns the team on, with the data that the host picks for each tenant."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from greenroom import InvalidInput, Registry, Runtime, Scope, Tool
from greenroom.base.checks import PositiveCount, check
from greenroom.teams.bi.analysis import Analysis
from greenroom.teams.bi.artifacts import ArtifactStore
from greenroom.teams.bi.briefing import Briefing, Catalogs
from greenroom.teams.bi.calls import Lookup
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.grounding import Grounding
from greenroom.teams.bi.knowledge import KnowledgeFolder
from greenroom.teams.bi.names import EXCEL_ANALYST, LEAD, SQL_ANALYST
from greenroom.teams.bi.pacing import paced
from greenroom.teams.bi.sheets import sheet_tools
from greenroom.teams.bi.sheets.attachments import Attachments
from greenroom.teams.bi.tools import knowledge_tools, result_tools, sql_tools
from greenroom.tools import in_thread

T = TypeVar("T")
PerScope: TypeAlias = T | Callable[[Scope], T | None] | None
Folder = str | os.PathLike[str]

_AGENTS = Path(__file__).with_name("agents")
_INDEXES_KEPT = 32


class BiTeam:
    """`bi-lead`, with `sql-analyst` where there is a database and `excel-analyst` where there is
    storage for artifacts.

    Each source is a value, or a quick function from a run's scope to a value or `None`.
    `delegates` names more agents that the lead may hand work to, and may hold `*`.
    `context_tokens` bounds what an analyst is told about its data before its first request.
    """

    def __init__(
        self,
        *,
        database: PerScope[Database | str] = None,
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
        if not query_timeout > 0:
            raise InvalidInput(f"query_timeout is a number of seconds above 0, not {query_timeout}")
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
        briefing = Briefing(
            self.database,
            self.artifacts,
            self._knowledge,
            catalogs,
            attachments,
            clock=clock,
            tokens=self._context_tokens,
            timeout=timeout,
        )
        # Before the tools, whose arrival lets the runtime continue interrupted runs.
        for middleware in (briefing, Analysis(), Grounding(runtime, self.artifacts)):
            runtime.add_middleware(middleware)
        tools: list[Tool] = []
        if SQL_ANALYST in self._agents:
            tools += sql_tools(self.database, self.artifacts, catalogs, timeout)
        if EXCEL_ANALYST in self._agents:
            tools += result_tools(self.artifacts)
            tools += sheet_tools(self.artifacts, timeout, clock, attachments)
            runtime.add_eraser(self._erase)
        if self._has_knowledge:
            tools += knowledge_tools(self._knowledge)
        runtime.add_tools(paced(tools, self._max_calls), inherited=False)
        self._register(runtime.registry, {tool.name for tool in tools})

    def _register(self, registry: Registry, installed: set[str]) -> None:
        shipped = Registry()
        shipped.load(_AGENTS)
        absent = {"kb_search", "draw_chart", "export"} - installed
        for name, when in self._agents.items():
            if name in registry:
                continue
            definition = shipped.get(name)
            if name == LEAD:
                tools = [tool for tool in definition.tools or () if tool not in absent]
                tools += [f"task({delegate})" for delegate in self._delegates]
                definition = replace(definition, tools=tuple(tools))
            registry.register(definition, when=when)

    async def _erase(self, tenant: str) -> None:
        if (store := self.artifacts(Scope(tenant))) is not None:
            await in_thread(partial(store.erase, tenant))


def _lookup(source: Any, kind: type[T], make: Callable[[Any], T]) -> Lookup[T]:
    """A plain value is checked now, so that a wrong URL or folder fails at start-up."""

    def convert(value: Any) -> T | None:
        return value if value is None or isinstance(value, kind) else make(value)

    if callable(source):
        return lambda scope: convert(source(scope))
    fixed = convert(source)
    return lambda scope: fixed
