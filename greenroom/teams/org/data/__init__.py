"""This package models, keeps and imports an organization's records."""

from typing import TYPE_CHECKING, Any

from greenroom import needs_extra
from greenroom.teams.org.data.importing import ImportReport, ScopeChange, import_files
from greenroom.teams.org.data.models import (
    Activity,
    ActualSpend,
    BudgetLine,
    Canvas,
    Channel,
    CustomerRelationship,
    Function,
    Goal,
    Partner,
    Process,
    Resource,
    RevenueStream,
    Role,
    ValueProposition,
)
from greenroom.teams.org.data.problems import ImportProblem, ImportRefused
from greenroom.teams.org.data.record import Pay, Record, Ref
from greenroom.teams.org.data.sample import load_sample, sample_company
from greenroom.teams.org.data.scopes import BUILT_IN_SCOPES, DataScope
from greenroom.teams.org.data.source import (
    DataVersion,
    HistoricalOrgData,
    MemoryOrgData,
    OrgData,
    Records,
    VersionedOrgData,
    WritableOrgData,
)
from greenroom.teams.org.data.template import template_workbook

if TYPE_CHECKING:
    from greenroom.teams.org.data.sql import SqlOrgData

__all__ = [
    "BUILT_IN_SCOPES",
    "Activity",
    "ActualSpend",
    "BudgetLine",
    "Canvas",
    "Channel",
    "CustomerRelationship",
    "DataScope",
    "DataVersion",
    "Function",
    "Goal",
    "HistoricalOrgData",
    "ImportProblem",
    "ImportRefused",
    "ImportReport",
    "MemoryOrgData",
    "OrgData",
    "Partner",
    "Pay",
    "Process",
    "Record",
    "Records",
    "Ref",
    "Resource",
    "RevenueStream",
    "Role",
    "ScopeChange",
    "SqlOrgData",
    "ValueProposition",
    "VersionedOrgData",
    "WritableOrgData",
    "import_files",
    "load_sample",
    "sample_company",
    "template_workbook",
]


def __getattr__(name: str) -> Any:
    if name != "SqlOrgData":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("store"):  # On use: SQLAlchemy is optional, and slow to import.
        from greenroom.teams.org.data.sql import SqlOrgData
    return SqlOrgData
