"""This module builds agents as children, and carries out `Spawn` and `StopChild`."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any, TypedDict, Unpack

from greenroom.actors.agent import Agent
from greenroom.actors.effects import Result
from greenroom.actors.server import AgentServer
from greenroom.actors.system import ActorSystem
from greenroom.base.errors import InvalidInput, LimitReached, NotFound, Refused
from greenroom.base.ids import new_id
from greenroom.base.journal import Journal
from greenroom.base.scope import Scope, check_name
from greenroom.directives.builtin import Restart, Spawn, StopChild
from greenroom.supervision.spec import ChildSpec
from greenroom.supervision.supervisor import DynamicSupervisor

AgentSource = type[Agent[Any, Any]] | Agent[Any, Any] | str

MAX_DEPTH = 32
"""Starting and stopping a subtree recurse through it, so its depth must fit on the stack."""

_DEFAULT_SCOPE = Scope()


class SpawnOptions(TypedDict, total=False):
    """These are the keyword arguments of `spawn`."""

    id: str | None
    """Unique within the tenant. Made up if not given."""
    tenant: str
    state: Any
    """The initial state, or a mapping of its fields."""
    restart: Restart
    reset_on_restart: bool
    """Restart from the initial state, not the last committed one."""
    channels: Sequence[str]
    """In addition to the agent's own."""
    shutdown_timeout: float
    journal: Journal


class AgentFactory:
    """This builds the child spec for an agent's class, an instance, or a definition's name."""

    def __init__(
        self, system: ActorSystem, by_name: Callable[[str, Scope], Agent[Any, Any]]
    ) -> None:
        self._system = system
        self._by_name = by_name
        system.router.add(Spawn, self._spawn)
        system.router.add(StopChild, _stop_child)

    def build(self, source: AgentSource, **options: Unpack[SpawnOptions]) -> ChildSpec:
        scope = Scope(options["tenant"]) if "tenant" in options else _DEFAULT_SCOPE
        agent = self._instance(source, scope)
        id = child_id(options.get("id"), "agent")
        given = options.get("state")
        state = agent.contract.check_state(agent.initial_state() if given is None else given)
        server = AgentServer(self._system, agent, id, scope, state)
        if agent.channels or "channels" in options:
            server.channels = _channels(agent.channels, options.get("channels", ()))
        for name, value in options.items():
            if name in ("journal", "reset_on_restart", "shutdown_timeout"):
                setattr(server, name, value)
            elif name not in SpawnOptions.__optional_keys__:
                known = ", ".join(SpawnOptions.__annotations__)
                raise InvalidInput(f"{name!r} is not an option; the options are {known}")
        return ChildSpec(server, scope.tenant, options.get("restart", "transient"))

    def _instance(self, source: AgentSource, scope: Scope) -> Agent[Any, Any]:
        if isinstance(source, type) and issubclass(source, Agent):
            return source()
        if isinstance(source, str):
            return self._by_name(source, scope)
        if isinstance(source, Agent):
            return source
        raise InvalidInput(f"expected an Agent, its class or a definition's name, not {source!r}")

    def _spawn(self, spawn: Spawn, parent: AgentServer) -> None:
        if parent.phase != "running":
            raise Refused(f"agent {parent.id!r} is stopping, so it starts no more children")
        if parent.depth >= MAX_DEPTH:
            raise LimitReached(f"agents can be spawned at most {MAX_DEPTH} levels deep")
        tenant = parent.scope.tenant
        spec = self.build(
            spawn.agent, id=spawn.id, tenant=tenant, state=spawn.state, restart=spawn.restart
        )
        child, spec.parent = spec.child, parent
        effect = parent.effects.reserve(spawn)
        assert isinstance(child, AgentServer)
        assert isinstance(parent.supervisor, DynamicSupervisor)
        child.scope, child.depth = parent.scope, parent.depth + 1
        try:
            parent.supervisor.start_child(spec)
        except Exception:
            parent.effects.settle(effect)
            raise
        effect.ending = child.ended
        effect.cancel = lambda: child.request_stop(now=_was_killed(parent))
        parent.children[child.id] = child
        context = copy_context()

        def report() -> None:
            del parent.children[child.id]
            exit = None if spawn.on_exit is None else child.ended.result()
            context.run(parent.effects.deliver, Result(effect, exit, spawn.on_exit))

        child.ended.when_done(report)


def child_id(given: str | None, kind: str) -> str:
    if given is None:
        return new_id(kind)
    check_name("an id", given)
    return given


def _stop_child(stop: StopChild, parent: AgentServer) -> None:
    if stop.id not in parent.children:
        raise NotFound(f"agent {parent.id!r} has no child {stop.id!r}")
    parent.children[stop.id].request_stop()


def _was_killed(server: AgentServer) -> bool:
    return server.mailbox.closed is not None and server.mailbox.closed.reason == "killed"


def _channels(*groups: Sequence[str]) -> tuple[str, ...]:
    names = [name for group in groups for name in ([group] if isinstance(group, str) else group)]
    for name in names:
        check_name("a channel", name)
    return tuple(dict.fromkeys(names))
