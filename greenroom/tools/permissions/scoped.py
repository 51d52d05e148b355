"""This module marks the tools whose calls can be compared with a rule's scope."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from greenroom.tools.tool import Tool

permits: ContextVar[Callable[[Path | str], bool]] = ContextVar(
    "greenroom_permits", default=lambda _: True
)
"""Says whether the call in hand may reach a file or host that its arguments did not name."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ScopedTool(Tool):
    """A ScopedTool is one of Greenroom's own, so its name says what its arguments mean.

    A host's tool that is also called `Bash` is not one, and no scope can be enforced on it.
    """

    root: Path | None = None
    """The folder that its paths are relative to."""

    @classmethod
    def of(cls, tool: Tool, **changes: Any) -> "ScopedTool":
        return cls(**{f.name: getattr(tool, f.name) for f in fields(tool) if f.init} | changes)

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        """Say whether it may need approval. Only `check_approval` can apply rules and hooks."""
        return bool(self.approval)
