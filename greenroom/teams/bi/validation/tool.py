"""This is the validation agent's tool, `validate_data`."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field

from greenroom import Tool, ToolContext, needs_extra, tool
from greenroom.teams.bi.artifacts import ArtifactStore
from greenroom.teams.bi.calls import Lookup, as_tool_errors, required, scope_unless_cancelled
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.sheets.attachments import READ_TIMEOUT, Attachments
from greenroom.teams.bi.validation.checks import Range, Reference, Rule

_AT_MOST = Field(max_length=30)


def validation_tools(
    databases: Lookup[Database],
    stores: Lookup[ArtifactStore],
    attachments: Attachments,
    query_timeout: float,
) -> list[Tool]:
    @tool(idempotent=True, timeout=READ_TIMEOUT + query_timeout)
    def validate_data(
        source: Annotated[
            str, Field(description="A table, a result's handle, a file, or file.xlsx/Sheet.")
        ],
        context: ToolContext[Any],
        not_blank: Annotated[
            list[str] | None, Field(description="By default, all columns.")
        ] = None,
        unique: Annotated[list[str] | None, Field(description="The columns of one key.")] = None,
        references: Annotated[list[Reference] | None, _AT_MOST] = None,
        ranges: Annotated[list[Range] | None, _AT_MOST] = None,
        rules: Annotated[list[Rule] | None, _AT_MOST] = None,
    ) -> str:
        """Count blanks, duplicates, orphans, values out of range and broken rules, over all rows.
        A table's declared foreign keys are always checked. The bad rows come back as handles."""
        scope, store = context.scope, required(stores(context.scope), "storage for results")
        with as_tool_errors():
            with needs_extra("bi"):
                from greenroom.teams.bi.sheets.tables import SessionDatabase
                from greenroom.teams.bi.validation.validator import Validator

            validator = Validator(
                databases(scope),
                SessionDatabase(store, scope, attachments, context.cancelled),
                lambda rows: rows.save(store, scope_unless_cancelled(context)),
                partial(Rows.load_whole, store, scope),
                context.cancelled,
            )
            return validator.validate(
                source, not_blank, unique or (), references or (), ranges or (), rules or ()
            )

    return [validate_data]
