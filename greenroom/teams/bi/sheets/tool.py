"""One tool lists, profiles, pages and queries a session's attachments."""

import threading
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from greenroom import (
    Clock,
    InvalidInput,
    Tool,
    ToolContext,
    ToolError,
    needs_extra,
    tool,
)
from greenroom.teams.bi.artifacts import ArtifactStore
from greenroom.teams.bi.calls import Lookup, as_tool_errors, required, scope_unless_cancelled
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.sheets import report
from greenroom.teams.bi.sheets.attachments import READ_TIMEOUT, Attachments, replace_text
from greenroom.tools import in_thread
from greenroom.tools.spreadsheet import Spreadsheet

_Sql = Annotated[
    str,
    Field(
        description="One DuckDB SELECT over whole tables: the file's sheets, other files as "
        '"file.xlsx"."sheet", and results as "result-1".'
    ),
]


def sheet_tools(
    stores: Lookup[ArtifactStore],
    query_timeout: float = 30.0,
    clock: Clock | None = None,
    attachments: Attachments | None = None,
) -> list[Tool]:
    attachments, timer = attachments or Attachments(), clock or Clock()

    @tool(idempotent=True, timeout=READ_TIMEOUT + query_timeout)
    async def artifact_reader(
        context: ToolContext[Any],
        name: str | None = None,
        sheet: str | None = None,
        offset: Annotated[int, Field(ge=0)] = 0,
        limit: Annotated[int, Field(ge=0)] = 20,
        sql: _Sql = "",
        decimal_mark: Literal[".", ","] | None = None,
        date_order: Literal["day-first", "month-first"] | None = None,
        header_line: Annotated[int | None, Field(description="0 if there is none.")] = None,
        first_line: int | None = None,
        last_line: int | None = None,
        text_columns: list[str] | None = None,
        keep_totals: bool | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
    ) -> str:
        """Read an attached spreadsheet: its sheets, columns, data quality and a page of rows.
        With sql, compute over all its rows. With no name, list the attachments.
        The arguments after sql correct how the file is read, and are remembered."""
        store, sheet = required(stores(context.scope), "storage for attachments"), sheet or None
        answers = {
            "decimal_mark": decimal_mark,
            "date_order": date_order,
            "text_columns": text_columns,
            "keep_totals": keep_totals,
            "delimiter": delimiter or None,
            "encoding": encoding or None,
        }
        lines = {"header_lines": header_line, "first_lines": first_line, "last_lines": last_line}
        corrects = any(value is not None for value in (answers | lines).values())
        with as_tool_errors():
            if not name:
                held = await in_thread(partial(store.of_session, context.scope))
                files = [artifact for artifact in held if artifact.kind == "attachment"]
                if sql.strip() and not corrects and (len(files) != 1 or '"result-' in sql):
                    return await query(None, sql, store, context)
                if len(files) != 1:
                    return report.attachments(files)
                name = files[0].name
            artifact = await in_thread(partial(store.get, context.scope, name))
            if artifact.kind == "result":
                if sql.strip():
                    return await query(None, sql, store, context)
                return (await in_thread(partial(Rows.load, store, context.scope, name))).preview()
            book = await in_thread(
                partial(attachments.read, artifact, answers, sheet, lines, context.cancelled)
            )
            if sql.strip():
                return await query(book, sql, store, context)
            return await in_thread(partial(_page, book, sheet, offset, limit, context.cancelled))

    async def query(
        book: Spreadsheet | None, sql: str, store: ArtifactStore, context: ToolContext[Any]
    ) -> str:
        """Its deadline is its own, since the first call must also read the file."""

        def run() -> str:
            with needs_extra("bi"):
                from greenroom.teams.bi.sheets.tables import SessionDatabase

            database = SessionDatabase(store, context.scope, attachments, context.cancelled, book)
            try:
                result = database.query(sql, context.cancelled)
            except InvalidInput as error:
                lines = [f"{error!s:.1500}", *database.listing(), *database.cautions(sql)]
                raise InvalidInput("\n".join(lines)) from None
            published = result.publish(store, scope_unless_cancelled(context))
            return "\n".join([published, *database.cautions(sql)])

        try:
            async with timer.timeout(query_timeout):
                return await in_thread(run)
        except TimeoutError:
            context.cancelled.set()
            raise ToolError(f"The query was stopped at its limit of {query_timeout:g} s.") from None

    return [artifact_reader]


def _page(
    book: Spreadsheet, sheet: str | None, offset: int, limit: int, cancelled: threading.Event
) -> str:
    page = report.page(book, book.sheet(sheet), offset, limit)
    return page if offset else f"{_overview(book, sheet, cancelled)}\n\n{page}"


def _overview(book: Spreadsheet, name: str | None, cancelled: threading.Event) -> str:
    """Kept beside the database, since a profile takes a pass over every row."""
    sheet = book.sheet(name)
    saved = book.database.with_suffix(f".{book.sheets.index(sheet)}.txt")
    if not saved.exists():
        text = report.overview(book, sheet, book.profile(sheet.name, cancelled=cancelled))
        replace_text(saved, text)
    return saved.read_text("utf-8")
