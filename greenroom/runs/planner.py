"""A run records only names. The planner finds the things that they stand for in this process."""

import json
import sys
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any

from greenroom.base.budget import Budget
from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import EMPTY
from greenroom.base.scope import Scope
from greenroom.llm.answers import ASK_USER
from greenroom.llm.facts import HandedOff, RunStarted, is_known
from greenroom.llm.output import OutputType
from greenroom.llm.services import Services
from greenroom.llm.tool_access import ToolResolver
from greenroom.llm.toolbox import Toolbox
from greenroom.models.directory import DEFAULT
from greenroom.registry.definition import Definition
from greenroom.registry.models import resolve_model
from greenroom.registry.registry import Registry
from greenroom.registry.tool_names import WORKSPACE_TOOLS
from greenroom.store.records import RunInfo
from greenroom.tools.workspace.workspace import Workspace, unguarded_tools

_REMEMBERED_TYPES = 1024
_SHARED_RESOLVERS = 8


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan is a run's record and request, with the tools and output type that they name."""

    info: RunInfo
    request: RunStarted
    resolver: ToolResolver
    output_type: OutputType | None

    @property
    def scope(self) -> Scope:
        return self.info.scope


class Planner:
    """The planner finds a run's tools and output type, and says what it needs of a process."""

    def __init__(
        self, services: Services, registry: Registry, toolbox: Toolbox, budget: Budget
    ) -> None:
        self._services = services
        self._clock = services.supervisor.system.clock
        self._registry = registry
        self._toolbox = toolbox
        self.budget = budget
        """The runtime's, which fills the gaps in a run's own."""
        self._resolvers: deque[ToolResolver] = deque(maxlen=_SHARED_RESOLVERS)
        self._output_types: dict[str, OutputType] = {}
        self._analyse = lru_cache(_REMEMBERED_TYPES)(OutputType)

    def recall(self, info: RunInfo, request: RunStarted) -> Plan:
        own, workspace = request.definitions, request.workspace
        resolver = self.resolver(info.scope, own, workspace, request.tools)
        return Plan(info, request, resolver, self.output_type_of(info))

    def resolver(
        self,
        scope: Scope,
        own: Sequence[Definition],
        workspace: Workspace | None,
        ceiling: tuple[str, ...] | None,
    ) -> ToolResolver:
        definitions, snapshot = self._registry.offered(scope), self._toolbox.snapshot
        environment = self._toolbox.environment.for_run(workspace)
        if own:
            definitions = {**definitions, **{each.name: each for each in own}}
        if workspace is not None:
            tools = {name: t for name, t in snapshot.tools.items() if name not in WORKSPACE_TOOLS}
            tools.update((tool.name, tool) for tool in unguarded_tools(workspace, self._clock))
            return ToolResolver(definitions, replace(snapshot, tools=tools), ceiling, environment)
        wanted = (definitions, snapshot, ceiling, environment)
        for known in self._resolvers:
            if (known.definitions, known.snapshot, known.ceiling, known.environment) == wanted:
                return known
        self._resolvers.appendleft(ToolResolver(*wanted))
        return self._resolvers[0]

    def requirements(self, request: RunStarted, resolver: ToolResolver) -> tuple[str, ...]:
        """List what a process must have in order to continue a run, as `RunInfo.requires`."""
        environment, hosted = resolver.environment, resolver.snapshot.tools
        given = {name for toolset in resolver.reach(request.agent) for name in toolset.tools}
        tools = {name if name in hosted else environment.aliases.get(name, name) for name in given}
        brought = (ASK_USER, *WORKSPACE_TOOLS) if request.workspace else (ASK_USER,)
        needs = [f"tool:{name}" for name in sorted(tools) if name in hosted and name not in brought]
        if environment.has_restrictions or any(each.hooks for each in request.definitions):
            needs.append("rules:scoped")  # A version that would not enforce them leaves it alone.
        if any(definition.handoffs for definition in request.definitions):
            needs.append(HandedOff.requires)
        named = {"pool": request.pool, "output": request.output_type}
        needs += (f"{kind}:{name}" for kind, name in named.items() if name)
        return (*needs, *self._endpoints_needed(request), *self.added_models_needed(request))

    def lacks(self, requires: Iterable[str]) -> list[str]:
        """What this process would need in order to continue a run that `requires` these."""
        return [need for need in requires if not self._has(*need.split(":", 1))]

    @property
    def added_models(self) -> Collection[str | None]:
        return self._services.named_models.keys()

    def added_models_needed(self, request: RunStarted) -> list[str]:
        """A process that lacked one, or its alias, would send the history to an endpoint."""
        if not (added := self.added_models):
            return []
        aliases, needs = self._aliases(), set()
        for definition in request.definitions:
            if (model := resolve_model(definition, aliases) or request.model) in added:
                needs.add(f"added_model:{model}")
                written = (
                    [definition.model] if isinstance(definition.model, str) else definition.model
                )
                used = aliases.keys() & {name.casefold() for name in written or ()}
                needs.update(f"alias:{json.dumps([each, aliases[each]])}" for each in used)
        return sorted(needs)

    def output_type(self, annotation: Any) -> OutputType | None:
        if annotation is None or annotation is str:
            return None
        try:
            typed = self._analyse(annotation)
        except TypeError:
            raise InvalidInput(f"output_type must be a type, not {annotation!r:.60}") from None
        if len(self._output_types) >= _REMEMBERED_TYPES:
            del self._output_types[next(iter(self._output_types))]
        self._output_types[typed.key] = typed
        return typed

    def output_type_of(self, info: RunInfo) -> OutputType | None:
        keys = (need.split(":", 1)[1] for need in info.requires if need.startswith("output:"))
        return next(map(self.find_output_type, keys), None)

    def find_output_type(self, key: str) -> OutputType | None:
        if key not in self._output_types:
            # Only among modules that are loaded: what a store says must not cause an import.
            module, _, name = key.rpartition("@")[0].partition(":")
            found = reduce(
                lambda owner, part: getattr(owner, "__dict__", EMPTY).get(part),
                name.split("."),
                sys.modules.get(module),
            )
            if isinstance(found, type):
                self.output_type(found)
        return self._output_types.get(key)

    def _has(self, kind: str, name: str) -> bool:
        if kind == "rules":
            return True
        if kind == "fact":
            return is_known(name)
        if kind == "output":
            return self.find_output_type(name) is not None
        if kind == "format":
            return name == "files"
        if kind == "added_model":
            return name in self._services.named_models
        if kind == "alias":
            alias, model = json.loads(name)
            return bool(self._aliases().get(alias) == model)
        if kind in ("endpoint", "model"):
            gateway = self._services.default_gateway
            return gateway is None or gateway.may_serve(name, with_own_model=kind == "model")
        return name in (self._services.pools if kind == "pool" else self._toolbox.snapshot.tools)

    def _endpoints_needed(self, request: RunStarted) -> list[str]:
        """A process that took the run on without them would fail it for good."""
        aliases = self._services.model_aliases
        is_named = request.model or all(resolve_model(d, aliases) for d in request.definitions)
        return [
            f"{kind}:{name}"
            for name in request.endpoints or (DEFAULT,)
            for kind in (("endpoint",) if is_named else ("endpoint", "model"))
            if self._has(kind, name)
        ]

    def _aliases(self) -> dict[str, str]:
        return {alias.casefold(): model for alias, model in self._services.model_aliases.items()}
