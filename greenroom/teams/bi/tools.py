"""These tools query, chart, export and search. They block, so each call runs in a thread."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from greenroom import (
    InvalidInput,
    MissingExtra,
    Refused,
    Tool,
    ToolContext,
    needs_extra,
    tool,
)
from greenroom.teams.bi.artifacts import ArtifactStore, source_file
from greenroom.teams.bi.briefing import Catalogs
from greenroom.teams.bi.calls import (
    Lookup,
    as_tool_errors,
    file_stem,
    required,
    scope_unless_cancelled,
)
from greenroom.teams.bi.charts.plan import ChartKind, plan_chart
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.exports import (
    NumberFormat,
    Worksheet,
    to_csv,
    to_json,
    to_parquet,
    to_workbook,
    to_xlsx,
)
from greenroom.teams.bi.knowledge import KnowledgeFolder
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.schema import describe_table, list_tables

_Handle = Annotated[str, Field(description="From an analyst's answer, such as result-1.")]


class _Sheet(BaseModel, extra="forbid"):
    """A sheet holds one result."""

    name: str
    handle: _Handle
    formats: Annotated[
        dict[str, NumberFormat] | None, Field(description="By column. A percent of 0.15 is 15%.")
    ] = None


def sql_tools(
    databases: Lookup[Database], stores: Lookup[ArtifactStore], catalogs: Catalogs, timeout: float
) -> list[Tool]:
    @tool(idempotent=True, timeout=timeout)
    def schema_list(context: ToolContext[Any]) -> str:
        """List the database's tables and views."""
        database = required(databases(context.scope), "database")
        with as_tool_errors(), database.connect(context.cancelled) as reader:
            return list_tables(reader)

    @tool(idempotent=True, timeout=timeout)
    def schema_describe(table: str, context: ToolContext[Any]) -> str:
        """Show a table's columns, keys and first rows."""
        database = required(databases(context.scope), "database")
        with as_tool_errors(), database.connect(context.cancelled) as reader:
            return describe_table(reader, table, sample_values=database.sample_values)

    @tool(idempotent=True, timeout=timeout)
    def sql_execute(sql: str, context: ToolContext[Any]) -> str:
        """Run one SELECT statement and return its rows."""
        database, store = required(databases(context.scope), "database"), stores(context.scope)
        with as_tool_errors():
            try:
                result = database.query(sql, context.cancelled)
            except InvalidInput as error:
                lines = [f"{error!s:.1500}", *explain(sql, str(error), database, context)]
                raise InvalidInput("\n".join(lines)) from None
            remarks = explain(sql, None, database, context) if result.is_empty else []
            return "\n".join([result.publish(store, scope_unless_cancelled(context)), *remarks])

    def explain(
        sql: str, error: str | None, database: Database, context: ToolContext[Any]
    ) -> list[str]:
        """Say why a query failed or, with no error, why it found nothing."""
        scope = scope_unless_cancelled(context)
        with suppress(Refused, MissingExtra):  # The result or the error stands without a hint.
            with needs_extra("bi"):
                from greenroom.teams.bi.hints import absent_values, nearest_names

            catalog = catalogs.of(database, scope.tenant, context.cancelled)
            if error is not None:
                return nearest_names(sql, error, catalog)
            return absent_values(sql, catalog, database, context.cancelled)
        return []

    return [schema_list, schema_describe, sql_execute]


def result_tools(stores: Lookup[ArtifactStore]) -> list[Tool]:
    @tool(idempotent=True)
    def draw_chart(
        handle: _Handle,
        kind: ChartKind,
        x: Annotated[str, Field(description="The column of labels, dates or positions.")],
        context: ToolContext[Any],
        y: Annotated[str | list[str], Field(description="The column of values, or several.")] = "",
        title: str = "",
        split_by: Annotated[
            str | None, Field(description="A column: draw a series for each of its values.")
        ] = None,
    ) -> str:
        """Draw all the rows of a query's result as a chart for the user."""
        store = required(stores(context.scope), "storage for charts")
        columns = [y] if y and isinstance(y, str) else list(y)
        with as_tool_errors():
            with needs_extra("bi"):
                from greenroom.teams.bi.charts.drawing import draw, notes_on

            plan = plan_chart(
                Rows.load_whole(store, context.scope, handle), kind, x, columns, split_by
            )
            title = title.strip() or f"{', '.join(columns) or 'rows'} by {x}"
            stem = file_stem(title, "chart")
            names = []
            for suffix, image in draw(plan, title).items():
                saved = store.save(
                    scope_unless_cancelled(context), f"{stem}.{suffix}", image, "chart"
                )
                source_file(saved).write_text(store.get(context.scope, handle).name)
                names.append(saved.name)
            return " ".join((f"Saved {' and '.join(names)}.", *notes_on(plan, title)))

    @tool(idempotent=True)
    def export(
        handle: _Handle,
        context: ToolContext[Any],
        format: Literal["csv", "xlsx", "parquet", "json"] = "csv",
        name: Annotated[str, Field(description="A name for the file.")] = "",
    ) -> str:
        """Save all the rows of a query's result as a file for the user."""
        store = required(stores(context.scope), "storage for exports")
        stem = file_stem(re.sub(r"(?i)\.(csv|xlsx|parquet|json)$", "", name), "export")
        with as_tool_errors():
            result = Rows.load_whole(store, context.scope, handle)
            write = {"csv": to_csv, "xlsx": to_xlsx, "parquet": to_parquet, "json": to_json}[format]
            content = write(result)
            saved = store.save(
                scope_unless_cancelled(context), f"{stem}.{format}", content, "export"
            )
        return f"Saved {saved.name}. Rows: {len(result.rows):,}."

    @tool(idempotent=True)
    def export_workbook(
        sheets: Annotated[list[_Sheet], Field(min_length=1, max_length=20)],
        context: ToolContext[Any],
        name: Annotated[str, Field(description="A name for the file.")] = "",
    ) -> str:
        """Save several results as the formatted sheets of one Excel file for the user."""
        store = required(stores(context.scope), "storage for exports")
        stem = file_stem(re.sub(r"(?i)\.xlsx$", "", name), "export")
        with as_tool_errors():
            loaded = [
                Worksheet(s.name, Rows.load_whole(store, context.scope, s.handle), s.formats or {})
                for s in sheets
            ]
            content = to_workbook(loaded)
            saved = store.save(scope_unless_cancelled(context), f"{stem}.xlsx", content, "export")
        counts = ", ".join(f"{len(sheet.result.rows):,}" for sheet in loaded)
        return f"Saved {saved.name}. Rows by sheet: {counts}."

    return [draw_chart, export, export_workbook]


def knowledge_tools(folders: Lookup[KnowledgeFolder]) -> list[Tool]:
    @tool(idempotent=True)
    def kb_search(query: str, context: ToolContext[Any]) -> str:
        """Search the company's notes by keywords, for what its terms and metrics mean."""
        folder = required(folders(context.scope), "knowledge folder")
        with as_tool_errors():
            found = folder.search(query)
        return "\n\n".join(map(str, found)) or "Nothing matches those words."

    return [kb_search]
