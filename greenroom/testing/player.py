"""A player answers requests from a recording, and notices the first that differs."""

import difflib
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from greenroom.base.results import RunError
from greenroom.llm import facts
from greenroom.llm.conversation import ConversationState, first_state, fold
from greenroom.llm.middleware import Middleware, ToolRequest
from greenroom.llm.tool_access import HANDOFF
from greenroom.models.messages import Message
from greenroom.models.model import ModelError, ModelReply, ModelRequest, Stream
from greenroom.registry.tool_names import TASK
from greenroom.tools.results import ToolResult
from greenroom.tools.tool import ToolError


@dataclass(frozen=True, slots=True)
class Exchange:
    """An exchange is what one model request added to the one before, and its reply."""

    agent_path: str
    tools: tuple[str, ...]
    kept: int
    added: tuple[Message, ...]
    reply: facts.ModelReplied | RunError


class Player(Middleware):
    """A player stands in for the model, and for the tools."""

    def __init__(
        self, exchanges: Sequence[Exchange], results: Sequence[tuple[str, facts.ToolFinished]]
    ) -> None:
        self._difference: str | None = None
        self._results = {(path, each.call_id): each for path, each in results}
        self._expected: dict[str, list[Message]] = defaultdict(list)
        self._exchanges: dict[str, deque[Exchange]] = defaultdict(deque)
        self._turns: dict[str, int] = defaultdict(int)
        for exchange in exchanges:
            self._exchanges[exchange.agent_path].append(exchange)

    def check(self) -> None:
        if self._difference is not None:
            raise AssertionError(self._difference)
        for path, left in self._exchanges.items():
            if any(isinstance(exchange.reply, facts.ModelReplied) for exchange in left):
                raise AssertionError(f"request {self._turns[path] + 1} of {path!r} was never made")

    async def complete(self, request: ModelRequest, stream: Stream | None) -> ModelReply:
        path = request.agent_path
        self._turns[path] += 1
        which = f"request {self._turns[path]} of {path!r}"
        if not self._exchanges[path]:
            raise self._differs(f"{which} is not in the recording")
        exchange, expected = self._exchanges[path].popleft(), self._expected[path]
        expected[exchange.kept :] = exchange.added
        tools = tuple(spec.name for spec in request.tools)
        before, now = _lines(exchange.tools, expected), _lines(tools, request.messages)
        if before != now:
            diff = difflib.unified_diff(before, now, "recorded", "now", lineterm="")
            raise self._differs("\n".join([f"{which} differs:", *diff]))
        if isinstance(reply := exchange.reply, RunError):
            raise ModelError(reply.kind, reply.message, retryable=reply.retryable)
        return ModelReply(
            reply.message, reply.model, reply.usage, reply.finish_reason, reply.sources
        )

    async def around_tool(
        self, request: ToolRequest, proceed: Callable[[ToolRequest], Awaitable[str]]
    ) -> str:
        if request.tool in (TASK, HANDOFF):
            return await proceed(request)
        recorded = self._results.get((request.context.agent_path, request.context.call_id))
        if recorded is None:
            raise ToolError("this call has no recorded result")
        if recorded.outcome != "ok":
            raise ToolError(recorded.text.removeprefix("Error: "))
        is_edited = recorded.text.startswith("[A person changed the arguments")
        text = recorded.text.partition("\n")[2] if is_edited else recorded.text
        return ToolResult(text, recorded.attachments)

    def _differs(self, how: str) -> ModelError:
        self._difference = self._difference or how
        return ModelError("replay_differs", how)


def exchanges_in(request: facts.RunStarted, told: Sequence[tuple[str, Any]]) -> Iterator[Exchange]:
    states: dict[str, ConversationState] = {}
    starts: dict[str, facts.ConversationStarted] = {}
    sent: dict[str, list[Message]] = defaultdict(list)
    for path, fact in told:
        if isinstance(fact, facts.ConversationStarted):
            predecessor = states.get(fact.continues or "")
            starts[path], states[path] = fact, first_state(fact, request.history, predecessor)
        if not isinstance(fact, facts.ConversationFact):
            continue
        if (reply := _reply_in(fact, states[path])) is not None:
            messages = [*starts[path].system, *states[path].messages]
            kept = len(sent[path]) if messages[: len(sent[path])] == sent[path] else 0
            yield Exchange(path, starts[path].tools, kept, tuple(messages[kept:]), reply)
            sent[path] = messages
        states[path] = fold(states[path], fact)


def _reply_in(
    fact: facts.ConversationFact, before: ConversationState
) -> facts.ModelReplied | RunError | None:
    """How a request was met, or `None` if `fact` follows no request."""
    if isinstance(fact, facts.HistoryCompacted):
        return RunError("context_overflow", "the history was too long")
    if isinstance(fact, facts.ConversationFinished):
        return None if before.messages[-1].role == "assistant" else fact.error
    return fact if isinstance(fact, facts.ModelReplied) else None


def _lines(tools: Sequence[str], messages: Sequence[Message]) -> list[str]:
    lines = [f"tools: {', '.join(sorted(tools))}"]
    for message in messages:
        lines += [f"{message.role}: {line}" for line in message.text.split("\n")]
        lines += [f"call: {call.name} {call.arguments}" for call in message.tool_calls]
    return lines
