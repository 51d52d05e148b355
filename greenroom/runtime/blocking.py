"""`BlockingRuntime` is the runtime for programs that have threads and no event loop."""

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from datetime import date
from typing import Any, Generic, Self, TypeVar, Unpack

from greenroom.actors.agent import Agent, Outcome
from greenroom.actors.exits import Exit
from greenroom.actors.ref import AgentRef
from greenroom.actors.state import State
from greenroom.base.budget import Budget
from greenroom.base.errors import Refused, WouldDeadlock
from greenroom.base.loop import BLOCKING_ADVICE
from greenroom.base.results import Pause, RunResult
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.durable.blocking import BlockingDurableAgents
from greenroom.durable.receipts import Receipt
from greenroom.llm.answers import Answer
from greenroom.llm.facts import Entry
from greenroom.models.messages import Prompt
from greenroom.pool.blocking import BlockingPool
from greenroom.pool.pools import PoolOptions
from greenroom.registry.definition import Definition
from greenroom.runs.handle import Run
from greenroom.runs.options import RunOptions
from greenroom.runs.sessions import BlockingSessions
from greenroom.runtime.options import RuntimeOptions
from greenroom.runtime.runtime import Runtime
from greenroom.signals.signal import Signal
from greenroom.store.records import RunInfo, RunStatus, Spending
from greenroom.supervision.agents import AgentSource, SpawnOptions

S = TypeVar("S", bound=State)
A = TypeVar("A")
T = TypeVar("T")


class BlockingRuntime:
    """This is a `Runtime` on a thread of its own, for any number of other threads to call.

        with BlockingRuntime(model="gpt-5", agents="agents/") as rt:
            result = rt.run("clerk", "Where is order 7?")

    It opens at first use, so one that is made before a fork works in each child.
    """

    def __init__(self, **options: Unpack[RuntimeOptions]) -> None:
        self.runtime = Runtime(**options)
        self.bus = self.runtime.bus
        self.registry = self.runtime.registry
        self.add_tools = self.runtime.add_tools
        self.statistics = self.runtime.statistics
        self.sessions = BlockingSessions(self.runtime.sessions, self.wait)
        self.durable = BlockingDurableAgents(self.runtime.durable, self.wait)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._pid = 0
        self._opened: Future[None] = Future()
        self._closing: Future[None] = Future()

    def open(self) -> None:
        """Start now, as when interrupted runs should resume before the first request comes."""
        with self._lock:
            if self._thread is None:
                self._pid = os.getpid()
                self._thread = threading.Thread(target=self._serve, name="greenroom", daemon=True)
                self._thread.start()
                atexit.register(self.close)
        if self._pid != os.getpid():
            raise Refused("this runtime was opened before a fork; use it first in the child")
        if threading.current_thread() is self._thread:
            raise WouldDeadlock(BLOCKING_ADVICE)
        self._opened.result()

    def close(self) -> None:
        if self._thread is None or self._pid != os.getpid():
            return
        if threading.current_thread() is self._thread:
            raise WouldDeadlock(BLOCKING_ADVICE)
        with self._lock:
            if not self._closing.done():
                self._closing.set_result(None)
        self._thread.join()
        atexit.unregister(self.close)

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self, work: Awaitable[T]) -> T:
        """Block on anything async, as in `rt.wait(rt.runtime.store.prune())`."""

        async def awaited() -> T:
            return await work

        try:
            self.open()
            self.runtime._system.home.check_running()
        except BaseException:
            getattr(work, "close", lambda: None)()  # Or Python warns that it was never awaited.
            raise
        return self.runtime._system.home.block_on(awaited())

    def spawn(
        self, agent: type[Agent[S, A]] | Agent[S, A] | str, **options: Unpack[SpawnOptions]
    ) -> "BlockingAgentRef[S, A]":
        return BlockingAgentRef(self, self.wait(self.runtime.spawn(agent, **options)))

    def lookup(
        self, id: str, *, tenant: str = DEFAULT_TENANT
    ) -> "BlockingAgentRef[Any, Any] | None":
        ref = self.runtime.lookup(id, tenant=tenant)
        return None if ref is None else BlockingAgentRef(self, ref)

    def execute(
        self,
        agent: AgentSource,
        action: Any,
        *,
        timeout: float | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Outcome[Any]:
        return self.wait(self.runtime.execute(agent, action, timeout=timeout, **options))

    def send(
        self,
        agent: type[Agent[Any, A]] | str,
        id: str,
        action: A,
        *,
        tenant: str = DEFAULT_TENANT,
        idempotency_key: str | None = None,
    ) -> Receipt:
        return self.wait(
            self.runtime.send(agent, id, action, tenant=tenant, idempotency_key=idempotency_key)
        )

    def stop(self, id: str, *, tenant: str = DEFAULT_TENANT, now: bool = False) -> Exit:
        return self.wait(self.runtime.stop(id, tenant=tenant, now=now))

    def run(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[Any]:
        return self.wait(self.runtime.run(agent, prompt, output_type=output_type, **options))

    def start(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: Any = None,
        **options: Unpack[RunOptions],
    ) -> "BlockingRun[Any]":
        started = self.runtime.start(agent, prompt, output_type=output_type, **options)
        return BlockingRun(self, self.wait(started))

    def get_run(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> "BlockingRun[Any]":
        return BlockingRun(self, self.wait(self.runtime.get_run(run_id, tenant=tenant)))

    def list_runs(
        self,
        *,
        tenant: str = DEFAULT_TENANT,
        status: RunStatus | None = None,
        session: str | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> Sequence[RunInfo]:
        listing = self.runtime.list_runs(
            tenant=tenant, status=status, session=session, before=before, limit=limit
        )
        return self.wait(listing)

    def spending(
        self, *, tenant: str = DEFAULT_TENANT, since: date | None = None, until: date | None = None
    ) -> Sequence[Spending]:
        return self.wait(self.runtime.spending(tenant=tenant, since=since, until=until))

    def unfinished_runs(self) -> Sequence["BlockingRun[Any]"]:
        return [BlockingRun(self, run) for run in self.wait(self.runtime.unfinished_runs())]

    def erase_tenant(self, tenant: str) -> None:
        self.wait(self.runtime.erase_tenant(tenant))

    def list_pauses(self, *, tenant: str = DEFAULT_TENANT) -> Sequence[Pause]:
        return self.wait(self.runtime.list_pauses(tenant=tenant))

    def start_pool(self, size: int = 20, **options: Unpack[PoolOptions]) -> BlockingPool:
        return BlockingPool(self.wait(self.runtime.start_pool(size, **options)), self.wait)

    @property
    def pools(self) -> Mapping[str, BlockingPool]:
        return {name: BlockingPool(pool, self.wait) for name, pool in self.runtime.pools.items()}

    def _serve(self) -> None:
        async def serve() -> None:
            async with self.runtime:
                self._opened.set_result(None)
                await asyncio.wrap_future(self._closing)

        try:
            asyncio.run(serve())
        except BaseException as error:
            if self._opened.done():
                raise
            self._opened.set_exception(error)


class BlockingAgentRef(Generic[S, A]):
    """This is an `AgentRef` whose waits block."""

    def __init__(self, runtime: BlockingRuntime, ref: AgentRef[S, A]) -> None:
        self._wait, self._ref = runtime.wait, ref
        self.id, self.name, self.tenant = ref.id, ref.name, ref.tenant
        self.pykka, self.tell, self.is_alive = ref.pykka, ref.tell, ref.is_alive

    @property
    def state(self) -> S:
        return self._ref.state

    def ask(self, action: A, *, timeout: float | None = None) -> Outcome[S]:
        return self._wait(self._ref.ask(action, timeout=timeout))

    def wait(self) -> Exit:
        return self._wait(self._ref.wait())

    def stop(self, *, now: bool = False) -> Exit:
        return self._wait(self._ref.stop(now=now))


class BlockingRun(Generic[T]):
    """This is a `Run` whose waits block."""

    def __init__(self, runtime: BlockingRuntime, run: Run[T]) -> None:
        self._runtime, self._wait, self._run = runtime, runtime.wait, run
        self.id, self.tenant = run.id, run.tenant

    def result(self) -> RunResult[T]:
        return self._wait(self._run.result())

    def signals(self, after: int = 0) -> Iterator[Signal]:
        signals = self._run.signals(after)
        while (signal := self._wait(anext(signals, None))) is not None:
            yield signal

    def cancel(self) -> RunResult[T]:
        return self._wait(self._run.cancel())

    def answer(
        self, pause_id: str, answer: Answer, *, by: str | None = None, message_id: str | None = None
    ) -> None:
        self._wait(self._run.answer(pause_id, answer, by=by, message_id=message_id))

    def send(
        self,
        message: Prompt,
        *,
        agent_path: str | None = None,
        by: str | None = None,
        message_id: str | None = None,
    ) -> str:
        sending = self._run.send(message, agent_path=agent_path, by=by, message_id=message_id)
        return self._wait(sending)

    def retry(self, *, budget: Budget | None = None) -> "BlockingRun[T]":
        return BlockingRun(self._runtime, self._wait(self._run.retry(budget=budget)))

    def resume(self) -> RunResult[T]:
        return self._wait(self._run.resume())

    def info(self) -> RunInfo:
        return self._wait(self._run.info())

    def entries(self, after: int = 0) -> Sequence[Entry]:
        return self._wait(self._run.entries(after))
