"""This package gives agents an organization's context within a budget, findings and tools."""

from greenroom.teams.org.context.briefing import Briefing
from greenroom.teams.org.context.builtin import SPECIALIST_SCOPES
from greenroom.teams.org.context.causes import Explanation
from greenroom.teams.org.context.changes import Changes, ImportChanges, RecordChange, Trend
from greenroom.teams.org.context.findings import Check, Finding, Snapshot, Thresholds
from greenroom.teams.org.context.graph import Link
from greenroom.teams.org.context.impact import Impact
from greenroom.teams.org.context.loader import ContextLoader
from greenroom.teams.org.context.tools import TOOL_NAMES

__all__ = [
    "SPECIALIST_SCOPES",
    "TOOL_NAMES",
    "Briefing",
    "Changes",
    "Check",
    "ContextLoader",
    "Explanation",
    "Finding",
    "Impact",
    "ImportChanges",
    "Link",
    "RecordChange",
    "Snapshot",
    "Thresholds",
    "Trend",
]
