"""The runtime: the object that a service embeds."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from contextvars import Context
from typing import Any, Self, Unpack, cast

from greenroom.actors.executors import add_agent_executors
from greenroom.actors.system import ActorSystem
from greenroom.base.budget import Budget
from greenroom.base.clock import Clock
from greenroom.base.errors import Conflict, Refused
from greenroom.base.results import RunResult
from greenroom.base.runner import Runner
from greenroom.defined.host import DefinedHost
from greenroom.defined.tools import DefinedTools
from greenroom.defined.triggers import Triggers
from greenroom.directives.builtin import RunAgent
from greenroom.directives.router import Issuer
from greenroom.durable.agents import DurableAgents
from greenroom.durable.service import Office
from greenroom.llm.budgets import DEFAULT_BUDGET
from greenroom.llm.executors import add_conversation_executors
from greenroom.llm.toolbox import Toolbox
from greenroom.pool.pool import Pool
from greenroom.pool.pools import PoolOptions, Pools
from greenroom.registry.registry import Registry
from greenroom.runs.group import RunGroup
from greenroom.runs.manager import SHUTDOWN_GRACE, Runs
from greenroom.runs.planner import Planner
from greenroom.runs.recovery import keep
from greenroom.runs.starter import Starter
from greenroom.runtime.archive import Archive
from greenroom.runtime.extending import Extensible
from greenroom.runtime.options import RuntimeOptions, check_runtime_options, load_agents, make_store
from greenroom.runtime.spawner import Spawner
from greenroom.runtime.statistics import Statistics
from greenroom.runtime.wiring import make_gateway, make_services
from greenroom.store.records import StorePolicy
from greenroom.supervision.agents import AgentFactory
from greenroom.supervision.policy import RestartPolicy
from greenroom.supervision.ref import SupervisorRef
from greenroom.supervision.supervisor import DynamicSupervisor
from greenroom.tools.mcp.startup import connect, mcp_servers

_SECONDS_FOR_STRAGGLERS = 5.0


class Runtime(Starter, Spawner, Archive, Extensible):
    """Use it as `async with Runtime(...) as rt:`. Building one starts nothing."""

    def __init__(self, **options: Unpack[RuntimeOptions]) -> None:
        check_runtime_options(options)
        self.clock = options.get("clock") or Clock()
        self._system = system = ActorSystem(self.clock)
        self.bus = system.bus
        self.registry = Registry(self.bus, system.agents)
        self.store = make_store(options.get("store"))
        self._options = options
        self._policy = StorePolicy(
            **{name: options[name] for name in StorePolicy.__slots__ if name in options}  # type: ignore[literal-required]
        )
        self._toolbox = Toolbox()
        self._gateway = make_gateway(options, self.clock)
        self._resources: AsyncExitStack | None = None
        self._erasers = []
        self._closers = AsyncExitStack()
        self._closing = asyncio.Lock()

        policy = options.get("restart_policy") or RestartPolicy()
        self._root = DynamicSupervisor(system, "root", policy, options.get("max_agents"))
        defined = DefinedHost(self.registry, system.router, self, self._policy.session_ttl)
        agents = AgentFactory(system, defined.agent)
        self.supervisor = SupervisorRef(self._root, agents)
        self._triggers = Triggers(self.registry, self._root, agents)
        self._mcp_servers = mcp_servers(options.get("mcp") or ())
        self._services = make_services(options, self._root, self._gateway, self.store)
        budget = (options.get("budget") or DEFAULT_BUDGET).over(DEFAULT_BUDGET)
        planner = Planner(self._services, self.registry, self._toolbox, budget)
        self._runs = Runs(
            self._services,
            self.store,
            planner,
            resume=options.get("resume", True),
            shutdown_grace=options.get("shutdown_grace", SHUTDOWN_GRACE),
        )
        self._office = Office(options.get("durable", ()), self._runs, self._root)
        self.durable = DurableAgents(self._office)
        self._pools = Pools(system, self.supervisor, self._services.pools)

        self._toolbox.add_source(DefinedTools(self._runs, defined))
        add_agent_executors(system.router)
        add_conversation_executors(system.router)
        system.router.add(RunAgent, self._run_agent)
        self.add_tools(options.get("tools", ()))
        if (workspace := options.get("workspace")) is not None:
            self.add_tools(workspace.tools(self.clock))
        for annotation in options.get("output_types", ()):
            self.add_output_type(annotation)
        load_agents(self.registry, options)

    # Its life.

    async def open(self) -> None:
        if self._resources is not None:
            raise Refused("a runtime is opened only once; make a new one")
        self._system.home.bind()
        self._resources = resources = AsyncExitStack()  # Unwound in reverse.
        resources.push_async_callback(self._closers.aclose)
        resources.push_async_callback(self._end_stragglers)
        try:
            await self.store.open(self.clock, self._policy)
            resources.push_async_callback(self.store.close)
            resources.push_async_callback(self._gateway.close)
            keeper = keep(self._runs)
            resources.push_async_callback(_cancel, Context().run(asyncio.create_task, keeper))
            resources.push_async_callback(self.supervisor.stop)
            resources.push_async_callback(self._runs.close)
            resources.enter_context(self._triggers.listening())
            if self._options.get("watch_agents"):
                resources.push_async_callback(_cancel, asyncio.create_task(self.registry.watch()))
            await connect(self._mcp_servers, self._root, self._toolbox.exchange)
            if self._mcp_servers:
                self._runs.wake_keeper()  # An interrupted run may have lacked their tools.
            resume = self._options.get("resume", True)
            await resources.enter_async_context(self._office.serving(self._policy, resume=resume))
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """End the runs or hand them back, stop every agent, and let subscribers catch up."""
        if self._resources is not None and self._system.home.is_running:
            await self._on_the_loop(self._unwind(self._resources))
        self._runs.is_closed = True

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def statistics(self) -> Statistics:
        agents, pools = list(self._system.agents.values()), self._pools.states()
        return Statistics(
            agents=len(agents),
            queued_messages=sum(len(agent.mailbox) for agent in agents),
            runs=len(self._runs.drivers),
            model_requests=self._gateway.in_flight,
            model_requests_waiting=self._gateway.waiting,
            pool_workers=sum(len(pool.held) for pool in pools),
            pool_requests_waiting=sum(len(pool.waiting) for pool in pools),
            tasks=sum(not task.done() for task in list(self._system.tasks)),
            subscriptions=self.bus.topics.receiver_count,
        )

    @property
    def endpoint_names(self) -> tuple[str, ...] | None:
        """What a run may list as `endpoints`, or `None` where a function finds them."""
        named = self._options.get("endpoints") or {}
        return None if callable(named) else tuple(dict.fromkeys(["default", *named]))

    # Pools.

    async def start_pool(self, size: int = 20, **options: Unpack[PoolOptions]) -> Pool:
        self._runs.check_open()
        return await self._on_the_loop(self._start_pool(size, options))

    @property
    def pools(self) -> Mapping[str, Pool]:
        """Those that are running, by name."""
        return self._pools.by_name()

    def add_pool(self, pool: Pool) -> None:
        """Let runs be bound to a pool whose manager is in another runtime."""
        if self._services.pools.setdefault(pool.name, pool) is not pool:
            raise Conflict(f"this runtime already has a pool named {pool.name!r}")

    def remove_pool(self, name: str) -> None:
        """Undo `add_pool`. A pool that was started here is ended by its own `stop`."""
        self._pools.forget_foreign(name)

    async def _start_pool(self, size: int, options: PoolOptions) -> Pool:
        pool = await self._pools.start(cast(Runner, self), size, **options)
        self._runs.wake_keeper()  # An interrupted run may have lacked only this.
        return pool

    # Runs. The rest is in `Starter` and `Archive`.

    def group(self, *, budget: Budget | None = None) -> RunGroup:
        return RunGroup(self._runs, budget)

    # Wiring.

    async def _run_agent(self, directive: RunAgent, issuer: Issuer) -> Any:
        result: RunResult[Any] = await self.run(
            directive.agent,
            directive.prompt,
            output_type=directive.output_type,
            tenant=issuer.scope.tenant,
            session=directive.session,
            budget=directive.budget,
            metadata=directive.metadata,
        )
        return result if directive.then is None else directive.then(result)

    async def _unwind(self, resources: AsyncExitStack) -> None:
        async with self._closing:  # Or a second caller would close the store under the first.
            await resources.aclose()

    async def _end_stragglers(self) -> None:
        with suppress(TimeoutError):
            async with self.clock.timeout(_SECONDS_FOR_STRAGGLERS):
                await self.bus.close()
        for task in list(self._system.tasks):
            task.cancel()


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
