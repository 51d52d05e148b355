"""`BlockingRuntime` is the runtime for programs that have threads and no event loop."""

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager, suppress
from inspect import signature
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from greenroom.actors.agent import Agent, Outcome
from greenroom.actors.ref import AgentRef
from greenroom.actors.state import State
from greenroom.base.budget import Budget
from greenroom.base.errors import Refused, WouldDeadlock
from greenroom.base.loop import BLOCKING_ADVICE
from greenroom.base.results import RunResult
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.durable.agents import DurableAgents
from greenroom.models.messages import Prompt
from greenroom.pool.lease import Worker
from greenroom.pool.pool import Pool
from greenroom.pool.pools import PoolOptions
from greenroom.registry.definition import Definition
from greenroom.runs.handle import Run
from greenroom.runs.options import RunOptions
from greenroom.runs.sessions import Sessions
from greenroom.runtime.options import RuntimeOptions
from greenroom.runtime.runtime import Runtime
from greenroom.signals.signal import Signal
from greenroom.supervision.agents import SpawnOptions

S = TypeVar("S", bound=State)
A = TypeVar("A")
T = TypeVar("T")
P = ParamSpec("P")


class _Blocking:
    """This is the base of the blocking forms. It holds the async object, and who waits for it."""

    def __init__(self, runtime: "BlockingRuntime", inner: Any) -> None:
        self._runtime, self._inner = runtime, inner


def _blocking(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[Any, P], T]:
    """Make the method of a `_Blocking` that waits for `method`, and has its arguments."""

    def call(self: _Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        work: Awaitable[T] = getattr(self._inner, method.__name__)(*args, **kwargs)
        return self._runtime.wait(work)

    # Not `wraps`, after which the API reference would show it as async.
    call.__name__, call.__doc__ = method.__name__, method.__doc__
    vars(call)["__signature__"] = signature(method)
    return call


class BlockingRuntime(_Blocking):
    """This is a `Runtime` on a thread of its own, for any number of other threads to call.

        with BlockingRuntime(model="gpt-5", agents="agents/") as rt:
            result = rt.run("clerk", "Where is order 7?")

    It opens at first use, so one that is made before a fork works in each child.
    """

    def __init__(self, **options: Unpack[RuntimeOptions]) -> None:
        self.runtime = Runtime(**options)
        super().__init__(self, self.runtime)
        self.bus = self.runtime.bus
        self.registry = self.runtime.registry
        self.add_tools = self.runtime.add_tools
        self.statistics = self.runtime.statistics
        self.sessions = BlockingSessions(self, self.runtime.sessions)
        self.durable = BlockingDurableAgents(self, self.runtime.durable)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._pid = 0
        self._opened: Future[None] = Future()
        self._closing: Future[None] = Future()

    run = _blocking(Runtime.run)
    execute = _blocking(Runtime.execute)
    send = _blocking(Runtime.send)
    stop = _blocking(Runtime.stop)
    list_runs = _blocking(Runtime.list_runs)
    spending = _blocking(Runtime.spending)
    erase_tenant = _blocking(Runtime.erase_tenant)
    list_pauses = _blocking(Runtime.list_pauses)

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
            self._check_running()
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

    def unfinished_runs(self) -> Sequence["BlockingRun[Any]"]:
        return [BlockingRun(self, run) for run in self.wait(self.runtime.unfinished_runs())]

    def start_pool(self, size: int = 20, **options: Unpack[PoolOptions]) -> "BlockingPool":
        return BlockingPool(self, self.wait(self.runtime.start_pool(size, **options)))

    @property
    def pools(self) -> Mapping[str, "BlockingPool"]:
        return {name: BlockingPool(self, pool) for name, pool in self.runtime.pools.items()}

    def _check_running(self) -> None:
        self.open()
        self.runtime._system.home.check_running()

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


class BlockingAgentRef(_Blocking, Generic[S, A]):
    """This is an `AgentRef` whose waits block."""

    _inner: AgentRef[S, A]

    def __init__(self, runtime: BlockingRuntime, ref: AgentRef[S, A]) -> None:
        super().__init__(runtime, ref)
        self.id, self.name, self.tenant = ref.id, ref.name, ref.tenant
        self.pykka, self.tell, self.is_alive = ref.pykka, ref.tell, ref.is_alive

    wait = _blocking(AgentRef.wait)
    stop = _blocking(AgentRef.stop)

    @property
    def state(self) -> S:
        return self._inner.state

    def ask(self, action: A, *, timeout: float | None = None) -> Outcome[S]:
        # Straight to the mailbox: a task on the loop would double the cost.
        self._runtime._check_running()
        reply = self._inner._begin_ask(action, timeout)
        try:
            return reply.get()
        finally:
            if not reply.done:  # An asker that is interrupted, as by Ctrl-C, frees its place.
                reply.fail(asyncio.CancelledError())


class BlockingRun(_Blocking, Generic[T]):
    """This is a `Run` whose waits block."""

    _inner: Run[T]

    def __init__(self, runtime: BlockingRuntime, run: Run[T]) -> None:
        super().__init__(runtime, run)
        self.id, self.tenant = run.id, run.tenant

    answer = _blocking(Run.answer)
    send = _blocking(Run.send)
    info = _blocking(Run.info)
    entries = _blocking(Run.entries)

    def result(self) -> RunResult[T]:
        return self._runtime.wait(self._inner.result())

    def signals(self, after: int = 0) -> Iterator[Signal]:
        signals = self._inner.signals(after)
        while (signal := self._runtime.wait(anext(signals, None))) is not None:
            yield signal

    def cancel(self) -> RunResult[T]:
        return self._runtime.wait(self._inner.cancel())

    def retry(self, *, budget: Budget | None = None) -> "BlockingRun[T]":
        return BlockingRun(self._runtime, self._runtime.wait(self._inner.retry(budget=budget)))

    def resume(self) -> RunResult[T]:
        return self._runtime.wait(self._inner.resume())


class BlockingDurableAgents(_Blocking):
    """This is `rt.durable`, with calls that block."""

    state = _blocking(DurableAgents.state)
    result = _blocking(DurableAgents.result)
    list = _blocking(DurableAgents.list)
    discard = _blocking(DurableAgents.discard)
    delete = _blocking(DurableAgents.delete)


class BlockingSessions(_Blocking):
    """This is `rt.sessions`, with calls that block."""

    list = _blocking(Sessions.list)
    messages = _blocking(Sessions.messages)
    truncate = _blocking(Sessions.truncate)
    delete = _blocking(Sessions.delete)


class BlockingWorker(_Blocking):
    """This is a `Worker` whose `run` blocks."""

    _inner: Worker

    def __init__(self, runtime: BlockingRuntime, worker: Worker) -> None:
        super().__init__(runtime, worker)
        self.name, self.role = worker.name, worker.role

    def run(self, prompt: Any, **options: Any) -> RunResult[Any]:
        return self._runtime.wait(self._inner.run(prompt, **options))


class BlockingPool(_Blocking):
    """This is a `Pool` whose calls block, as in `with pool.lease() as worker:`."""

    def __init__(self, runtime: BlockingRuntime, pool: Pool) -> None:
        super().__init__(runtime, pool)
        self.name, self.roles, self.seat = pool.name, pool.roles, pool.seat

    allocate = _blocking(Pool.allocate)
    promote = _blocking(Pool.promote)
    release = _blocking(Pool.release)
    release_session = _blocking(Pool.release_session)
    force_release = _blocking(Pool.force_release)
    resize = _blocking(Pool.resize)
    process_resting = _blocking(Pool.process_resting)
    stop = _blocking(Pool.stop)
    summary = _blocking(Pool.summary)
    status = _blocking(Pool.status)
    worker = _blocking(Pool.worker)
    workers = _blocking(Pool.workers)

    @contextmanager
    def lease(
        self,
        session: str | None = None,
        workflow: str | None = None,
        role: str = "engineer",
        *,
        task: str = "",
        tenant: str = DEFAULT_TENANT,
        timeout: float | None = None,
    ) -> Iterator[BlockingWorker]:
        lease = self._inner.lease(
            session, workflow, role, task=task, tenant=tenant, timeout=timeout
        )
        runtime, stack = self._runtime, AsyncExitStack()
        try:
            yield BlockingWorker(runtime, runtime.wait(stack.enter_async_context(lease)))
        finally:
            with suppress(Refused):  # The runtime has closed, and the pool with it.
                runtime.wait(stack.aclose())
