"""One tool lists, profiles, pages and queries a session's attachments."""

import threading
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from greenroom import (
    InvalidInput,
    LimitReached,
    MissingExtra,
    NotFound,
    Scope,
    Tool,
    ToolContext,
    ToolError,
    tool,
)
from greenroom.teams.bi.artifacts import ArtifactStore
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.sheets import report
from greenroom.teams.bi.sheets.attachments import Attachments, replace_text
from greenroom.tools.spreadsheet import Spreadsheet

_Sql = Annotated[
    str, Field(description="One DuckDB SELECT over the whole file, whose sheets are its tables.")
]


def sheet_tools(
    stores: Callable[[Scope], ArtifactStore | None], timeout: float = 120.0
) -> list[Tool]:
    """`timeout` covers a call's query, and the reading of the file if it is the first."""
    attachments = Attachments()

    @tool(idempotent=True, timeout=timeout)
    def artifact_reader(
        context: ToolContext[Any],
        name: str | None = None,
        sheet: str | None = None,
        offset: Annotated[int, Field(ge=0)] = 0,
        limit: Annotated[int, Field(ge=0)] = 20,
        sql: _Sql = "",
        decimal_mark: Literal[".", ","] | None = None,
        date_order: Literal["day-first", "month-first"] | None = None,
        header_line: Annotated[int | None, Field(description="0 if there is none.")] = None,
        text_columns: list[str] | None = None,
        keep_totals: bool | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
    ) -> str:
        """Read an attached spreadsheet: its sheets, columns, data quality and a page of rows.
        With sql, compute over all its rows. With no name, list the attachments.
        The arguments after sql correct how the file is read, and are remembered."""
        store = stores(context.scope)
        if store is None:
            raise ToolError("There is no storage for attachments here.")
        answers = {
            "decimal_mark": decimal_mark,
            "date_order": date_order,
            "text_columns": text_columns,
            "keep_totals": keep_totals,
            "delimiter": delimiter or None,
            "encoding": encoding or None,
        }
        try:
            if not name:
                files = [a for a in store.of_session(context.scope) if a.kind == "attachment"]
                if len(files) != 1:
                    return report.attachments(files)
                name = files[0].name
            artifact, sheet = store.get(context.scope, name), sheet or None
            book = attachments.read(artifact, answers, sheet, header_line, context.cancelled)
            if sql.strip():
                return _query(book, sql, store, context)
            page = report.page(book, book.sheet(sheet), offset, limit)
            return page if offset else f"{_overview(book, sheet, context.cancelled)}\n\n{page}"
        except (InvalidInput, NotFound, LimitReached, MissingExtra) as error:
            raise ToolError(f"{error!s:.4000}") from error

    return [artifact_reader]


def _overview(book: Spreadsheet, name: str | None, cancelled: threading.Event) -> str:
    """Kept beside the database, since a profile takes a pass over every row."""
    sheet = book.sheet(name)
    saved = book.database.with_suffix(f".{book.sheets.index(sheet)}.txt")
    if not saved.exists():
        text = report.overview(book, sheet, book.profile(sheet.name, cancelled=cancelled))
        replace_text(saved, text)
    return saved.read_text("utf-8")


def _query(book: Spreadsheet, sql: str, store: ArtifactStore, context: ToolContext[Any]) -> str:
    database = Database(f"duckdb:///{book.database}", tables=["main.*", "written.*"])
    cautions = report.cautions(book, sql)
    try:
        result = database.query(sql, context.cancelled)
    except InvalidInput as error:
        lines = [f"{error!s:.1500}", report.tables(book), *cautions]
        raise InvalidInput("\n".join(lines)) from None
    return "\n".join([result.publish(store, context.scope), *cautions])
