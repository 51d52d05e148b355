"""This module decides which of a run's tools and agents each of its agents gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from greenroom.llm.answers import ASK_USER, question_tool
from greenroom.llm.toolbox import ToolSnapshot
from greenroom.registry.definition import Definition
from greenroom.registry.grants import grant
from greenroom.registry.lookup import describe
from greenroom.registry.tool_names import TASK, matching
from greenroom.tools.tool import Tool, ToolSpec

MAX_PINNED = 16


@dataclass(frozen=True)
class AgentToolset:
    """The tools and delegates that one agent works with."""

    definition: Definition
    tools: Mapping[str, Tool]
    """All but `task`, which each conversation makes for itself."""
    specs: tuple[ToolSpec, ...]
    delegates: Mapping[str, Definition]
    missing: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(spec.name for spec in self.specs)

    def may_repeat(self, tool: str) -> bool:
        """Whether a call that was cut short can simply be made again."""
        return tool not in self.tools or self.tools[tool].idempotent

    def limited_to(self, names: Sequence[str], agents: Sequence[str] | None) -> "AgentToolset":
        """Keep only these tools and, unless `agents` is `None`, only these delegates."""
        if names == self.names and agents is None:
            return self
        tools = {name: tool for name, tool in self.tools.items() if name in names}
        delegates = {
            name: other
            for name, other in self.delegates.items()
            if TASK in names and (agents is None or name in agents)
        }
        return replace(self, tools=tools, specs=_specs(tools, delegates), delegates=delegates)


class ToolResolver:
    """Gives each definition its toolset, from the agents and tools within a run's reach.

    It never changes, so runs that see the same agents and tools share one, and its caches.
    """

    def __init__(
        self,
        definitions: Mapping[str, Definition],
        snapshot: ToolSnapshot,
        ceiling: Sequence[str] | None,
    ) -> None:
        self.definitions = definitions
        self.snapshot = self.shelf = snapshot
        self.ceiling = ceiling
        names = [*snapshot.tools, ASK_USER, TASK]
        if ceiling is not None:
            allowed = {name for entry in ceiling for name in matching(entry, names)}
            names = [name for name in names if name in allowed]
        self._names = names
        self._by_name_only = [n for n in names if n in snapshot.by_name_only or n == ASK_USER]
        self._toolsets: dict[tuple[str, bool], AgentToolset] = {}
        self._reach: dict[str, tuple[AgentToolset, ...]] = {}

    def toolset(self, definition: Definition, *, is_child: bool) -> AgentToolset:
        key = (definition.name, is_child)
        cached = self._toolsets.get(key)
        if cached is None or not (
            cached.definition is definition or cached.definition == definition
        ):
            cached = self._toolsets[key] = self._resolve(definition, is_child)
        return cached

    def reach(self, name: str) -> tuple[AgentToolset, ...]:
        """An agent's toolset, then those of the nearest agents that its work may pass to."""
        if name not in self._reach:
            toolsets, seen = [self.toolset(self.definitions[name], is_child=False)], {name}
            for toolset in toolsets:
                for delegate in toolset.delegates.values():
                    if delegate.name not in seen and len(toolsets) <= MAX_PINNED:
                        seen.add(delegate.name)
                        toolsets.append(self.toolset(delegate, is_child=True))
            self._reach[name] = tuple(toolsets)
        return self._reach[name]

    def _resolve(self, definition: Definition, is_child: bool) -> AgentToolset:
        exact = [entry for entry in definition.tools or () if not {"*", "?"} & set(entry)]
        named = {name for entry in exact for name in matching(entry, self._by_name_only)}
        named.update(definition.implied_tools)
        available = [n for n in self._names if n in named or n not in self._by_name_only]
        granted = grant(definition, available, is_child=is_child)
        # An agent is offered itself only when it asks for `task` by name.
        may_recurse = TASK in grant(definition, available, is_child=True).tools
        delegates = {
            name: other
            for name, other in self.definitions.items()
            if granted.may_delegate_to(name) and (may_recurse or name != definition.name)
        }
        tools = {
            name: question_tool() if name == ASK_USER else self.snapshot.tools[name]
            for name in granted.tools
            if name != TASK
        }
        for tool in (each for source in self.snapshot.sources for each in source(definition)):
            if self.ceiling is None or any(matching(entry, [tool.name]) for entry in self.ceiling):
                tools[tool.name] = tool
        return AgentToolset(definition, tools, _specs(tools, delegates), delegates, granted.missing)


def _task_spec(delegates: Mapping[str, Definition]) -> ToolSpec:
    return ToolSpec(
        name=TASK,
        description=(
            "Hand a task to a sub-agent and get its answer. It sees only your prompt. "
            f"Sub-agents:\n{describe(delegates)}"
        ),
        parameters={
            "type": "object",
            "properties": {
                "subagent_type": {"type": "string", "enum": list(delegates)},
                "prompt": {"type": "string", "description": "The task, with all that it needs"},
                "description": {"type": "string", "description": "The task in a few words"},
            },
            "required": ["subagent_type", "prompt"],
        },
    )


def _specs(tools: Mapping[str, Tool], delegates: Mapping[str, Definition]) -> tuple[ToolSpec, ...]:
    return (*tools.values(), _task_spec(delegates)) if delegates else (*tools.values(),)
