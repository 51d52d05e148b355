"""These routes import an organization's data, and serve its template and health signals."""

from collections.abc import Sequence
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from greenroom import Conflict
from greenroom.base.fairness import to_thread
from greenroom.teams.org.data import (
    WritableOrgData,
    import_files,
    sample_company,
    template_workbook,
)
from greenroom.tools.spreadsheet import ReadOptions
from greenroom.web.context import AdminContext, Context
from greenroom.web.routes.insights import visible_data
from greenroom.web.schema import PAGE_SIZE, Cursor, Limit, Page, View, page_of
from greenroom.web.uploads import GIVES_A_FILE, TAKES_FILES, uploaded

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class ScopeView(View):
    """This is one kind of record, and how many of them there are."""

    scope: str
    records: int


class ScopeChangeView(ScopeView):
    """This counts what an import did to one scope."""

    added: int
    changed: int
    removed: int


class ImportView(View):
    """This says what an import changed, and what it left out or guessed."""

    changes: Sequence[ScopeChangeView]
    notes: Sequence[str]


class HealthSignal(View):
    """A health signal is a problem or figure that code found in the data."""

    kind: str
    severity: Literal["critical", "warning", "info"]
    subject: str
    message: str
    value: float
    key: str


def add_routes(router: APIRouter) -> None:
    router.get("/data")(list_scopes)
    router.post("/data/import", openapi_extra=TAKES_FILES)(import_data)
    router.get("/data/template", **GIVES_A_FILE)(get_template)
    router.get("/data/health-signals")(list_health_signals)


async def list_scopes(ctx: Context) -> Page[ScopeView]:
    """Each scope, and how many records it has."""
    context = ctx.orchestrator.context
    records = await context.data.load(ctx.organization, list(context.scopes.values()))
    scopes = [ScopeView(scope=name, records=len(records.get(name, ()))) for name in context.scopes]
    return page_of(scopes, None, len(scopes))


async def import_data(
    ctx: AdminContext,
    request: Request,
    scope: Annotated[str | None, Query(description="For files whose names do not say.")] = None,
    replace_all: Annotated[bool, Query(alias="replaceAll")] = False,
    dry_run: Annotated[bool, Query(alias="dryRun")] = False,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None, Query(alias="dateOrder")
    ] = None,
    decimal_mark: Annotated[Literal[".", ","] | None, Query(alias="decimalMark")] = None,
    encoding: Annotated[str, Query(max_length=40, pattern=r"^[\w-]+$")] = "utf-8-sig",
    as_of: Annotated[date | None, Query(alias="asOf", description="If not today.")] = None,
    max_removed: Annotated[
        int | None, Query(alias="maxRemoved", ge=0, description="To remove more is a 409.")
    ] = None,
) -> ImportView:
    """Admins only. Take every row of xlsx, CSV or JSON files, or none and list the problems."""
    context = ctx.orchestrator.context
    if not isinstance(context.data, WritableOrgData):
        raise Conflict("this server reads its host's data, and cannot import any")
    options = ReadOptions(date_order=date_order, decimal_mark=decimal_mark, encoding=encoding)
    async with uploaded(request) as uploads:
        files = [(upload.filename or "", await upload.read()) for upload in uploads]
    report = await import_files(
        context.data,
        ctx.organization,
        files,
        scope=scope,
        replace_all=replace_all,
        dry_run=dry_run,
        options=options,
        extra_scopes=context.scopes.values(),
        as_of=as_of,
        by=ctx.caller.user,
        max_removed=max_removed,
    )
    return ImportView.model_validate(report)


async def get_template(
    ctx: Context, fill: Literal["empty", "sample", "current"] = "empty"
) -> Response:
    """A workbook to fill in and import. Only admins get it with the `current` data."""
    context = ctx.orchestrator.context
    scopes = list(context.scopes.values())
    records = sample_company() if fill == "sample" else None
    if fill == "current":
        ctx.require_admin("download the organization's data")
        records = await context.data.load(ctx.organization, scopes)
    content = await to_thread(template_workbook, records, extra_scopes=scopes)
    headers = {"Content-Disposition": 'attachment; filename="org.xlsx"'}
    return Response(content, headers=headers, media_type=_XLSX)


async def list_health_signals(
    ctx: Context, kind: str | None = None, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[HealthSignal]:
    """The problems and figures that code finds in the data, most severe first."""
    found = await (await visible_data(ctx)).health_signals(ctx.organization, kind=kind)
    return page_of([HealthSignal.model_validate(each) for each in found], cursor, limit)
