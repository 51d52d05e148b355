"""An organization's records: their models, where they are kept, and how they are imported."""

from greenroom.teams.org.data.models import (
    Activity,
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
from greenroom.teams.org.data.record import Record, Ref
from greenroom.teams.org.data.sample import sample_company
from greenroom.teams.org.data.scopes import BUILT_IN_SCOPES, DataScope
from greenroom.teams.org.data.source import MemoryOrgData, OrgData, Records, WritableOrgData

__all__ = [
    "BUILT_IN_SCOPES",
    "Activity",
    "Canvas",
    "Channel",
    "CustomerRelationship",
    "DataScope",
    "Function",
    "Goal",
    "MemoryOrgData",
    "OrgData",
    "Partner",
    "Process",
    "Record",
    "Records",
    "Ref",
    "Resource",
    "RevenueStream",
    "Role",
    "ValueProposition",
    "WritableOrgData",
    "sample_company",
]
