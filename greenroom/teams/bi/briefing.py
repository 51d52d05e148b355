"""A briefing tells an agent of the team about its data before its first request."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple, TypeVar

from greenroom import AgentSetup, Clock, Middleware, Refused, Scope, log_error
from greenroom.teams.bi.artifacts import Artifact, ArtifactStore
from greenroom.teams.bi.calls import Lookup
from greenroom.teams.bi.catalog import Catalog, TableSchema
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.engines.reader import quote
from greenroom.teams.bi.knowledge import KnowledgeFolder
from greenroom.teams.bi.names import EXCEL_ANALYST, LEAD, SQL_ANALYST, VALIDATION_AGENT
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.sheets.attachments import Attachments
from greenroom.teams.bi.sheets.report import columns_of
from greenroom.tools import in_thread

T = TypeVar("T")

CATALOG_SECONDS = 300.0

_CATALOGS_KEPT = 128
_NAMES_FOR_THE_LEAD = 600
_FILES_DESCRIBED = 3
_RESULTS_DESCRIBED = 10
_UNREAD = "The data could not be read in advance. Explore it with your tools."
_FIND_THE_REST = "Find them with schema_list, and their columns with schema_describe."
_TODAY = "Today is"
_WRITE_IT = (
    "You need no tool for this. Answer with one plain SELECT in a ```sql block, and nothing else."
)
"""This comes last, where a small model heeds it. Its SQL is better in a block than in JSON."""


class _Schema(NamedTuple):
    """This is what an agent is told of the database, and whether that has every table."""

    text: str = ""
    is_complete: bool = False


class Catalogs:
    """This caches each tenant's catalogs, which are read again after five minutes. It blocks."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, tuple[float, Catalog]] = OrderedDict()

    def of(self, database: Database, tenant: str, cancelled: threading.Event) -> Catalog:
        key = (tenant, database.identity)
        with self._lock:
            read_at, catalog = self._kept.get(key, (0.0, None))
        if catalog is None or self._clock.now() - read_at >= CATALOG_SECONDS:
            with database.connect(cancelled) as reader:
                catalog = Catalog(reader)
            with self._lock:
                self._kept[key] = self._clock.now(), catalog
                self._kept.move_to_end(key)
                if len(self._kept) > _CATALOGS_KEPT:
                    self._kept.popitem(last=False)
        return catalog


@dataclass(eq=False)
class Briefing(Middleware):
    """This middleware adds the data to each agent's prompt, and withholds what cannot work.

    What changes least comes first, so that a provider's cache serves as much as it can.
    """

    databases: Lookup[Database]
    stores: Lookup[ArtifactStore]
    folders: Lookup[KnowledgeFolder]
    catalogs: Catalogs
    attachments: Attachments
    specialists: Sequence[str]
    clock: Clock
    room: int
    """How many characters an analyst may be told."""
    timeout: float

    async def prepare(self, setup: AgentSetup) -> AgentSetup:
        name, scope, question = setup.definition.name, setup.scope, setup.prompt.text
        if name == LEAD:
            return await self._prepare_lead(setup)
        if name in self.specialists:
            return await self._prepare_specialist(setup)
        if name not in (SQL_ANALYST, EXCEL_ANALYST):
            return setup
        notes = await self._read(self._notes, scope, question) or ""
        if name == SQL_ANALYST:
            data, is_complete = await self._read(self._schema, scope, question, notes) or _Schema()
        else:
            data, is_complete = await self._read(self._sheets, scope, question, notes) or "", False
        setup = setup.adding(data or _UNREAD).adding(self._today()).adding(notes)
        # Without a lead, the analyst has to put the rows into words itself.
        return setup.adding(_WRITE_IT) if is_complete and setup.parent else setup

    async def _prepare_lead(self, setup: AgentSetup) -> AgentSetup:
        scope, lines = setup.scope, []
        if self.databases(scope) is not None:
            tables = await self._read(self._table_names, scope)
            lines.append(f"{SQL_ANALYST} can query the company's {tables or 'database'}.")
        files = await in_thread(partial(self._files, scope))
        if attached := [file.name for file in reversed(files) if file.kind == "attachment"]:
            names = _listed(attached, _NAMES_FOR_THE_LEAD)
            lines.append(f"{EXCEL_ANALYST} can read the attached files: {names}.")
        if not lines:
            lines.append("No database is connected, and no file is attached.")
        if not files:
            setup = setup.without(delegates=[EXCEL_ANALYST])
        if not files and self.databases(scope) is None:
            setup = setup.without(delegates=self.specialists)
        if self.databases(scope) is None:
            setup = setup.without(tools=["schema_list", "schema_describe"])
        if self.stores(scope) is None:
            setup = setup.without(tools=["draw_chart", "export"])
        with suppress(Refused):  # The tool will say what is wrong with the folder.
            if self.folders(scope) is None:
                setup = setup.without(tools=["kb_search"])
        return setup.adding("\n".join(lines))

    async def _prepare_specialist(self, setup: AgentSetup) -> AgentSetup:
        """A specialist is told what the lead is, and what the session has made so far."""
        scope, question, parts = setup.scope, setup.prompt.text, list[str | None]()
        if setup.definition.name == VALIDATION_AGENT:
            # It has no analyst to ask, and writes its rules against the tables itself.
            setup = replace(await self._prepare_lead(setup), instructions=setup.instructions)
            notes = await self._read(self._notes, scope, question) or ""
            schema = await self._read(self._schema, scope, question, notes) or _Schema()
            parts += [schema.text, notes]
        else:
            setup = await self._prepare_lead(setup)
        if await in_thread(partial(self._files, scope)):
            parts.append(await self._read(self._sheets, scope, question, ""))
        parts += [await self._read(self._made, scope), self._today()]
        return setup.adding("\n\n".join(filter(None, parts)))

    async def _read(self, work: Callable[..., T], scope: Scope, *texts: str) -> T | None:
        """Do blocking work within the query time-out. Without it the agent still has its tools."""
        cancelled = threading.Event()
        try:
            async with self.clock.timeout(self.timeout):
                return await in_thread(partial(work, scope, *texts, cancelled))
        except (Refused, TimeoutError) as error:
            log_error("could not brief an agent", error, tenant=scope.tenant, run=scope.run_id)
            return None
        finally:
            cancelled.set()

    def _today(self) -> str:
        return f"{_TODAY} {datetime.fromtimestamp(self.clock.now(), UTC):%Y-%m-%d}."

    def _table_names(self, scope: Scope, cancelled: threading.Event) -> str | None:
        if (database := self.databases(scope)) is None:
            return None
        catalog = self.catalogs.of(database, scope.tenant, cancelled)
        names = _listed([each.label for each in catalog.tables.values()], _NAMES_FOR_THE_LEAD)
        return f"{catalog.dialect} database. Its tables: {names or 'none'}"

    def _schema(
        self, scope: Scope, question: str, notes: str, cancelled: threading.Event
    ) -> _Schema:
        if (database := self.databases(scope)) is None:
            return _Schema()
        catalog = self.catalogs.of(database, scope.tenant, cancelled)
        # The notes' share is set aside whether or not any match, so the tables' text stays put.
        room = self.room * 3 // 4 if self.folders(scope) else self.room
        room -= 250  # For the lines around the tables.
        chosen = _fitting(everything := list(catalog.tables.values()), room)
        if len(chosen) < len(everything):
            chosen = _fitting(catalog.relevant_to(question, notes), room * 4 // 5)
        if database.sample_values and catalog.lacks_values(chosen):
            with database.connect(cancelled) as reader:
                catalog.read_values(reader, chosen)
        lines = [f"The database is {catalog.dialect}.", *_definitions(catalog, chosen, room)]
        if left_out := len(everything) - len(chosen):
            lines.append(f"{left_out:,} more tables are not shown. {_FIND_THE_REST}")
        return _Schema("\n".join(lines), is_complete=not left_out)

    def _sheets(self, scope: Scope, question: str, notes: str, cancelled: threading.Event) -> str:
        files = [file for file in reversed(self._files(scope)) if file.kind == "attachment"]
        files.sort(key=lambda file: file.name.casefold() not in question.casefold())
        names = _listed([file.name for file in files], _NAMES_FOR_THE_LEAD)
        lines = [f"Your SQL dialect is DuckDB. The attached files: {names or 'none'}."]
        share = (self.room - len(notes) - len(lines[0])) // _FILES_DESCRIBED
        for file in files[:_FILES_DESCRIBED]:
            with suppress(Refused):  # artifact_reader will say why it cannot be read.
                book = self.attachments.read(file, {}, None, {}, cancelled)
                lines.append(columns_of(book, share))
        return "\n".join(lines)

    def _made(self, scope: Scope, _: threading.Event) -> str:
        held, lines = self._held(scope), []
        for result in [file for file in held if file.kind == "result"][-_RESULTS_DESCRIBED:]:
            about = Rows.heading_of(result)
            columns, sql = ", ".join(map(quote, about.columns)), " ".join(about.sql.split())
            lines.append(f"{result.name} ({columns:.200}): {sql:.200}")
        charts = [file.name for file in held if file.kind == "chart" and file.name.endswith(".png")]
        lines += [f"Charts: {_listed(charts[::-1], _NAMES_FOR_THE_LEAD)}."] if charts else []
        return "\n".join(["Results so far:", *lines]) if lines else "There are no results yet."

    def _files(self, scope: Scope) -> list[Artifact]:
        """Return the session's files that the spreadsheet analyst can read."""
        return [file for file in self._held(scope) if file.kind in ("attachment", "export")]

    def _held(self, scope: Scope) -> list[Artifact]:
        return store.of_session(scope) if (store := self.stores(scope)) else []

    def _notes(self, scope: Scope, question: str, _: threading.Event) -> str:
        folder, text = self.folders(scope), "The company's notes that may apply:"
        fitting: list[str] = []
        for passage in folder.search(question, limit=3) if folder else ():
            if len("\n\n".join([text, *fitting, str(passage)])) <= self.room // 4:
                fitting.append(str(passage))
        return "\n\n".join([text, *fitting]) if fitting else ""


def date_and_notes(instructions: str) -> str:
    """Return the end of a recorded briefing. A journal has the instructions only as one text."""
    return instructions.rpartition(_TODAY)[2]


def _fitting(schemas: Iterable[TableSchema], room: int) -> list[TableSchema]:
    """Take tables in order, passing over each one that no longer fits."""
    kept = []
    for schema in schemas:
        if (size := len(schema.definition({})) + 1) <= room:
            kept.append(schema)
            room -= size
    return kept


def _definitions(catalog: Catalog, schemas: Sequence[TableSchema], room: int) -> list[str]:
    """Write each table, with its values for as long as there is room for them."""
    texts = [schema.definition({}) for schema in schemas]
    room -= sum(len(text) + 1 for text in texts)
    for index, schema in enumerate(schemas):
        fuller = schema.definition(catalog.values(schema))
        if (more := len(fuller) - len(texts[index])) <= room:
            texts[index] = fuller
            room -= more
    return texts


def _listed(names: Sequence[str], room: int) -> str:
    for count, name in enumerate(names):
        if (room := room - len(name) - 2) < 0:
            return f"{', '.join(names[:count])} and {len(names) - count:,} more"
    return ", ".join(names)
