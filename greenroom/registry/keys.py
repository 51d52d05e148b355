"""This module lists the keys of front matter that Greenroom acts on, in all their spellings."""

from collections.abc import Mapping

from greenroom.base.frozen import FrozenDict

_MEANINGS: Mapping[str, str] = FrozenDict(
    name="name",
    description="description",
    model="model",
    tools="tools",
    allowedtools="allowed_tools",
    disallowedtools="disallowed_tools",
    disallowedtool="disallowed_tools",
    deniedtools="disallowed_tools",
    blockedtools="disallowed_tools",
    excludetools="disallowed_tools",
    readonly="read_only",
    permission="permissions",
    permissions="permissions",
    permissionmode="permission_mode",
    agents="agents",
    maxturns="max_turns",
    maxsteps="max_turns",
    steps="max_turns",
    temperature="temperature",
    topp="top_p",
    effort="reasoning_effort",
    reasoningeffort="reasoning_effort",
    disable="disabled",
    disabled="disabled",
    jido="block",
    greenroom="block",
)

TOOL_LISTS = frozenset({"tools", "allowed_tools", "disallowed_tools", "agents"})
STRUCTURED = frozenset({"permissions", "block"})
RESTRICTING = frozenset({"tools", "allowed_tools", "disallowed_tools", "permissions"})
"""Overlooking one of these would give an agent more than its author meant to."""
MODES = frozenset({"permission_mode", "read_only"})
"""Single words that may withhold tools."""


def known_key(key: str) -> str | None:
    return _MEANINGS.get(key.lower().replace("-", "").replace("_", ""))
