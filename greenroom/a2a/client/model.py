"""A remote agent takes a model's place, and so gets budgets, signals, pauses and recovery.

Its first reply calls a tool that does nothing, with the remote task's ids as arguments. That puts
them in the journal before the wait begins, so a resumed run follows the task that it started.

If the process dies before that, the message is sent again with the same `messageId`. Only a server
that ignores repeats, as Greenroom's does with `deduplicate`, then avoids a second task.
"""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from a2a.client import ClientCallContext
from a2a.client.transports import ClientTransport
from a2a.types import TaskState

from greenroom import (
    Message,
    ModelError,
    ModelReply,
    ModelRequest,
    ModelStream,
    Runtime,
    Scope,
    ToolCall,
    Usage,
    facts,
)
from greenroom.a2a.client.canceller import TaskCanceller
from greenroom.a2a.client.link import as_model_errors, redacted
from greenroom.a2a.client.progress import Progress
from greenroom.a2a.client.task_client import TaskClient
from greenroom.a2a.parts import digest

ASK_USER = "ask_user_question"

Headers = Mapping[str, str] | Callable[[Scope], Mapping[str, str]]

_NO_QUESTION = "The remote agent needs more input, and did not say what."


@dataclass(frozen=True, slots=True)
class Remote:
    """This is the way to a remote agent: its transport, and the headers to send."""

    transport: ClientTransport
    streams: bool
    headers: Headers

    def headers_for(self, scope: Scope) -> dict[str, str]:
        return dict(self.headers(scope) if callable(self.headers) else self.headers)


class RemoteModel:
    """This `Model` answers each request by following a remote task."""

    def __init__(
        self, runtime: Runtime, name: str, remote: Remote, when: Callable[[Scope], bool] | None
    ) -> None:
        self.id = f"a2a:{name}"
        self.tool = f"a2a_{name}"
        self.canceller = TaskCanceller(runtime, name, self.tool, self._client)
        self._runtime, self._name, self._remote, self._when = runtime, name, remote, when

    async def complete(self, request: ModelRequest, stream: ModelStream | None) -> ModelReply:
        scope = request.scope
        # Any definition can name this model, and must not borrow the host's credentials by it.
        if request.agent != self._name or (self._when and not self._when(scope)):
            raise ModelError("remote", f"the model {self.id!r} is not open to this agent")
        calls = _calls_since_the_prompt(request.messages)
        progress = Progress(**json.loads(calls[0].arguments)) if calls else Progress()
        client = self._client(scope, progress)
        message_id = digest(scope.run_id, request.agent_path, len(request.messages))
        with as_model_errors(self._remote.headers_for(scope)):
            if not calls:
                await self._begin(request, client, message_id)
                if not progress.has_ended:
                    ids = {"task_id": progress.task_id, "context_id": progress.context_id}
                    return self._call(self.tool, ids)
            else:
                self.canceller.watch(request, client)
                if stream is not None:
                    progress.on_written = _Deltas(stream)
                if calls[-1].name == ASK_USER:
                    await self._pass_on_answer(request, client, calls[-1], message_id)
                await client.follow()
        return self._conclude(request, progress)

    def _client(self, scope: Scope, progress: Progress) -> TaskClient:
        remote, clock = self._remote, self._runtime.clock
        context = ClientCallContext(service_parameters=remote.headers_for(scope))
        return TaskClient(remote.transport, context, clock, remote.streams, progress)

    async def _begin(self, request: ModelRequest, client: TaskClient, message_id: str) -> None:
        prompt = request.messages[-1]
        if not all(isinstance(part, str) for part in prompt.content):
            raise ModelError("remote", "a remote agent is sent only text, and this has an image")
        # It outlives a cancel, since only its reply says which task there is to cancel.
        sending = self.canceller.start(client.begin(message_id, prompt.text))
        self.canceller.watch(request, client, sending)
        await asyncio.shield(sending)

    async def _pass_on_answer(
        self, request: ModelRequest, client: TaskClient, asking: ToolCall, message_id: str
    ) -> None:
        if not await self._was_answered(request, asking):
            raise ModelError("declined", "a person declined to answer the remote agent's question")
        progress = client.progress
        await client.refresh()
        # After a crash it may have the answer already, and be asking something else by now.
        if progress.message_ids:
            has_it = message_id in progress.message_ids
        else:  # It shows no history.
            has_it = (progress.said or _NO_QUESTION) != json.loads(asking.arguments)["question"]
        if progress.state == TaskState.TASK_STATE_INPUT_REQUIRED and not has_it:
            await client.answer(message_id, request.messages[-1].text)

    async def _was_answered(self, request: ModelRequest, asking: ToolCall) -> bool:
        """From the journal, because a refusal's text could also be somebody's answer."""
        run = await self._runtime.get_run(str(request.scope.run_id), tenant=request.scope.tenant)
        return any(
            isinstance(entry.fact, facts.ToolFinished)
            and entry.agent_path == request.agent_path
            and (entry.fact.call_id, entry.fact.outcome) == (asking.id, "ok")
            for entry in await run.entries()
        )

    def _conclude(self, request: ModelRequest, progress: Progress) -> ModelReply:
        if progress.state == TaskState.TASK_STATE_COMPLETED:
            return ModelReply(Message.assistant(progress.answer), self.id, Usage(requests=1))
        may_ask = any(tool.name == ASK_USER for tool in request.tools)
        if progress.state == TaskState.TASK_STATE_INPUT_REQUIRED and may_ask:
            return self._call(ASK_USER, {"question": progress.said or _NO_QUESTION})
        state = TaskState.Name(progress.state).removeprefix("TASK_STATE_").lower()
        why = f"the remote task's state is {state}: {progress.said}".removesuffix(": ")
        raise ModelError("remote", redacted(why, self._remote.headers_for(request.scope)))

    def _call(self, tool: str, arguments: Mapping[str, Any]) -> ModelReply:
        message = Message("assistant", tool_calls=(ToolCall("", tool, json.dumps(arguments)),))
        return ModelReply(message, self.id, Usage(requests=1), "tool_calls")


class _Deltas:
    """This turns each new version of a remote answer into deltas, or into a reset."""

    def __init__(self, stream: ModelStream) -> None:
        self._stream, self._sent = stream, ""

    def __call__(self, written: str) -> None:
        if not written.startswith(self._sent):
            self._stream.reset()
            self._sent = ""
        if added := written[len(self._sent) :]:
            self._stream.delta(added)
        self._sent = written


def _calls_since_the_prompt(messages: Sequence[Message]) -> list[ToolCall]:
    prompt = max(index for index, message in enumerate(messages) if message.role == "user")
    return [call for message in messages[prompt:] for call in message.tool_calls]
