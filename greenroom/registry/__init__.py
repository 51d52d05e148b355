"""This package reads definitions of LLM agents from markdown, and finds them by name."""

from greenroom.registry.definition import Definition
from greenroom.registry.grants import Grant, grant
from greenroom.registry.registry import Registration, Registry, RunningAgent
from greenroom.registry.sources import LoadSummary, Notice
from greenroom.registry.tool_names import BUILT_IN_TOOLS, SCOPED_TOOLS

__all__ = [
    "BUILT_IN_TOOLS",
    "SCOPED_TOOLS",
    "Definition",
    "Grant",
    "LoadSummary",
    "Notice",
    "Registration",
    "Registry",
    "RunningAgent",
    "grant",
]
