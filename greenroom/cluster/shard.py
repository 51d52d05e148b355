"""A shard is one runtime of the cluster, with the calls that it serves."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from greenroom import Clock, Run, RunResult, Runtime, Signal
from greenroom.cluster.link import Link
from greenroom.cluster.member import SharedPermits, SharedPools
from greenroom.cluster.server import Caller
from greenroom.cluster.signals import forward
from greenroom.cluster.wire import Remote

Setup = Callable[[Runtime], object]


@dataclass(frozen=True, slots=True)
class RunRequest:
    """This asks for a run. Its options have an idempotency key, so it may be sent twice."""

    agent: Any
    prompt: Any
    options: dict[str, Any]


class Shard:
    """This service passes each call to its own `Runtime`."""

    def __init__(self, options: Mapping[str, Any], setup: Setup | None, hub: Remote) -> None:
        self._setup, self._remote = setup, hub
        self._hub = Link(Clock(), "the hub")
        self._runtime = Runtime(**{**options, "max_model_requests": SharedPermits(self._hub)})
        self._pools = SharedPools(self._hub, self._runtime, is_shard=True)
        self._started: WeakValueDictionary[str, Run[Any]] = WeakValueDictionary()

    async def open(self) -> None:
        if self._setup is not None and inspect.isawaitable(setting := self._setup(self._runtime)):
            await setting
        await self._runtime.open()
        self._hub.start(self._remote)

    async def close(self, _: Caller) -> None:
        await self._runtime.close()
        await self._hub.close()

    async def run(self, _: Caller, request: RunRequest) -> RunResult[Any]:
        await self._prepare(request)
        return await self._runtime.run(request.agent, request.prompt, **request.options)

    async def start(self, caller: Caller, request: RunRequest) -> None:
        """Emit the run's id, and keep its buffer of signals for as long as the caller wants."""
        run = await self._start(request)
        run = self._started.setdefault(run.id, run)
        caller.emit(run.id)
        await caller.hold()

    async def abandon(self, _: Caller, request: RunRequest) -> None:
        """Cancel a run whose id the caller never heard."""
        await (await self._start(request)).cancel()

    async def on_run(
        self, _: Caller, tenant: str, run_id: str, method: str, args: Any, options: Any
    ) -> Any:
        return await getattr(await self._find(tenant, run_id), method)(*args, **options)

    async def retry(self, _: Caller, tenant: str, run_id: str, budget: Any) -> str:
        return (await (await self._find(tenant, run_id)).retry(budget=budget)).id

    async def on_runtime(self, _: Caller, method: str, args: Any, options: Any) -> Any:
        result = getattr(self._runtime, method)(*args, **options)
        return await result if inspect.isawaitable(result) else result

    async def delete_session(self, _: Caller, tenant: str, session: str) -> None:
        await self._runtime.sessions.delete(session, tenant=tenant)

    async def learn(self, caller: Caller, output_type: Any) -> None:
        self._runtime.add_output_type(output_type)
        await caller.hold()  # So that it is told again after a restart.

    async def subscribe(self, caller: Caller, pattern: Any, options: dict[str, Any]) -> None:
        await forward(self._runtime, caller, pattern, options)

    async def signals(
        self, _: Caller, tenant: str, run_id: str, after: int
    ) -> tuple[list[Signal], bool]:
        """Wait for a signal, and return all there are by then, and whether more may follow."""
        signals = (await self._find(tenant, run_id)).signals(after)
        if (first := await anext(signals, None)) is None:
            return [], False
        batch = [first]

        async def read_on() -> None:
            async for signal in signals:
                batch.append(signal)

        reading = asyncio.create_task(read_on())
        try:
            await asyncio.sleep(0)
            if has_ended := reading.done():
                reading.result()
            return batch, not has_ended
        finally:
            reading.cancel()

    async def _start(self, request: RunRequest) -> Run[Any]:
        await self._prepare(request)
        return await self._runtime.start(request.agent, request.prompt, **request.options)

    async def _prepare(self, request: RunRequest) -> None:
        if isinstance(pool := request.options.get("pool"), str) and pool not in self._runtime.pools:
            await self._pools.catch_up()

    async def _find(self, tenant: str, run_id: str) -> Run[Any]:
        if (run := self._started.get(run_id)) is not None and run.tenant == tenant:
            return run
        return await self._runtime.get_run(run_id, tenant=tenant)
