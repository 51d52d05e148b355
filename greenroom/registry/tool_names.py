"""This module maps other products' names for tools to ours."""

import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase

from greenroom.base.frozen import FrozenDict

MAX_TOOL_NAME = 64
TASK = "task"
TODO_WRITE = "TodoWrite"
WORKSPACE_TOOLS = ("Read", "Glob", "Grep", "Write", "Edit", "Bash")
SCOPED_TOOLS = (*WORKSPACE_TOOLS, "Skill", "WebFetch")
"""The tools on which a scope, as in `Bash(git log:*)`, can be enforced."""
BUILT_IN_TOOLS = (*WORKSPACE_TOOLS, TASK, "ask_user_question", "Skill", TODO_WRITE)


def _table(spellings: Mapping[str, str]) -> Mapping[str, tuple[str, ...]]:
    return FrozenDict(
        (theirs, tuple(ours.split())) for ours, text in spellings.items() for theirs in text.split()
    )


# Written in lower case and without `_` or `-`. Each of these both grants and denies.
_SYNONYMS = _table(
    {
        "Read": "read view readfile",
        "Glob": "glob filesearch",
        "Grep": "grep textsearch grepsearch",
        "Glob Grep": "search",
        "Write": "write writefile createfile",
        "Edit Write": "edit editfiles editfile",
        "Bash": "bash shell execute terminal runcommands runinterminal runshellcommand",
        TASK: "task agent customagent subagent runsubagent",
        "ask_user_question": "askuserquestion askquestions askuser question",
    }
)
# A host or an MCP server may have these names too, so they are matched as well.
_COMMON_WORDS = _table(
    {
        "Skill": "skill",
        TODO_WRITE: "todowrite todo todos",
        "WebFetch": "webfetch fetch web/fetch",
        "WebSearch": "websearch",
        "WebFetch WebSearch": "web web/*",
    }
)
_RESOURCE_TOOLS = FrozenDict(
    ListMcpResourcesTool="mcp__*__list_resources", ReadMcpResourceTool="mcp__*__read_resource"
)
# Tools that we lack, and ours that do their job. Denying one says nothing about ours.
_SUBSTITUTES = _table(
    {
        "Glob": "ls list listdir listdirectory",
        "Read Glob Grep": "codebase",
        "Edit": "multiedit strreplace replacestringinfile",
        "Edit Write": "patch applypatch",
    }
)
_VS_CODE_SETS = frozenset({"agent", "edit", "execute", "read", "runcommands", "search", "vscode"})
_MENTION = re.compile(rf"\b(?:{'|'.join(WORKSPACE_TOOLS)}|Task|Agent)\b")
_NOT_IN_A_NAME = re.compile(r"[^a-z0-9_*?/-]")


def our_names(written: str, *, denying: bool = False) -> tuple[str, ...]:
    """The built-in tools that a name from Claude Code, OpenCode or Copilot stands for."""
    if written in WORKSPACE_TOOLS:
        return (written,)
    key = written.lower().replace("_", "").replace("-", "").removeprefix("#")
    group, slash, member = key.partition("/")
    if slash and group in _VS_CODE_SETS:
        key = group if member == "*" else member
    known = _SYNONYMS.get(key) or _COMMON_WORDS.get(key)
    return known or (() if denying else _SUBSTITUTES.get(key, ()))


def mentioned(text: str) -> list[str]:
    """The built-in tools among punctuation, as in `Write/Edit` or `"Bash".`"""
    return _MENTION.findall(text)


def matching(written: str, available: Collection[str], *, denying: bool = False) -> list[str]:
    """The available tools that a name or a pattern stands for."""
    if written in available and not denying:
        return [written]
    ours = our_names(written, denying=denying)
    found = [name for name in ours if name in available]
    if ours and not denying and ours not in _COMMON_WORDS.values():
        return found
    pattern = _NOT_IN_A_NAME.sub("_", _RESOURCE_TOOLS.get(written, written).lower())
    if "*" in pattern or "?" in pattern:
        return found + [
            name for name in available if any(fnmatchcase(s, pattern) for s in _spellings(name))
        ]
    if written.startswith("mcp__") and (short := marked_name(written)) in available:
        return [short]
    return found + [name for name in available if pattern in _spellings(name)]


def valid_name(written: str) -> str:
    """With `_` for each character that models do not accept in a tool's name."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", written)


def marked_name(written: str) -> str:
    """For a name that is too long or is taken: its start, and a checksum of the whole."""
    checksum = zlib.crc32(written.encode(errors="replace"))
    return f"{valid_name(written)[: MAX_TOOL_NAME - 9]}_{checksum:08x}"


def _spellings(name: str) -> Iterator[str]:
    name = name.lower()
    yield name
    if name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        yield from (f"mcp__{server}", server, f"{server}/{tool}", f"{server}_{tool}")
