"""This is the report agent's tool, `write_report`."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from greenroom import Clock, Scope, Tool, ToolContext, needs_extra, tool
from greenroom.teams.bi.artifacts import ArtifactStore
from greenroom.teams.bi.calls import (
    Lookup,
    as_tool_errors,
    file_stem,
    required,
    scope_unless_cancelled,
)
from greenroom.teams.bi.reports.request import SectionRequest
from greenroom.tools import in_thread

if TYPE_CHECKING:
    from greenroom.teams.bi.reports.content import Report

MAX_SECTIONS = 30


def report_tools(
    stores: Lookup[ArtifactStore], given: Callable[[Scope], Awaitable[list[str]]], clock: Clock
) -> list[Tool]:
    """`given` returns the texts of a run, other than results, that a figure may come from."""

    @tool(idempotent=True)
    async def write_report(
        title: str,
        sections: Annotated[list[SectionRequest], Field(min_length=1, max_length=MAX_SECTIONS)],
        context: ToolContext[Any],
        format: Literal["html", "pdf", "docx"] = "pdf",
    ) -> str:
        """Save a report for the user. Its SQL is added as an appendix."""
        known = await given(context.scope)
        today = datetime.fromtimestamp(clock.now(), UTC)

        def write() -> str:
            store = required(stores(context.scope), "storage for reports")
            with as_tool_errors(), needs_extra("bi"):
                from greenroom.teams.bi.reports.assembly import Assembly

                assembly = Assembly(store, context.scope, known)
                report = assembly.report(title, f"{today.day} {today:%B %Y}", sections)
                content, remarks = _render(report, format)
                name = f"{file_stem(title, 'report')}.{format}"
                saved = store.save(scope_unless_cancelled(context), name, content, "export")
            if doubts := [f"{s.heading}: {s.warning}" for s in report.sections if s.warning]:
                advice = "The report says so. Query those figures or drop them, and rewrite it."
                remarks += [*doubts, advice]
            return "\n".join([f"Saved {saved.name}.", *remarks])

        return await in_thread(write)

    return [write_report]


def _render(report: "Report", format: str) -> tuple[bytes, list[str]]:
    if format == "html":
        from greenroom.teams.bi.reports.html import to_html

        return to_html(report), []
    if format == "docx":
        from greenroom.teams.bi.reports.word import to_docx

        return to_docx(report), []
    from greenroom.teams.bi.reports.pdf import font_warning, to_pdf

    return to_pdf(report), font_warning(report)
