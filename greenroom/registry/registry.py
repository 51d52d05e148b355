"""This module holds the definitions that a runtime knows, by name."""

import builtins
import os
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from greenroom.actors.server import AgentServer
from greenroom.base.errors import Conflict, InvalidInput, NotFound
from greenroom.base.frozen import FrozenDict
from greenroom.base.log import logger
from greenroom.base.scope import Scope
from greenroom.registry.definition import Definition, import_path
from greenroom.registry.lookup import search, unknown_agent
from greenroom.registry.sources import (
    LoadSummary,
    Notice,
    Source,
    agent_folders,
    existing,
    read_source,
)
from greenroom.signals.bus import Bus

Visibility = Callable[[Scope], bool]
Listener = Callable[[str, Definition | None], object]


@dataclass(frozen=True, slots=True)
class Registration:
    """A Registration is the data of `agent.registered` and `agent.unregistered`."""

    name: str
    path: str | None


@dataclass(frozen=True, slots=True)
class RunningAgent:
    """A RunningAgent is one entry of `Registry.running()`."""

    id: str
    name: str
    """The name of its definition or class."""
    tenant: str
    run_id: str | None
    """Set for a conversation, which lives only while its run is at work."""


class Registry:
    """A Registry holds a runtime's definitions by name, as in `rt.registry.load("agents")`.

    A name belongs to the definition registered in code, or else to the first file loaded. It is
    safe to use from any thread, and a reader sees each load or reload whole, or not at all.
    """

    def __init__(
        self, bus: Bus | None = None, servers: Mapping[tuple[str, str], AgentServer] | None = None
    ) -> None:
        self._bus = bus
        self._servers = servers
        self._lock = threading.RLock()
        self._reading = threading.RLock()  # Held over disk reads, which look-ups never wait for.
        self._definitions: dict[str, Definition] = {}
        self._snapshot: Mapping[str, Definition] | None = None
        self._visibility: dict[str, Visibility] = {}
        self._in_code: set[str] = set()
        self._withdrawn: set[str] = set()
        self._sources: dict[Path, Source] = {}
        self._listeners: builtins.list[Listener] = []

    def register(
        self, definition: Definition, *, replace: bool = False, when: Visibility | None = None
    ) -> Definition:
        """Add a definition. With `when`, only the scopes that it accepts can see or run it."""
        if not isinstance(definition, Definition):
            raise InvalidInput(
                f"expected a Definition, not {definition!r:.60}; load() takes a path"
            )
        name = definition.name
        with self._lock:
            if (holder := self._definitions.get(name)) and not replace:
                raise Conflict(f"{_taken(holder)}; pass replace=True to replace it")
            self._in_code.add(name)
            self._visibility.pop(name, None)
            if when is not None:
                self._visibility[name] = when
            self._apply({name: definition})
        return definition

    def unregister(self, name: str) -> Definition:
        """Remove a definition. Agents that are running keep it."""
        with self._lock:
            definition = self.get(name)
            self._in_code.discard(name)
            self._visibility.pop(name, None)
            if any(d.name == name for s in self._sources.values() for d in s.definitions.values()):
                self._withdrawn.add(name)  # Or the next reload would bring it back.
            self._apply({name: None})
        return definition

    def get(self, name: str, scope: Scope | None = None) -> Definition:
        """Return the definition of that name. With no scope, none is hidden."""
        with self._lock:
            definition, when = self._definitions.get(name), self._visibility.get(name)
        if definition is None or (scope and when and not _accepts(when, scope, name)):
            raise unknown_agent(name, self.offered(scope))
        return definition

    def get_by_class(self, agent: type) -> Definition:
        """The definition whose `agent_module` is that class."""
        path = import_path(agent)
        for definition in self.list():
            if definition.agent_module in (path, path.replace(":", ".")):
                return definition
        raise NotFound(f"no definition has the agent_module {path!r}")

    def offered(self, scope: Scope | None = None) -> Mapping[str, Definition]:
        """What a run in that scope may use, by name. Later changes do not show in it."""
        with self._lock:
            if self._snapshot is None:
                self._snapshot = FrozenDict(sorted(self._definitions.items()))
            everything, limited = self._snapshot, tuple(self._visibility.items())
        hidden = {name for name, when in limited if scope and not _accepts(when, scope, name)}
        if not hidden:
            return everything
        return FrozenDict(item for item in everything.items() if item[0] not in hidden)

    def list(self, scope: Scope | None = None) -> builtins.list[Definition]:
        """Return the definitions in order of name."""
        return [*self.offered(scope).values()]

    def find(self, query: str, scope: Scope | None = None) -> builtins.list[Definition]:
        """Search by a misspelt name, or by words of the description. The best comes first."""
        return search(query, self.offered(scope))

    def running(
        self, name: str | None = None, *, tenant: str | None = None
    ) -> builtins.list[RunningAgent]:
        """The agents that are running, oldest first. With no tenant, those of every tenant."""
        return [
            RunningAgent(server.id, server.name, server.scope.tenant, server.scope.run_id)
            for server in [*(self._servers or {}).values()]
            if name in (None, server.name) and tenant in (None, server.scope.tenant)
        ]

    def __contains__(self, name: object) -> bool:
        return name in self._definitions

    def load(self, path: str | os.PathLike[str], *, trusted: bool = False) -> LoadSummary:
        """Read a markdown file, or all under a folder. A broken file does not stop the rest.

        Only a `trusted` source may name Python code to import.
        """
        with self._reading:
            source = self._read(existing(path).absolute(), trusted)
            with self._lock:
                self._withdrawn -= {each.name for each in source.summary.loaded}
                return self._merge([source])

    def discover(
        self,
        project: str | os.PathLike[str] = ".",
        *,
        home: str | os.PathLike[str] | None = None,
        trusted: bool = False,
    ) -> LoadSummary:
        """Load the project's agents, then the user's, then those of plugins."""
        folders = agent_folders(existing(project), Path.home() if home is None else Path(home))
        return sum((self.load(folder, trusted=trusted) for folder in folders), LoadSummary())

    def reload(self) -> LoadSummary:
        """Read every loaded path again. A file that has broken keeps its last good version."""
        with self._reading:
            sources = [self._read(source.root, source.trusted) for source in self._loaded()]
            with self._lock:
                summary = self._merge(sources)
        for notice in summary.errors:
            self._announce("agent.load_failed", notice)
        return summary

    def watch(self) -> Coroutine[Any, Any, None]:
        """Await it to reload whenever a loaded path changes. Needs the `watch` extra."""
        from greenroom.registry.watching import reload_on_change

        return reload_on_change(self._loaded, self.reload)

    @contextmanager
    def following(self, listener: Listener) -> Iterator[None]:
        """Tell `listener` of each definition there is, then of each change before it returns."""
        with self._lock:
            for name, definition in self._definitions.items():
                listener(name, definition)
            self._listeners.append(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)

    def _loaded(self) -> builtins.list[Source]:
        with self._lock:
            return [*self._sources.values()]

    def _read(self, root: Path, trusted: bool) -> Source:
        before = self._sources.get(root)
        last_good = before.definitions if before and before.trusted == trusted else {}
        return read_source(root, trusted=trusted, last_good=last_good)

    def _merge(self, sources: builtins.list[Source]) -> LoadSummary:
        self._sources.update((source.root, source) for source in sources)
        wanted: dict[str, Definition | None] = {}
        for source in self._sources.values():
            for definition in source.definitions.values():
                if definition.name not in self._withdrawn:
                    wanted.setdefault(definition.name, definition)
        changes = dict.fromkeys(self._definitions) | wanted
        self._apply({n: d for n, d in changes.items() if n not in self._in_code})

        summary = sum((source.summary for source in sources), LoadSummary())
        loaded, shadowed, skipped = [], [], [*summary.skipped]
        for definition in summary.loaded:
            holder = self._definitions.get(definition.name)
            if holder is not None and holder.path == definition.path:
                loaded.append(definition)
            else:
                reason = _taken(holder) if holder else "it was unregistered"
                skipped.append(Notice(str(definition.path), reason))
                shadowed.append(definition)
        return replace(
            summary, loaded=tuple(loaded), skipped=tuple(skipped), shadowed=tuple(shadowed)
        )

    def _apply(self, changes: Mapping[str, Definition | None]) -> None:
        for name, definition in changes.items():
            before = self._definitions.get(name)
            if definition == before:
                continue
            self._snapshot = None
            if definition is not None:
                self._definitions[name] = definition
                self._announce("agent.registered", Registration(name, definition.path))
            elif before is not None:
                del self._definitions[name]
                self._announce("agent.unregistered", Registration(name, before.path))
            for listener in self._listeners:
                listener(name, definition)

    def _announce(self, signal_type: str, data: object) -> None:
        if self._bus is not None:
            self._bus.announce(signal_type, data, source="registry")


def _taken(holder: Definition) -> str:
    return f"the name {holder.name!r} is taken by {holder.path or 'a definition made in code'}"


def _accepts(when: Visibility, scope: Scope, name: str) -> bool:
    try:
        return bool(when(scope))
    except Exception:  # One definition's faulty rule must not stop every run.
        logger(definition=name).exception("`when` raised, so the definition is hidden")
        return False
