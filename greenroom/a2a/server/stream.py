"""`TaskStream` turns a run's signals into a task's events."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from typing import Any

from a2a.types import Artifact, TaskArtifactUpdateEvent, TaskStatus, TaskStatusUpdateEvent

from greenroom import Run, RunInfo, RunResult, Signal, facts
from greenroom.a2a.server.context import CONTEXT_ID, RequestContext
from greenroom.a2a.server.views import answer_artifact, answer_text, file_artifacts, status_of
from greenroom.web.run_views import ENDED
from greenroom.web.streams import until_lapsed

Update = TaskStatusUpdateEvent | TaskArtifactUpdateEvent


class TaskStream:
    """A stream sends only the served agent's own text, as a draft of the artifact `answer`."""

    def __init__(self, ctx: RequestContext, run: Run[Any], info: RunInfo, cursor: int) -> None:
        self._ctx, self._run, self._info, self._cursor = ctx, run, info, cursor
        self._ids: dict[str, Any] = {"task_id": info.id, "context_id": info.metadata[CONTEXT_ID]}
        self._status: str = info.status
        self._draft: list[str] = []
        self._has_gap = False

    async def updates(self, *, through_waits: bool) -> AsyncGenerator[Update]:
        last = ENDED if through_waits else (*ENDED, "waiting")
        while True:
            async for signal in self._run.signals(self._cursor):
                self._cursor = signal.sequence or self._cursor
                if isinstance(signal.data, facts.RunWaiting | facts.RunFinished):
                    for update in await self._settle(signal.data.result, signal.timestamp):
                        yield update
                    if self._status in last:
                        return
                for update in self._on(signal):
                    yield update
            if not await self._wait_for_change():
                return

    def _on(self, signal: Signal) -> Iterator[Update]:
        if signal.type == "run.gap":
            self._has_gap = True
        elif signal.type in ("conversation.started", "pause.answered"):
            if self._status != "running":
                self._status = "running"
                yield self._announce(status_of(self._info, "running", signal.timestamp))
        elif signal.agent_path != self._info.agent:
            return
        elif signal.type == "model.delta" and not self._has_gap:
            yield self._write(answer_artifact(signal.data.text), append=bool(self._draft))
            self._draft.append(signal.data.text)
        elif signal.type in ("model.reset", "model.requested") or (
            signal.type == "model.replied" and signal.data.message.tool_calls
        ):
            yield from self._withdraw_draft()

    def _withdraw_draft(self) -> Iterator[Update]:
        if self._draft:
            yield self._write(answer_artifact(""), append=False)
        self._draft, self._has_gap = [], False

    async def _settle(self, result: RunResult[Any], at: float) -> list[Update]:
        if (answer := answer_text(result)) is None:
            updates = list(self._withdraw_draft())
        else:
            is_written = bool(self._draft) and "".join(self._draft) == answer
            rest = answer_artifact("" if is_written else answer)
            updates = [self._write(rest, append=is_written, is_last=True)]
        for file in await file_artifacts(self._ctx, self._info):
            updates.append(self._write(file, append=False, is_last=True))
        self._status = result.status
        return [*updates, self._announce(status_of(self._info, result.status, at, result))]

    async def _wait_for_change(self) -> bool:
        """Wait until a task that needs input may have moved. False if the caller's key lapsed."""
        served, caller, run = self._ctx.served, self._ctx.caller, self._run
        runtime, key = served.runtime, (run.tenant, run.id)
        await runtime.get_run(run.id, tenant=run.tenant)  # Refused after a shutdown.
        change = served.pauses.notifier.watch(key)
        with runtime.bus.subscribe(["pause.answered", "run.finished"], tenant=run.tenant) as heard:
            if await run.entries(self._cursor):
                return True
            lapse = asyncio.create_task(until_lapsed(caller, runtime.clock))
            here = asyncio.create_task(_next_of(run.id, heard))
            waits = [lapse, here, asyncio.create_task(served.pauses.wait(key, change))]
            try:
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for each in waits:
                    each.cancel()
        if lapse.done():
            lapse.result()
        return not lapse.done()

    def _write(self, artifact: Artifact, *, append: bool, is_last: bool = False) -> Update:
        return TaskArtifactUpdateEvent(
            **self._ids, artifact=artifact, append=append, last_chunk=is_last
        )

    def _announce(self, status: TaskStatus) -> Update:
        return TaskStatusUpdateEvent(**self._ids, status=status)


async def _next_of(run_id: str, signals: AsyncIterable[Signal]) -> None:
    async for signal in signals:
        if signal.run_id == run_id:
            return
