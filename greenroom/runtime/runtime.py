"""`Runtime` is the object that a service embeds. It wires the other folders together."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, Self, Unpack, cast

from typing_extensions import TypeVar

from greenroom.actors.agent import Agent, Outcome
from greenroom.actors.executors import add_agent_executors
from greenroom.actors.exits import Exit
from greenroom.actors.ref import AgentRef
from greenroom.actors.state import State
from greenroom.actors.system import ActorSystem
from greenroom.base.budget import Budget
from greenroom.base.checks import PositiveCount, check, check_options
from greenroom.base.clock import Clock
from greenroom.base.errors import Conflict, Refused
from greenroom.base.loop import on_the_loop
from greenroom.base.results import Pause, RunResult
from greenroom.base.runner import Runner
from greenroom.base.scope import DEFAULT_TENANT, check_name, check_optional_names
from greenroom.defined.host import DefinedHost
from greenroom.defined.tools import DefinedTools
from greenroom.defined.triggers import Triggers
from greenroom.directives.builtin import RunAgent
from greenroom.directives.directive import Directive
from greenroom.directives.router import Issuer
from greenroom.durable.activator import Activator
from greenroom.durable.agents import DurableAgents
from greenroom.durable.codec import name_of
from greenroom.durable.recovery import AgentRecovery
from greenroom.durable.service import DurableService, Receipt
from greenroom.llm.budgets import DEFAULT_BUDGET
from greenroom.llm.executors import add_conversation_executors
from greenroom.llm.middleware import Middleware
from greenroom.llm.model_calls import add_model_executors
from greenroom.llm.toolbox import Toolbox
from greenroom.models.messages import Prompt
from greenroom.models.model import Model
from greenroom.pool.pool import Pool
from greenroom.pool.pools import PoolOptions, Pools
from greenroom.registry.definition import Definition
from greenroom.registry.registry import Registry
from greenroom.runs.group import RunGroup
from greenroom.runs.handle import LocalRun, Run
from greenroom.runs.manager import Runs
from greenroom.runs.options import Output, RunOptions
from greenroom.runs.planner import Planner
from greenroom.runs.recovery import Recovery
from greenroom.runs.sessions import Sessions
from greenroom.runs.start import result_or_cancel, start_run
from greenroom.runtime.options import (
    RuntimeOptions,
    load_agents,
    make_gateway,
    make_services,
    make_store,
)
from greenroom.store.poller import Poll, Poller
from greenroom.store.records import ACTIVE, RunInfo, RunStatus, Spending, StorePolicy
from greenroom.supervision.agents import AgentFactory, AgentSource, SpawnOptions
from greenroom.supervision.policy import RestartPolicy
from greenroom.supervision.ref import SupervisorRef
from greenroom.supervision.supervisor import DynamicSupervisor
from greenroom.tools.environment import Environment
from greenroom.tools.mcp.startup import connect, mcp_servers
from greenroom.tools.tool import Tool
from greenroom.tools.workspace.workspace import unguarded_tools

S = TypeVar("S", bound=State, default=Any)
A = TypeVar("A", default=Any)
D = TypeVar("D", bound=Directive)

_SECONDS_FOR_SUBSCRIBERS = 5.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Statistics:
    """These are counts of what a runtime holds at one moment."""

    agents: int
    """This includes conversations that are at work."""
    queued_messages: int
    runs: int
    """Queued or at work in this process. A waiting run is not counted, for it holds nothing."""
    model_requests: int
    model_requests_waiting: int
    pool_workers: int
    """Allocated or busy, in all pools."""
    pool_requests_waiting: int
    tasks: int
    subscriptions: int


class Runtime:
    """A runtime holds agents, tools, a model and a store, and carries out runs.

        async with Runtime(model="gpt-5", agents="agents/", store="runs.db") as rt:
            result = await rt.run("clerk", "Where is order 7?")

    `RuntimeOptions` lists its options. Building one starts nothing. Once it is open, its
    coroutines may be awaited from any event loop.
    """

    def __init__(self, **options: Unpack[RuntimeOptions]) -> None:
        check_options(RuntimeOptions, options, "a runtime")
        self.clock = options.get("clock") or Clock()
        self._system = system = ActorSystem(self.clock)
        self._home = system.home
        self.bus = system.bus
        self.registry = Registry(self.bus, system.agents)
        self.store = make_store(options.get("store"))
        self._options = options
        self._policy = StorePolicy(
            **{name: options[name] for name in StorePolicy.__slots__ if name in options}  # type: ignore[literal-required]
        )
        workspace = options.get("workspace")
        skills, aliases = options.get("skills") or (), options.get("tool_aliases", {})
        self._toolbox = Toolbox(Environment.of(self.clock, workspace, skills, aliases))
        self._gateway = make_gateway(options, self.clock)
        self._resources: AsyncExitStack | None = None
        self._erasers: list[Callable[[str], Awaitable[object]]] = []
        self._closers = AsyncExitStack()
        self._closing = asyncio.Lock()

        policy = options.get("restart_policy") or RestartPolicy()
        self._root = DynamicSupervisor(system, "root", policy, options.get("max_agents"))
        defined = DefinedHost(self.registry, system.router, self.run, self._policy.session_ttl)
        agents = AgentFactory(system, defined.agent)
        self.supervisor = SupervisorRef(self._root, agents)
        self._triggers = Triggers(self.registry, self._root, agents)
        self._mcp_servers = mcp_servers(options.get("mcp") or ())
        self._services = make_services(options, self._root, self._gateway, self.store)
        budget = (options.get("budget") or DEFAULT_BUDGET).over(DEFAULT_BUDGET)
        planner = Planner(self._services, self.registry, self._toolbox, budget)
        self._pollers = AsyncExitStack()
        self._recovery = Poller(self.clock, lambda: recovery.poll())
        self._runs = Runs(
            self._services,
            self.store,
            planner,
            resume=options.get("resume", True),
            grace=options.get("shutdown_grace", 5.0),
            wake_recovery=self._recovery.wake,
        )
        recovery: Recovery = Recovery(self._runs)
        self._durable = DurableService(options.get("durable", ()), self._runs, self._root)
        self.durable = DurableAgents(self._durable)
        self.sessions = Sessions(self._runs, self.get_run)
        self._pools = Pools(system, self.supervisor, self._services.pools)

        self._toolbox.add_source(DefinedTools(self._runs, defined))
        add_agent_executors(system.router)
        add_model_executors(system.router)
        add_conversation_executors(system.router)
        system.router.add(RunAgent, self._run_agent)
        self.add_tools(options.get("tools", ()))
        if workspace is not None:
            self.add_tools(unguarded_tools(workspace, self.clock))
        for annotation in options.get("output_types", ()):
            self.add_output_type(annotation)
        load_agents(self.registry, options)

    # Opening and closing.

    async def open(self) -> None:
        """Connect to the store and MCP servers, and take up interrupted runs."""
        if self._resources is not None:
            raise Refused("a runtime is opened only once; make a new one")
        self._home.bind()
        self._resources = resources = AsyncExitStack()  # Unwound in reverse.
        resources.push_async_callback(self._closers.aclose)
        resources.push_async_callback(self._end_leftover_tasks)
        try:
            await self.store.open(self.clock, self._policy)
            resources.push_async_callback(self.store.close)
            resources.push_async_callback(self._gateway.close)
            resources.push_async_callback(self._pollers.aclose)
            self._start_poller(self._recovery)
            resources.push_async_callback(self.supervisor.stop)
            holders: list[Runs | Activator] = [self._runs]
            resources.push_async_callback(self._give_up_leases, holders)
            resources.enter_context(self._triggers.listening())
            if self._options.get("watch_agents"):
                resources.push_async_callback(_cancel, asyncio.create_task(self.registry.watch()))
            await connect(self._mcp_servers, self._root, self._toolbox.exchange)
            if self._mcp_servers:
                self._runs.wake_recovery()  # An interrupted run may have lacked their tools.
            if self._durable.kinds:
                holders.insert(0, activator := await self._durable.open())
                self.start_poller(AgentRecovery(activator, self._policy.retention).poll)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """End the runs or hand them back, stop every agent, and let subscribers catch up."""
        if self._resources is not None and self._home.is_running:
            await self._home.run(self._unwind(self._resources))
        self._runs.is_closed = True

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def statistics(self) -> Statistics:
        """Count the agents, runs, requests and tasks in this process."""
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

    # Runs.

    async def run(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: type[Output] | None = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[Output]:
        """Put a prompt to an agent, and wait until the run ends or needs a person.

        `RunOptions` lists the options. Cancelling this call cancels the run.
        """
        starting = start_run(self._runs, agent, prompt, output_type, options, is_awaited=True)
        return await self._home.run(result_or_cancel(starting))

    async def start(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: type[Output] | None = None,
        **options: Unpack[RunOptions],
    ) -> Run[Output]:
        """Like `run`, but return as soon as the run is recorded, and stream its replies."""
        return await self._home.run(start_run(self._runs, agent, prompt, output_type, options))

    def group(self, *, budget: Budget | None = None) -> RunGroup:
        """Start runs that share a budget and a cancel: `async with rt.group() as group:`."""
        return RunGroup(self._runs, budget)

    async def get_run(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> Run[Any]:
        """Return a run's handle. Another tenant's run raises `NotFound`, as a missing one does."""
        self._check_names(tenant=tenant, run_id=run_id)
        return LocalRun(self._runs, await self._home.run(self.store.get(tenant, run_id)))

    async def list_runs(
        self,
        *,
        tenant: str = DEFAULT_TENANT,
        status: RunStatus | None = None,
        session: str | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> Sequence[RunInfo]:
        """List runs, newest first. For the next page, give the last one's id as `before`."""
        self._check_names(tenant=tenant, session=session, before=before)
        check(PositiveCount, limit=limit)
        check(RunStatus | None, status=status)
        statuses = () if status is None else (status,)
        return await self._home.run(
            self.store.list_runs(
                tenant, statuses=statuses, session=session, before=before, limit=limit
            )
        )

    async def list_pauses(self, *, tenant: str = DEFAULT_TENANT) -> Sequence[Pause]:
        """The questions and approvals that wait for an answer, oldest first."""
        self._check_names(tenant=tenant)
        return await self._home.run(self.store.list_pauses(tenant))

    async def spending(
        self, *, tenant: str = DEFAULT_TENANT, since: date | None = None, until: date | None = None
    ) -> Sequence[Spending]:
        """List a tenant's usage and cost by day, model and agent. Both days are included."""
        self._check_names(tenant=tenant)
        check(date | None, since=since, until=until)
        listing = self.store.spending(tenant, since or date.min, until or date.max)
        return await self._home.run(listing)

    async def unfinished_runs(self) -> Sequence[Run[Any]]:
        """Every tenant's runs that are queued, at work or interrupted, oldest first."""
        self._runs.check_open()
        active = await self._home.run(self.store.list_runs(None, statuses=ACTIVE))
        return [LocalRun(self._runs, info) for info in reversed(active)]

    @on_the_loop
    async def erase_tenant(self, tenant: str) -> None:
        """Stop a tenant's runs and agents, and delete all that is kept about it."""
        self._check_names(tenant=tenant)
        await self._system.run_apart(self._erase(tenant))

    def _check_names(self, *, tenant: str, **optional: str | None) -> None:
        self._runs.check_open()
        check_name("tenant", tenant)
        check_optional_names(**optional)

    async def _erase(self, tenant: str) -> None:
        async with self._durable.erasing(tenant):
            await self._stop_tenant(tenant)
            await self.store.erase_tenant(tenant)
        self._runs.changes.notify_all()
        for erase in self._erasers:
            await erase(tenant)

    async def _stop_tenant(self, tenant: str) -> None:
        runs = self._runs
        doomed = [driver for driver in runs.drivers.values() if driver.lease.tenant == tenant]
        ended = [runs.attempts[driver.lease.run_id].ended for driver in doomed]
        for driver in doomed:
            driver.stop()
        agents = [agent for key, agent in self._system.agents.items() if key[0] == tenant]
        for agent in agents:
            agent.request_stop(now=True)
        for each in ended:
            await asyncio.shield(each)
        for agent in agents:
            await agent.ended

    # Agents written in code.

    async def spawn(
        self, agent: type[Agent[S, A]] | Agent[S, A] | str, **options: Unpack[SpawnOptions]
    ) -> AgentRef[S, A]:
        """Start a supervised agent from its class, an instance, or a definition's name."""
        return await self.supervisor.spawn(agent, **options)

    def lookup(self, id: str, *, tenant: str = DEFAULT_TENANT) -> AgentRef[Any, Any] | None:
        """The agent with that id, if it is running."""
        server = self._system.agents.get((tenant, id))
        return None if server is None else AgentRef(server)

    @on_the_loop
    async def execute(
        self,
        agent: AgentSource,
        action: Any,
        *,
        timeout: float | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Outcome[Any]:
        """Ask the agent that has `id`, starting it first if need be. `id` defaults to its name."""
        name = name_of(agent)
        id = options["id"] = options.get("id") or name
        tenant = options.get("tenant", DEFAULT_TENANT)
        while (ref := self.lookup(id, tenant=tenant)) is None or not ref.is_alive():
            if ref is not None:
                await ref.wait()
                continue
            try:
                ref = await self.supervisor.spawn(agent, **options)
                break
            except Conflict:
                if self.lookup(id, tenant=tenant) is None:  # Otherwise another caller came first.
                    raise
        else:
            if ref.name != name:
                raise Conflict(f"the id {id!r} belongs to a {ref.name}, not a {name}")
        return await ref.ask(action, timeout=timeout)

    async def send(
        self,
        agent: type[Agent[Any, A]] | str,
        id: str,
        action: A,
        *,
        tenant: str = DEFAULT_TENANT,
        idempotency_key: str | None = None,
    ) -> Receipt:
        """Store a message for a durable agent, which is made or woken to handle it once."""
        sending = self._durable.send(agent, id, action, tenant, idempotency_key)
        return await self._home.run(sending)

    async def stop(self, id: str, *, tenant: str = DEFAULT_TENANT, now: bool = False) -> Exit:
        """Stop an agent and all it started. Raises `NotFound` if it is not running."""
        ref: AgentRef[Any, Any] = AgentRef(self._system.find(tenant, id))
        return await ref.stop(now=now)

    # Extending it.

    def add_tools(
        self, tools: Iterable[Tool], *, inherited: bool = True, replace: bool = False
    ) -> None:
        """Offer tools. Unless `inherited`, only a definition that names one exactly gets it."""
        self._toolbox.add(tools, inherited=inherited, replace=replace)

    def remove_tools(self, names: Iterable[str]) -> None:
        """Take tools away from the runs that start from now on."""
        self._toolbox.remove(names)

    def add_middleware(self, middleware: Middleware) -> None:
        """Add middleware outside all the middleware so far."""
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

    def start_poller(self, poll: Poll) -> Poller:
        """Call `poll` in the background until the runtime closes. See `greenroom.store.Poller`."""
        self._runs.check_open()
        return self._start_poller(Poller(self.clock, poll))

    def add_model(self, name: str, model: Model) -> None:
        """Send the requests for the model of this name to `model`, and to no endpoint."""
        if self._services.named_models.setdefault(name, model) is not model:
            raise Conflict(f"this runtime already has a model named {name!r}")

    def set_trace_source(self, source: Callable[[], Mapping[str, str]]) -> None:
        """Call `source` in the context of whoever starts a run, and record its trace headers."""
        self._services.trace_source = source

    # Pools.

    @on_the_loop
    async def start_pool(self, size: int = 20, **options: Unpack[PoolOptions]) -> Pool:
        """Start a pool of `size` workers, to which `run(..., pool=)` binds a run."""
        self._runs.check_open()
        pool = await self._pools.start(cast(Runner, self), size, **options)
        self._runs.wake_recovery()  # An interrupted run may have lacked only this.
        return pool

    @property
    def pools(self) -> Mapping[str, Pool]:
        """The pools that are running, by name."""
        return self._pools.by_name()

    def add_pool(self, pool: Pool) -> None:
        """Let runs be bound to a pool whose manager is in another runtime."""
        if self._services.pools.setdefault(pool.name, pool) is not pool:
            raise Conflict(f"this runtime already has a pool named {pool.name!r}")

    def remove_pool(self, name: str) -> None:
        """Undo `add_pool`. A pool that was started here is ended by its own `stop`."""
        self._pools.forget_foreign(name)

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

    def _start_poller(self, poller: Poller) -> Poller:
        self._home.call(poller.start)
        self._pollers.push_async_callback(poller.stop)
        return poller

    async def _unwind(self, resources: AsyncExitStack) -> None:
        async with self._closing:  # Or a second caller would close the store under the first.
            await resources.aclose()

    async def _give_up_leases(self, holders: Sequence[Runs | Activator]) -> None:
        """Runs and durable agents share one grace to reach a point where nothing is lost."""
        for holder in holders:
            holder.hand_back()
        try:
            with suppress(TimeoutError):
                # In real time too, or a test that fails would hang here on its stopped clock.
                async with self.clock.timeout(self._runs.grace), asyncio.timeout(self._runs.grace):
                    for holder in holders:
                        await holder.wait_until_released()
        finally:
            for holder in holders:
                holder.interrupt()
        for holder in holders:
            await holder.wait_until_released()

    async def _end_leftover_tasks(self) -> None:
        with suppress(TimeoutError):
            async with self.clock.timeout(_SECONDS_FOR_SUBSCRIBERS):
                await self.bus.close()
        for task in list(self._system.tasks):
            task.cancel()


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
