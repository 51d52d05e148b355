"""This route lets people browse an organization's records."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from greenroom import InvalidInput, ToolError
from greenroom.base.fairness import to_thread
from greenroom.teams.org.context.query import ordered, select
from greenroom.teams.org.context.text import Table
from greenroom.teams.org.data.record import Record, references, targets
from greenroom.web.context import Context
from greenroom.web.routes.insights import visible_data
from greenroom.web.schema import PAGE_SIZE, Cursor, Limit, Page, View, page_of


class ColumnView(View):
    """This is one column of a scope."""

    name: str
    refers_to: str | None = Field(description="The scope whose ids it holds, if it holds any.")


class RecordView(View):
    """This is one record of a scope."""

    id: str
    values: dict[str, Any] = Field(description="By column. A reference is a list of `{id, name}`.")


class RecordPage(Page[RecordView]):
    """This is a page of records, with the columns to show them in."""

    columns: Sequence[ColumnView] = Field(description="Those in which any record has a value.")
    withheld: Sequence[str] = Field(description="The columns of pay that the caller may not see.")


def add_routes(router: APIRouter) -> None:
    router.get("/data/records")(list_records)


async def list_records(
    ctx: Context,
    scope: str = "resources",
    q: Annotated[str, Query(max_length=200, description="Words in any column.")] = "",
    id: Annotated[str | None, Query(description="Only the record that has this id.")] = None,
    sort_by: Annotated[str | None, Query(alias="sortBy", description="A column.")] = None,
    descending: bool = False,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> RecordPage:
    """One scope's records, by default in the order in which they were imported."""
    loader = await visible_data(ctx)
    referred = (ref.scope for ref in references(loader.resolve([scope])[scope].model).values())
    snapshot = await loader.snapshot(ctx.organization, [scope, *referred])

    def find() -> RecordPage:
        table = Table(snapshot, scope)
        found = [each for each in select(table, q, ()) if id in (None, each.id)]
        try:
            found = ordered(table, found, sort_by, descending=descending) if sort_by else found
        except ToolError as error:
            raise InvalidInput(f"sortBy: {error}") from None
        page = page_of(found, cursor, limit)
        scopes = {column: ref.scope for column, ref in table.references.items()}
        return RecordPage(
            items=[_view(table, record) for record in page.items],
            next_cursor=page.next_cursor,
            total=page.total,
            columns=[ColumnView(name=name, refers_to=scopes.get(name)) for name in table.columns],
            withheld=table.withheld,
        )

    return await to_thread(find)


def _view(table: Table, record: Record) -> RecordView:
    values = record.model_dump(mode="json", include=set(table.columns))
    for column in values.keys() & table.references:
        pairs = zip(targets(record, column), table.values(record, column), strict=True)
        values[column] = [{"id": id, "name": name} for id, name in pairs]
    return RecordView(id=record.id, values=values)
