"""The runtime: the object that a service embeds."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from contextvars import Context
from functools import partial
from typing import Any, Self, TypeVar, Unpack, cast

from greenroom.actors.executors import add_agent_executors
from greenroom.actors.system import ActorSystem
from greenroom.base.budget import Budget
from greenroom.base.clock import Clock
from greenroom.base.errors import Conflict, InvalidInput, Refused
from greenroom.base.results import Pause, RunResult
from greenroom.base.runner import Runner
from greenroom.base.scope import DEFAULT_TENANT, Scope, check_name
from greenroom.directives.builtin import RunAgent
from greenroom.directives.directive import Directive
from greenroom.directives.router import Issuer
from greenroom.llm.executors import add_conversation_executors
from greenroom.llm.gateway import Endpoint, Gateway
from greenroom.llm.meter import DEFAULT_BUDGET
from greenroom.llm.middleware import Middleware
from greenroom.llm.model import Model
from greenroom.llm.services import Services
from greenroom.llm.toolbox import Toolbox
from greenroom.pool.pool import Pool
from greenroom.pool.pools import PoolOptions, Pools
from greenroom.registry.registry import Registry
from greenroom.runtime.config import RuntimeOptions, check_runtime_options, load_agents, make_store
from greenroom.runtime.defined_host import DefinedHost
from greenroom.runtime.defined_tools import DefinedTools
from greenroom.runtime.defined_triggers import Triggers
from greenroom.runtime.durable.agents import DurableAgents
from greenroom.runtime.durable.office import Office
from greenroom.runtime.group import RunGroup
from greenroom.runtime.keeper import keep
from greenroom.runtime.planner import Planner
from greenroom.runtime.run import Run
from greenroom.runtime.runs import Runs
from greenroom.runtime.spawner import Spawner
from greenroom.runtime.starter import Starter
from greenroom.runtime.statistics import Statistics
from greenroom.runtime.tenants import TenantLimiter
from greenroom.store.records import ACTIVE, RunInfo, RunStatus, StorePolicy
from greenroom.supervision.agents import AgentFactory
from greenroom.supervision.policy import RestartPolicy
from greenroom.supervision.ref import SupervisorRef
from greenroom.supervision.supervisor import DynamicSupervisor
from greenroom.tools.mcp.startup import connect, mcp_servers
from greenroom.tools.tool import Tool

D = TypeVar("D", bound=Directive)

_SECONDS_FOR_STRAGGLERS = 5.0


class Runtime(Starter, Spawner):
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
        self._gateway = _gateway(options, self.clock)
        self._resources: AsyncExitStack | None = None
        self._erasers: list[Callable[[str], Awaitable[object]]] = []
        self._closers = AsyncExitStack()

        policy = options.get("restart_policy") or RestartPolicy()
        self._root = DynamicSupervisor(system, "root", policy, options.get("max_agents"))
        defined = DefinedHost(self.registry, system.router, self, self._policy.session_ttl)
        agents = AgentFactory(system, defined.agent)
        self.supervisor = SupervisorRef(self._root, agents)
        self._triggers = Triggers(self.registry, self._root, agents)
        self._mcp_servers = mcp_servers(options.get("mcp") or ())
        self._services = self._build_services()
        budget = (options.get("budget") or DEFAULT_BUDGET).over(DEFAULT_BUDGET)
        planner = Planner(self._services, self.registry, self._toolbox, budget)
        self._runs = Runs(self._services, self.store, planner)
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
            keeper = keep(self._runs, resume=self._options.get("resume", True))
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
            await self._on_the_loop(self._resources.aclose())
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

    # Extending it.

    def add_tools(
        self, tools: Iterable[Tool], *, inherited: bool = True, replace: bool = False
    ) -> None:
        """Unless `inherited`, only a definition that names one of these tools exactly gets it."""
        self._toolbox.add(tools, inherited=inherited, replace=replace)

    def remove_tools(self, names: Iterable[str]) -> None:
        self._toolbox.remove(names)

    def add_middleware(self, middleware: Middleware) -> None:
        """Put it outside all the middleware so far."""
        self._services.middleware = (middleware, *self._services.middleware)

    def add_output_type(self, annotation: Any) -> None:
        """Be able to continue the runs that another process began with this `output_type`."""
        self._runs.planner.output_type(annotation)

    def add_executor(
        self, kind: type[D], executor: Callable[[D, Issuer], Awaitable[Any] | None]
    ) -> None:
        """Carry out a directive of your own. What an async executor returns is the next action."""
        self._system.router.add(kind, executor)

    def add_eraser(self, erase: Callable[[str], Awaitable[object]]) -> None:
        """Have `erase_tenant` call this too, for data that is kept outside the store."""
        self._erasers.append(erase)

    def add_closer(self, close: Callable[[], Awaitable[object]]) -> None:
        """Have `close` call this last, once the runs have ended and subscribers have caught up."""
        self._closers.push_async_callback(close)

    def add_model(self, name: str, model: Model) -> None:
        """Send the requests for the model of this name to `model`, and to no endpoint."""
        if self._services.named_models.setdefault(name, model) is not model:
            raise Conflict(f"this runtime already has a model named {name!r}")

    def set_trace_source(self, source: Callable[[], Mapping[str, str]]) -> None:
        """Call `source` in the context of whoever starts a run, and record its trace headers."""
        self._services.trace_source = source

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

    # Runs. `run` and `start` come from `Starter`.

    def group(self, *, budget: Budget | None = None) -> RunGroup:
        return RunGroup(self._runs, budget)

    async def get_run(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> Run[Any]:
        """Raises `NotFound` alike for a run that does not exist and for another tenant's."""
        self._check_names(tenant=tenant, run_id=run_id)
        return Run(self._runs, await self._on_the_loop(self.store.get(tenant, run_id)))

    async def list_runs(
        self,
        *,
        tenant: str = DEFAULT_TENANT,
        status: RunStatus | None = None,
        session: str | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> Sequence[RunInfo]:
        """Newest first. For the next page, give the last one's id as `before`."""
        self._check_names(tenant=tenant, session=session, before=before)
        if type(limit) is not int or limit < 1:
            raise InvalidInput(f"limit must be 1 or more, not {limit!r}")
        statuses = () if status is None else (status,)
        return await self._on_the_loop(
            self.store.list_runs(
                tenant, statuses=statuses, session=session, before=before, limit=limit
            )
        )

    async def list_pauses(self, *, tenant: str = DEFAULT_TENANT) -> Sequence[Pause]:
        """The questions and approvals that wait for an answer, oldest first."""
        self._check_names(tenant=tenant)
        return await self._on_the_loop(self.store.list_pauses(tenant))

    async def unfinished_runs(self) -> Sequence[Run[Any]]:
        """Every tenant's runs that are queued, at work or interrupted, oldest first."""
        self._runs.check_open()
        active = await self._on_the_loop(self.store.list_runs(None, statuses=ACTIVE))
        return [Run(self._runs, info) for info in reversed(active)]

    async def erase_tenant(self, tenant: str) -> None:
        """Stop a tenant's runs and agents, and delete all that is kept about it."""
        self._check_names(tenant=tenant)
        await self._on_the_loop(self._erase(tenant))

    def _check_names(self, *, tenant: str, **optional: str | None) -> None:
        self._runs.check_open()
        check_name("tenant", tenant)
        for what, name in optional.items():
            if name is not None:
                check_name(what, name)

    async def _erase(self, tenant: str) -> None:
        await self._office.erase_tenant(tenant)
        runs = self._runs
        doomed = [driver for driver in runs.drivers.values() if driver.lease.tenant == tenant]
        ended = [runs.stints[driver.lease.run_id].ended for driver in doomed]
        for driver in doomed:
            driver.stop()
        agents = [agent for key, agent in self._system.agents.items() if key[0] == tenant]
        for agent in agents:
            agent.kill()
        for each in (*map(asyncio.shield, ended), *(agent.ended for agent in agents)):
            await each
        await self.store.erase_tenant(tenant)
        runs.changes.notify_all()
        for erase in self._erasers:
            await erase(tenant)

    # Wiring.

    def _build_services(self) -> Services:
        options, limiter = self._options, None
        if (budget := options.get("tenant_budget")) is not None:
            window = options.get("tenant_window", 3600.0)
            limiter = TenantLimiter(self.store, self.clock, budget, window)
        model = options.get("model")
        return Services(
            supervisor=self._root,
            model=model if isinstance(model, Model) else self._gateway,
            middleware=tuple(options.get("middleware", ())),
            deps=partial(_resolve_deps, options.get("deps")),
            limiter=limiter,
            model_aliases=dict(options.get("model_aliases", {})),
            settings=options.get("settings"),
            max_result_length=options.get("max_result_length", 100_000),
        )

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

    async def _end_stragglers(self) -> None:
        with suppress(TimeoutError):
            async with self.clock.timeout(_SECONDS_FOR_STRAGGLERS):
                await self.bus.close()
        for task in list(self._system.tasks):
            task.cancel()


def _gateway(options: RuntimeOptions, clock: Clock) -> Gateway:
    model = options.get("model")
    default = None
    if not isinstance(model, Model):
        default = Endpoint.from_environment(
            model=model, base_url=options.get("base_url"), api_key=options.get("api_key")
        )
    return Gateway(
        default,
        options.get("endpoints"),
        model=model if isinstance(model, str) else None,
        clock=clock,
        max_requests=options.get("max_model_requests", 64),
        retry=options.get("retry"),
    )


async def _resolve_deps(deps: Any, scope: Scope) -> Any:
    if not (inspect.isroutine(deps) or isinstance(deps, partial)):
        return deps
    made = deps(scope)
    return await made if inspect.isawaitable(made) else made


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
