"""`TaskClient` sends the requests about one remote task."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import count

from a2a.client import ClientCallContext
from a2a.client.transports import ClientTransport
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    StreamResponse,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.errors import A2AError, TaskNotCancelableError

from greenroom import Clock, LimitReached
from greenroom.a2a.client.link import is_transient
from greenroom.a2a.client.progress import Progress

_MAX_FAILURES = 8
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 2.0


@dataclass(frozen=True, slots=True)
class TaskClient:
    """The client starts, answers, follows or cancels a task, and keeps `progress` up to date."""

    transport: ClientTransport
    context: ClientCallContext
    clock: Clock
    streams: bool
    progress: Progress

    async def begin(self, message_id: str, text: str) -> None:
        """Return as soon as the task has an id."""
        request = self._request(message_id, text)
        request.configuration.return_immediately = True
        await self._send(request)

    async def answer(self, message_id: str, text: str) -> None:
        request = self._request(message_id, text)
        if not self.streams:
            return await self._send(request)
        events = self.transport.send_message_streaming(request, context=self.context)
        self.progress.state, has_begun = TaskState.TASK_STATE_WORKING, False
        try:
            async with aclosing(events):
                async for event in events:
                    has_begun = True
                    self.progress.take(event)
                    # A task that opens the stream may still show the question just answered.
                    if self.progress.is_settled and event.HasField("status_update"):
                        return None
        except A2AError as error:
            if not (has_begun and is_transient(error)):
                raise
            await self.refresh()
        return None

    async def follow(self) -> None:
        """Until the task ends or needs something. The stream is a shortcut, and may break."""
        for attempt in count():
            if self.streams and not self.progress.is_settled:
                request = SubscribeToTaskRequest(id=self.progress.task_id)
                with suppress(A2AError, LimitReached):
                    await self._listen(self.transport.subscribe(request, context=self.context))
            if not self.progress.is_settled:
                await self.refresh()
            if self.progress.is_settled:
                return
            await self.clock.sleep(_wait(attempt))

    async def refresh(self) -> None:
        request = GetTaskRequest(id=self.progress.task_id, history_length=10)
        for failures in count(1):
            try:
                task = await self.transport.get_task(request, context=self.context)
                return self.progress.take_task(task)
            except A2AError as error:
                if failures == _MAX_FAILURES or not is_transient(error):
                    raise
            await self.clock.sleep(_wait(failures))
        return None

    async def cancel(self) -> None:
        request = CancelTaskRequest(id=self.progress.task_id)
        with suppress(TaskNotCancelableError):
            await self.transport.cancel_task(request, context=self.context)

    async def _listen(self, events: AsyncGenerator[StreamResponse]) -> None:
        async with aclosing(events):
            async for event in events:
                self.progress.take(event)
                if self.progress.is_settled:
                    return

    async def _send(self, request: SendMessageRequest) -> None:
        response = await self.transport.send_message(request, context=self.context)
        if response.HasField("message"):
            self.progress.take_message(response.message)
        else:
            self.progress.take_task(response.task)

    def _request(self, message_id: str, text: str) -> SendMessageRequest:
        message = Message(
            message_id=message_id,
            task_id=self.progress.task_id,
            context_id=self.progress.context_id,
            role=Role.ROLE_USER,
            parts=[Part(text=text)],
        )
        return SendMessageRequest(message=message)


def _wait(attempt: int) -> float:
    return min(_FIRST_WAIT * 2.0 ** min(attempt, 10), _LONGEST_WAIT)
