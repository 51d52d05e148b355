"""`TaskCanceller` cancels a remote task when our side of it ends without an answer.

It goes by the recorded end of the conversation. A request that is merely interrupted may belong
to a run that another process will continue, and a run that waits has no request to interrupt.
"""

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import structlog

from greenroom import ModelRequest, Runtime, Scope, Signal, facts
from greenroom.a2a.client.progress import Progress
from greenroom.a2a.client.task_client import TaskClient

_CANCEL_SECONDS = 30.0
_SHUTDOWN_SECONDS = 5.0

_Watched = tuple[TaskClient, asyncio.Task[None] | None]


class TaskCanceller:
    """The canceller listens for the end of one remote agent's conversations."""

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        tool: str,
        connect: Callable[[Scope, Progress], TaskClient],
    ) -> None:
        self._runtime, self._name, self._tool, self._connect = runtime, name, tool, connect
        self._watched: dict[str | None, dict[str | None, _Watched]] = {}
        """By run, then by path."""
        self._tasks: set[asyncio.Task[None]] = set()

    def listen(self) -> None:
        types = ["conversation.finished", "run.finished", "run.waiting", "run.suspended"]
        self._runtime.bus.subscribe(types, self._on_signal, max_queue=1_000_000)

    def watch(
        self, request: ModelRequest, client: TaskClient, sending: asyncio.Task[None] | None = None
    ) -> None:
        self._watched.setdefault(request.scope.run_id, {})[request.agent_path] = client, sending

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def close(self) -> None:
        if self._tasks:
            with suppress(TimeoutError):
                async with self._runtime.clock.timeout(_SHUTDOWN_SECONDS):
                    await asyncio.gather(*self._tasks, return_exceptions=True)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever waited for it may have been cancelled.

    def _on_signal(self, signal: Signal) -> None:
        if not isinstance(signal.data, facts.ConversationFinished):
            self._watched.pop(signal.run_id, None)
            return
        watched = self._watched.get(signal.run_id, {}).pop(signal.agent_path, None)
        agent = str(signal.agent_path).rpartition("/")[2].partition("#")[0]
        if signal.data.status != "completed" and agent == self._name:
            self.start(self._cancel(signal, watched))

    async def _cancel(self, ended: Signal, watched: _Watched | None) -> None:
        client, sending = watched or (None, None)
        try:
            async with self._runtime.clock.timeout(_CANCEL_SECONDS):
                if sending is not None:
                    await asyncio.gather(sending, return_exceptions=True)
                client = client or await self._find_in_journal(ended)
                if client and client.progress.task_id and not client.progress.has_ended:
                    await client.cancel()
        except Exception as error:
            structlog.get_logger("greenroom").warning(
                "a remote task could not be cancelled",
                tenant=ended.tenant,
                run=ended.run_id,
                agent=ended.agent_path,
                error=type(error).__name__,  # Its text is the remote's, and may quote a key.
            )

    async def _find_in_journal(self, ended: Signal) -> TaskClient | None:
        run = await self._runtime.get_run(str(ended.run_id), tenant=str(ended.tenant))
        calls = [
            call
            for entry in await run.entries()
            if entry.agent_path == ended.agent_path and isinstance(entry.fact, facts.ModelReplied)
            for call in entry.fact.message.tool_calls
            if (entry.fact.model, call.name) == (f"a2a:{self._name}", self._tool)
        ]
        if not calls:
            return None
        return self._connect((await run.info()).scope, Progress(**json.loads(calls[-1].arguments)))
