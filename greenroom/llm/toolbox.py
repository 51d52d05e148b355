"""The toolbox holds the tools that a runtime has."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from greenroom.base.errors import Conflict, InvalidInput
from greenroom.base.frozen import EMPTY
from greenroom.llm.answers import ASK_USER
from greenroom.registry.definition import Definition
from greenroom.registry.tool_names import TASK
from greenroom.tools.environment import Environment
from greenroom.tools.tool import Tool

ToolSource = Callable[[Definition], Iterable[Tool]]
"""Gives the tools that a definition has by what it declares, whatever its `tools` say."""


@dataclass(frozen=True, slots=True, eq=False)
class ToolSnapshot:
    """A snapshot is a runtime's tools at one moment. A run keeps the one that it began with."""

    tools: Mapping[str, Tool] = EMPTY
    by_name_only: frozenset[str] = frozenset()
    """These reach no definition through a wildcard, or through `tools` being left out."""
    sources: tuple[ToolSource, ...] = ()


class Toolbox:
    """This holds a runtime's tools. Any thread may change them, and no run at work is affected."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.snapshot = ToolSnapshot()
        self._lock = threading.Lock()

    def add(self, tools: Iterable[Tool], *, inherited: bool = True, replace: bool = False) -> None:
        with self._lock:
            snapshot, added = self.snapshot, dict[str, Tool]()
            for tool in tools:
                if not isinstance(tool, Tool):
                    raise InvalidInput(f"{tool!r:.60} is not a tool; decorate it with @tool")
                if tool.name in (TASK, ASK_USER):
                    raise Conflict(f"the runtime has its own {tool.name!r}; rename yours")
                if tool.name in added or (tool.name in snapshot.tools and not replace):
                    raise Conflict(f"there is already a tool named {tool.name!r}")
                added[tool.name] = tool
            private = snapshot.by_name_only.difference(added).union(() if inherited else added)
            self.snapshot = ToolSnapshot({**snapshot.tools, **added}, private, snapshot.sources)

    def remove(self, names: Iterable[str]) -> None:
        gone = {names} if isinstance(names, str) else set(names)
        with self._lock:
            snapshot = self.snapshot
            kept = {name: tool for name, tool in snapshot.tools.items() if name not in gone}
            self.snapshot = ToolSnapshot(kept, snapshot.by_name_only - gone, snapshot.sources)

    def exchange(self, names: Iterable[str], tools: Sequence[Tool]) -> None:
        """Offer `tools` in place of those named. One that stays is never missing in between."""
        self.add(tools, replace=True)
        self.remove(set(names).difference(tool.name for tool in tools))

    def add_source(self, source: ToolSource) -> None:
        with self._lock:
            snapshot = self.snapshot
            self.snapshot = ToolSnapshot(
                snapshot.tools, snapshot.by_name_only, (*snapshot.sources, source)
            )
