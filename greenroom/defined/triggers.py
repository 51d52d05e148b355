"""A trigger starts a defined agent when a signal that it subscribes to finds it not running."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial

from greenroom.actors.events import DeadLetter
from greenroom.actors.server import AgentServer
from greenroom.actors.subscriptions import deliver_signal
from greenroom.base.errors import Conflict, summarise
from greenroom.base.log import logger
from greenroom.base.scope import Scope
from greenroom.defined.agent import Ask
from greenroom.registry.definition import Definition
from greenroom.registry.registry import Registry
from greenroom.registry.signals import Trigger
from greenroom.signals.patterns import matches
from greenroom.signals.signal import RESERVED, Signal
from greenroom.supervision.agents import AgentFactory
from greenroom.supervision.supervisor import DynamicSupervisor

Address = tuple[str, str]
"""A tenant, and a definition's name."""


@dataclass(frozen=True, slots=True)
class Wake:
    """This turns a signal into one action, however many of the definition's patterns match it."""

    definition: Definition
    trigger: Trigger

    def __call__(self, signal: Signal) -> Ask | Signal | None:
        if not self.is_due(signal):
            return None
        return signal if self.definition.agent_module else Ask.about(signal, self.trigger)

    def is_due(self, signal: Signal) -> bool:
        path, name = f"/{signal.agent_path or ''}/", self.definition.name
        if f"/{name}/" in path or f"/{name}#" in path:
            return False  # It sent the signal itself, or an agent that it delegated to did.
        # Or `**` would start a run for each step of every other run.
        is_runtimes = signal.type.partition(".")[0] in RESERVED
        fitting = (
            each
            for each in self.definition.signals.subscribe
            if matches(each.pattern, signal.type) and not (is_runtimes and each.pattern[0] == "*")
        )
        return next(fitting, None) is self.trigger


class Triggers:
    """This subscribes for each definition, while no running agent of it does so itself."""

    def __init__(self, registry: Registry, root: DynamicSupervisor, agents: AgentFactory) -> None:
        self._registry = registry
        self._root = root
        self._system = root.system
        self._agents = agents
        self._lock = threading.Lock()
        self._disconnects: dict[str, list[Callable[[], None]]] = {}
        self._stop_noting: Callable[[], None] | None = None
        self._running: dict[Address, set[AgentServer]] = {}
        self._held: dict[Address, list[tuple[Wake, Signal, Context]]] = {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        try:
            with self._registry.following(self._follow):
                yield
        finally:
            self._held.clear()
            for name in list(self._disconnects):
                self._follow(name, None)

    def _follow(self, name: str, definition: Definition | None) -> None:
        connect = self._system.bus.topics.connect
        with self._lock:
            stale = self._disconnects.pop(name, ())
            if definition is not None and definition.signals.subscribe:
                self._disconnects[name] = [
                    connect(
                        partial(self._on_signal, Wake(definition, each)), each.pattern, None, None
                    )
                    for each in definition.signals.subscribe
                ]
            for disconnect in stale:
                disconnect()
            # A listener makes every start cost a little more, so there is one only when needed.
            if self._disconnects and self._stop_noting is None:
                self._stop_noting = connect(self._note_start, "agent.started", None, None)
            elif not self._disconnects and self._stop_noting is not None:
                self._stop_noting()
                self._stop_noting = None

    def _note_start(self, started: Signal) -> None:
        server = self._system.agents.get((str(started.tenant), started.source))
        if server and any(isinstance(each.then, Wake) for each in server.agent.subscriptions):
            address = (server.scope.tenant, server.name)
            self._running.setdefault(address, set()).add(server)
            server.ended.when_done(partial(self._note_end, address, server))

    def _note_end(self, address: Address, server: AgentServer) -> None:
        servers = self._running.get(address, set())
        servers.discard(server)
        if not servers:
            self._running.pop(address, None)

    def _on_signal(self, wake: Wake, signal: Signal) -> None:
        if signal.tenant is None:
            return
        address = (signal.tenant, wake.definition.name)
        if self._listeners(address) or not wake.is_due(signal):
            return
        if address not in self._held:
            # Not now: starting may run the host's code, and the bus is in the middle of a send.
            self._system.home.call_soon(partial(self._deliver, address), Context())
        self._held.setdefault(address, []).append((wake, signal, copy_context()))

    def _listeners(self, address: Address) -> list[AgentServer]:
        return [each for each in self._running.get(address, ()) if each.mailbox.closed is None]

    def _deliver(self, address: Address) -> None:
        namesake = self._system.agents.get(address)
        if namesake is not None and namesake.mailbox.closed is not None:
            retry = partial(self._system.home.call_soon, partial(self._deliver, address), Context())
            namesake.ended.when_done(retry)
            return
        tenant, name = address
        held = self._held.pop(address, ())
        if not held or name not in self._registry.offered(Scope(tenant)):
            return
        try:
            servers = self._listeners(address) or [self._start(tenant, name, namesake)]
        except Exception as error:
            logger(tenant=tenant, agent=name).error("not started", reason=summarise(error))
            letter = DeadLetter(name, "Signal", f"it could not be started: {summarise(error)}")
            for _, signal, _ in held:
                if signal.type != "dead_letter":
                    self._system.bus.announce("dead_letter", letter, source=name, tenant=tenant)
            return
        for server in servers:
            for wake, signal, context in held:
                context.run(deliver_signal, server, wake, signal)

    def _start(self, tenant: str, name: str, namesake: AgentServer | None) -> AgentServer:
        if namesake is not None:
            if namesake.name != name:
                raise Conflict(f"the id {name!r} belongs to a {namesake.name}")
            return namesake  # It began before its definition subscribed to anything.
        self._root.start_child(self._agents.build(name, id=name, tenant=tenant))
        started: AgentServer = self._system.find(tenant, name)
        return started
