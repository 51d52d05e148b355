"""`SupervisorRef` is the handle by which a host uses a supervisor, from any thread or loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Unpack

import pykka
from typing_extensions import TypeVar

from greenroom.actors.agent import Agent
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.ref import AgentRef, Ref
from greenroom.actors.server import AgentServer
from greenroom.actors.state import State
from greenroom.base.checks import check
from greenroom.base.errors import InvalidInput, Refused
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.directives.builtin import Restart
from greenroom.supervision.agents import AgentFactory, SpawnOptions, child_id
from greenroom.supervision.policy import RestartPolicy
from greenroom.supervision.spec import ChildCounts, ChildInfo, ChildSpec
from greenroom.supervision.supervisor import DynamicSupervisor
from greenroom.supervision.thread_child import ThreadChild, ThreadRef

S = TypeVar("S", bound=State, default=Any)
A = TypeVar("A", default=Any)
T = TypeVar("T")


class SupervisorRef(Ref[DynamicSupervisor]):
    """This is a handle on a supervisor. `rt.supervisor` is the root one.

    workers = await rt.supervisor.start_supervisor(max_children=100)
    counter = await workers.spawn(Counter, restart="permanent")
    """

    __slots__ = ("_agents",)

    def __init__(self, supervisor: DynamicSupervisor, agents: AgentFactory) -> None:
        super().__init__(supervisor)
        self._agents = agents

    async def spawn(
        self, agent: type[Agent[S, A]] | Agent[S, A] | str, **options: Unpack[SpawnOptions]
    ) -> AgentRef[S, A]:
        """Start an agent from its class, an instance, or a definition's name."""
        spec = self._agents.build(agent, **options)
        await self._start(spec)
        assert isinstance(spec.child, AgentServer)
        return AgentRef(spec.child)

    async def start_supervisor(
        self,
        *,
        id: str | None = None,
        policy: RestartPolicy | None = None,
        max_children: int | None = None,
        restart: Restart = "transient",
    ) -> "SupervisorRef":
        """Start a supervisor under this one. After a restart it has no children."""
        check(RestartPolicy | None, policy=policy)
        if max_children is not None and not (isinstance(max_children, int) and max_children >= 0):
            raise InvalidInput(f"max_children must be 0 or more, not {max_children!r}")
        system, id = self._actor.system, child_id(id, "supervisor")
        child = DynamicSupervisor(system, id, policy or RestartPolicy(), max_children)
        await self._start(ChildSpec(child, DEFAULT_TENANT, restart))
        return SupervisorRef(child, self._agents)

    async def start_thread(
        self,
        actor_class: type[pykka.ThreadingActor],
        args: Sequence[Any] = (),
        *,
        id: str | None = None,
        restart: Restart = "transient",
        shutdown_timeout: float = 5.0,
    ) -> ThreadRef:
        """Supervise a stock Pykka actor, which restarts afresh from `args`."""
        child = ThreadChild(self._actor.system, child_id(id, "thread"), actor_class, tuple(args))
        child.shutdown_timeout = shutdown_timeout
        await self._start(ChildSpec(child, DEFAULT_TENANT, restart))
        await child.started
        return ThreadRef(child)

    async def terminate_child(self, id: str, *, tenant: str = DEFAULT_TENANT) -> Exit:
        """Stop a child for good, even a permanent one. Raises `NotFound` if there is none."""
        child = await self._call(partial(self._actor.terminate_child, tenant, id))
        return await child.ended

    async def which_children(self) -> tuple[ChildInfo, ...]:
        """The tree below it. A run is one child, with its sub-agents as that child's children."""
        return await self._call(self._actor.which_children)

    async def count_children(self) -> ChildCounts:
        return await self._call(self._actor.count_children)

    async def _start(self, spec: ChildSpec) -> None:
        try:
            await self._call(partial(self._actor.start_child, spec))
        except AgentDied as error:
            if error.exit.id != self.id:
                raise
            raise Refused(f"supervisor {self.id!r} has stopped, so it starts no children") from None

    async def _call(self, method: Callable[[], T]) -> T:
        reply: ActorFuture[T] = ActorFuture()
        self._actor.system.home.check_running()
        self._actor.mailbox.hand_over(method, reply, "ordinary")
        return reply.result() if reply.done else await reply
