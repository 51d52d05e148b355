"""Greenroom is an actor runtime for LLM sub-agents.

Most programs need only these names:

| Name | Is |
|---|---|
| `Runtime`, `BlockingRuntime` | What runs agents, from async code and from threads |
| `Definition` | An agent: its prompt, tools and model |
| `tool`, `ToolContext`, `ToolError` | A tool, what it knows of its call, and how it says no |
| `Run`, `RunResult` | A run at work, and how it ended |
| `Approve`, `Deny` | A person's answers to a call that waits |
| `Budget` | Limits on what a run may spend |
| `Endpoint` | A model server, with its key |

Names load on first use, so that the command line can print its help without them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from greenroom._exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        exports = import_module("greenroom._exports")
        if name != "__all__" and name not in exports.__all__:
            raise AttributeError(f"module 'greenroom' has no attribute {name!r}")
        return getattr(exports, name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
