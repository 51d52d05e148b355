"""What agents read of an organization: context within a budget, findings and query tools."""

from greenroom.teams.org.context.briefing import Briefing
from greenroom.teams.org.context.builtin import SPECIALIST_SCOPES
from greenroom.teams.org.context.findings import Check, Finding, Snapshot, Thresholds
from greenroom.teams.org.context.loader import ContextLoader
from greenroom.teams.org.context.tools import TOOL_NAMES

__all__ = [
    "SPECIALIST_SCOPES",
    "TOOL_NAMES",
    "Briefing",
    "Check",
    "ContextLoader",
    "Finding",
    "Snapshot",
    "Thresholds",
]
