"""`ClusterRun` is the handle of a run that a shard is doing."""

import secrets
from collections.abc import AsyncIterator, Sequence
from typing import Any, TypeVar, cast

from greenroom import Budget, Run, RunInfo, RunResult, Runtime, Signal, facts
from greenroom.cluster.fleet import Fleet, Key

T = TypeVar("T")


class ClusterRun(Run[T]):
    """This handle reads from the store. The rest goes to a shard, or another if that is lost."""

    def __init__(self, runtime: Runtime, fleet: Fleet, key: Key, run_id: str) -> None:
        super().__init__(run_id, key[0])
        self._runtime = runtime
        self._store, self._fleet, self._key = runtime.store, fleet, key

    def __repr__(self) -> str:
        return f"<Run {self.id!r} on a cluster>"

    async def result(self) -> RunResult[T]:
        return cast(RunResult[T], await self._on_run("result"))

    async def cancel(self) -> RunResult[T]:
        return cast(RunResult[T], await self._on_run("cancel"))

    async def resume(self) -> RunResult[T]:
        return cast(RunResult[T], await self._on_run("resume"))

    async def answer(
        self, pause_id: str, answer: Any, *, by: str | None = None, message_id: str | None = None
    ) -> None:
        await self._on_run("answer", pause_id, answer, by=by, message_id=message_id)

    async def send(
        self,
        message: Any,
        *,
        agent_path: str | None = None,
        by: str | None = None,
        message_id: str | None = None,
    ) -> str:
        # With an id it is safe to send again, to another shard if this one is lost.
        id = f"message_{secrets.token_hex(12)}" if message_id is None else message_id
        await self._on_run("send", message, agent_path=agent_path, by=by, message_id=id)
        return id

    async def retry(self, *, budget: Budget | None = None) -> Run[T]:
        return ClusterRun(self._runtime, self._fleet, self._key, await self._call("retry", budget))

    async def info(self) -> RunInfo:
        return await self._fleet.on_loop(self._store.get(self.tenant, self.id))

    async def entries(self, after: int = 0) -> Sequence[facts.Entry]:
        return await self._fleet.on_loop(self._store.entries(self.tenant, self.id, after))

    async def _signals(self, after: int) -> AsyncIterator[Signal]:
        has_more = True
        while has_more:
            batch, has_more = await self._call("signals", after)
            for signal in batch:
                after = signal.sequence
                yield signal

    async def _on_run(self, method: str, *args: Any, **options: Any) -> Any:
        return await self._call("on_run", method, args, options)

    async def _call(self, method: str, *args: Any) -> Any:
        fleet = self._fleet
        return await fleet.on_loop(fleet.call(self._key, method, self.tenant, self.id, *args))
