"""The agents and tools within a run's reach, and which of them each agent gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from greenroom.llm.answers import ASK_USER, question_tool
from greenroom.llm.delegation import task_spec
from greenroom.llm.toolbox import Shelf
from greenroom.registry.definition import Definition
from greenroom.registry.grants import grant
from greenroom.registry.tool_names import TASK, matching
from greenroom.tools.tool import Tool, ToolSpec

MAX_PINNED = 16


@dataclass(frozen=True, slots=True)
class Outfit:
    """What one agent works with."""

    definition: Definition
    tools: Mapping[str, Tool]
    """All but `task`, which each conversation makes for itself."""
    specs: tuple[ToolSpec, ...]
    delegates: Mapping[str, Definition]
    missing: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(spec.name for spec in self.specs)

    def limited_to(self, names: Sequence[str], agents: Sequence[str] | None) -> "Outfit":
        """Keep only these tools and, unless `agents` is `None`, only these delegates."""
        tools = {name: tool for name, tool in self.tools.items() if name in names}
        delegates = {
            name: other
            for name, other in self.delegates.items()
            if TASK in names and (agents is None or name in agents)
        }
        return replace(self, tools=tools, specs=_specs(tools, delegates), delegates=delegates)


class Catalogue:
    """It never changes, so runs that see the same agents and tools share one, and its caches."""

    def __init__(
        self, definitions: Mapping[str, Definition], shelf: Shelf, ceiling: Sequence[str] | None
    ) -> None:
        self.definitions = definitions
        self.shelf = shelf
        self.ceiling = ceiling
        names = [*shelf.tools, ASK_USER, TASK]
        if ceiling is not None:
            allowed = {name for entry in ceiling for name in matching(entry, names)}
            names = [name for name in names if name in allowed]
        self._names = names
        self._by_name_only = [n for n in names if n in shelf.by_name_only or n == ASK_USER]
        self._outfits: dict[tuple[str, bool], Outfit] = {}
        self._reach: dict[str, tuple[Outfit, ...]] = {}

    def outfit(self, definition: Definition, *, is_child: bool) -> Outfit:
        key = (definition.name, is_child)
        cached = self._outfits.get(key)
        if cached is None or not (
            cached.definition is definition or cached.definition == definition
        ):
            cached = self._outfits[key] = self._fit(definition, is_child)
        return cached

    def reach(self, name: str) -> tuple[Outfit, ...]:
        """An agent's outfit, then those of the nearest agents that its work may pass to."""
        if name not in self._reach:
            outfits, seen = [self.outfit(self.definitions[name], is_child=False)], {name}
            for outfit in outfits:
                for delegate in outfit.delegates.values():
                    if delegate.name not in seen and len(outfits) <= MAX_PINNED:
                        seen.add(delegate.name)
                        outfits.append(self.outfit(delegate, is_child=True))
            self._reach[name] = tuple(outfits)
        return self._reach[name]

    def _fit(self, definition: Definition, is_child: bool) -> Outfit:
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
            name: question_tool() if name == ASK_USER else self.shelf.tools[name]
            for name in granted.tools
            if name != TASK
        }
        for tool in (each for source in self.shelf.sources for each in source(definition)):
            if self.ceiling is None or any(matching(entry, [tool.name]) for entry in self.ceiling):
                tools[tool.name] = tool
        return Outfit(definition, tools, _specs(tools, delegates), delegates, granted.missing)


def _specs(tools: Mapping[str, Tool], delegates: Mapping[str, Definition]) -> tuple[ToolSpec, ...]:
    return (*tools.values(), task_spec(delegates)) if delegates else (*tools.values(),)
