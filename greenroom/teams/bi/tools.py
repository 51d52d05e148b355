"""The tools of the SQL analyst and of the lead. They block, so each call runs in a thread."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from greenroom import (
    InvalidInput,
    MissingExtra,
    Refused,
    Scope,
    Tool,
    ToolContext,
    ToolError,
    needs_extra,
    tool,
)
from greenroom.teams.bi.artifacts import ArtifactStore
from greenroom.teams.bi.briefing import Catalogs
from greenroom.teams.bi.calls import Lookup, required, still_wanted, told_to_the_model
from greenroom.teams.bi.charts.plan import ChartKind, plan_chart
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.exports import to_csv, to_xlsx
from greenroom.teams.bi.knowledge import KnowledgeFolder
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.schema import describe_table, list_tables

_Handle = Annotated[str, Field(description="From an analyst's answer, such as result-1.")]


def sql_tools(
    databases: Lookup[Database], stores: Lookup[ArtifactStore], catalogs: Catalogs, timeout: float
) -> list[Tool]:
    @tool(idempotent=True, timeout=timeout)
    def schema_list(context: ToolContext[Any]) -> str:
        """List the database's tables and views."""
        database = required(databases(context.scope), "database")
        with told_to_the_model(), database.connect(context.cancelled) as reader:
            return list_tables(reader)

    @tool(idempotent=True, timeout=timeout)
    def schema_describe(table: str, context: ToolContext[Any]) -> str:
        """Show a table's columns, keys and first rows."""
        database = required(databases(context.scope), "database")
        with told_to_the_model(), database.connect(context.cancelled) as reader:
            return describe_table(reader, table, sample_values=database.sample_values)

    @tool(idempotent=True, timeout=timeout)
    def sql_execute(sql: str, context: ToolContext[Any]) -> str:
        """Run one SELECT statement and return its rows."""
        database, store = required(databases(context.scope), "database"), stores(context.scope)
        with told_to_the_model():
            try:
                result = database.query(sql, context.cancelled)
            except InvalidInput as error:
                lines = [f"{error!s:.1500}", *explain(sql, str(error), database, context)]
                raise InvalidInput("\n".join(lines)) from None
            remarks = explain(sql, None, database, context) if result.is_empty else []
            return "\n".join([result.publish(store, still_wanted(context)), *remarks])

    def explain(
        sql: str, error: str | None, database: Database, context: ToolContext[Any]
    ) -> list[str]:
        """Say why a query failed or, with no error, why it found nothing."""
        scope = still_wanted(context)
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
        y: Annotated[str | list[str], Field(description="The column of values, or several.")],
        context: ToolContext[Any],
        title: str = "",
        split_by: Annotated[
            str | None, Field(description="A column: draw a series for each of its values.")
        ] = None,
    ) -> str:
        """Draw all the rows of a query's result as a chart for the user."""
        store = required(stores(context.scope), "storage for charts")
        columns = [y] if isinstance(y, str) else y
        with told_to_the_model():
            with needs_extra("bi"):
                from greenroom.teams.bi.charts.drawing import draw

            plan = plan_chart(_whole(store, context.scope, handle), kind, x, columns, split_by)
            title = title.strip() or f"{', '.join(columns)} by {x}"
            stem = _stem(title, "chart")
            names = [
                store.save(still_wanted(context), f"{stem}.{suffix}", image, "chart").name
                for suffix, image in draw(plan, title).items()
            ]
        return " ".join((f"Saved {' and '.join(names)}.", *plan.notes))

    @tool(idempotent=True)
    def export(
        handle: _Handle,
        context: ToolContext[Any],
        format: Literal["csv", "xlsx"] = "csv",
        name: Annotated[str, Field(description="A name for the file.")] = "",
    ) -> str:
        """Save all the rows of a query's result as a file for the user."""
        store = required(stores(context.scope), "storage for exports")
        stem = _stem(re.sub(r"(?i)\.(csv|xlsx)$", "", name), "export")
        with told_to_the_model():
            result = _whole(store, context.scope, handle)
            content = to_csv(result) if format == "csv" else to_xlsx(result)
            saved = store.save(still_wanted(context), f"{stem}.{format}", content, "export")
        return f"Saved {saved.name}. Rows: {len(result.rows):,}."

    return [draw_chart, export]


def knowledge_tools(folders: Lookup[KnowledgeFolder]) -> list[Tool]:
    @tool(idempotent=True)
    def kb_search(query: str, context: ToolContext[Any]) -> str:
        """Search the company's notes by keywords, for what its terms and metrics mean."""
        folder = required(folders(context.scope), "knowledge folder")
        with told_to_the_model():
            found = folder.search(query)
        return "\n\n".join(map(str, found)) or "Nothing matches those words."

    return [kb_search]


def _whole(store: ArtifactStore, scope: Scope, handle: str) -> Rows:
    result = Rows.load(store, scope, handle)
    if result.cut:
        raise ToolError(
            f"{handle} is incomplete: it was cut at the limit of {result.cut}. "
            "Ask the analyst for a filtered or aggregated result."
        )
    return result


def _stem(text: str, default: str) -> str:
    return "-".join(re.findall(r"\w+", text.lower()))[:45].strip("-") or default
