"""`RunSpans` turns the signals of one run into spans."""

from dataclasses import dataclass, field

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from greenroom import Message, RunError, Signal, facts
from greenroom.otel import attributes
from greenroom.otel.attributes import Attributes

_FAILED_CALLS = ("error", "timed_out", "unknown")
_LONGEST_TOOL_NAME = 64


@dataclass(frozen=True, slots=True)
class SpanOptions:
    """These options say where spans go, and whether they record what is said."""

    tracer: Tracer
    provider: str
    content: bool


@dataclass(slots=True)
class _Conversation:
    """These are the open spans of one conversation."""

    span: Span
    began: float
    chat: Span | None = None
    requested_model: str | None = None
    calls: dict[str, Span] = field(default_factory=dict)


class RunSpans:
    """These are a run's open spans, from a start or resumption until it ends or waits."""

    def __init__(self, options: SpanOptions, first: Signal, parent: Context) -> None:
        request: facts.RunStarted = first.data
        self._options = options
        self._began = self._now = first.timestamp
        self._common = {
            "gen_ai.conversation.id": request.session,
            "greenroom.tenant": first.tenant,
            "greenroom.run.id": first.run_id,
        }
        self._conversations: dict[str, _Conversation] = {}
        self._root_path = request.agent
        self.root = self._begin_conversation(request.agent, request.agent, parent, self._now).span
        _set(self.root, {"greenroom.resumed": first.type == "run.resumed" or None})

    def handle(self, signal: Signal) -> None:
        self._now, path, data = signal.timestamp, signal.agent_path, signal.data
        if path is None:
            return
        if isinstance(data, facts.ConversationStarted):
            self._conversation_started(path, data)
        elif signal.type == "model.requested":
            self._model_requested(path, data.model, data.default_model)
        elif isinstance(data, facts.ModelReplied):
            self._model_replied(path, data)
        elif isinstance(data, facts.HistoryCompacted):
            self._end_chat(path, RunError("context_overflow", ""))
        elif isinstance(data, facts.ToolStarted):
            span = self._call(path, data.call_id, data.tool, self._now)
            if self._options.content:
                _set(span, {"gen_ai.tool.call.arguments": attributes.as_text(data.arguments)})
        elif isinstance(data, facts.ToolFinished):
            self._tool_finished(path, data)
        elif isinstance(data, facts.ConversationFinished):
            self._conversation_finished(path, data)

    def end(self, at: float, status: str, error: RunError | None = None) -> None:
        """End whatever is still open, children first."""
        self._now = at
        for path, conversation in reversed(self._conversations.items()):
            for span in (conversation.chat, *conversation.calls.values()):
                if span is not None:
                    self._end(span, status)
            self._end(conversation.span, status, error if path == self._root_path else None)
        self._conversations.clear()

    # Conversations.

    def _conversation_started(self, path: str, started: facts.ConversationStarted) -> None:
        definition = started.definition
        if started.parent is not None:
            task = self._call(started.parent, started.call_id or "", "task", self._began)
            self._begin_conversation(path, definition.name, _under(task), self._now)
        if self._options.content:
            span = self._conversation(path).span
            _set(span, attributes.prompt(started.prompt, definition.prompt))

    def _conversation(self, path: str) -> _Conversation:
        """One that began before the run was resumed is known only by its path."""
        if path not in self._conversations:
            above, _, last = path.rpartition("/")
            parent = self._conversation(above).span if above else self.root
            self._begin_conversation(path, last.partition("#")[0], _under(parent), self._began)
        return self._conversations[path]

    def _begin_conversation(
        self, path: str, name: str, parent: Context, at: float
    ) -> _Conversation:
        known = {"gen_ai.agent.name": name, "gen_ai.provider.name": self._options.provider}
        span = self._start("invoke_agent", name, path, parent, at, known)
        conversation = self._conversations[path] = _Conversation(span, at)
        return conversation

    def _conversation_finished(self, path: str, finished: facts.ConversationFinished) -> None:
        span = self._conversation(path).span
        self._end_chat(path, finished.error)
        _set(span, attributes.usage(finished.usage))
        if self._options.content and finished.status == "completed":
            answer = Message.assistant(attributes.as_text(finished.output))
            _set(span, attributes.reply(answer, "stop"))
        if path != self._root_path:  # The root's span lasts until the run's result is recorded.
            for call in self._conversations.pop(path).calls.values():
                self._end(call, "cancelled")
            self._end(span, finished.status, finished.error)

    # Model requests.

    def _model_requested(self, path: str, model: str | None, default: str | None) -> None:
        self._end_chat(path, RunError("interrupted", ""))
        conversation = self._conversation(path)
        asked = conversation.requested_model = model or default
        known = {"gen_ai.request.model": asked, "gen_ai.provider.name": self._options.provider}
        parent = _under(conversation.span)
        conversation.chat = self._start("chat", model, path, parent, self._now, known)

    def _model_replied(self, path: str, reply: facts.ModelReplied) -> None:
        if (span := self._conversation(path).chat) is None:
            return
        _set(span, attributes.usage(reply.usage))
        # An endpoint that comes from a function names its own model only in the reply.
        asked = self._conversation(path).requested_model or reply.model
        _set(span, {"gen_ai.request.model": asked, "gen_ai.response.model": reply.model})
        _set(span, {"gen_ai.response.finish_reasons": (reply.finish_reason,)})
        if self._options.content:
            _set(span, attributes.reply(reply.message, reply.finish_reason))
        self._end_chat(path, None)

    def _end_chat(self, path: str, error: RunError | None) -> None:
        conversation = self._conversation(path)
        if conversation.chat is not None:
            status = "cancelled" if error and error.kind == "cancelled" else "failed"
            self._end(conversation.chat, status if error else "completed", error)
            conversation.chat = None

    # Tool calls.

    def _call(self, path: str, call_id: str, tool: str, at: float) -> Span:
        conversation = self._conversation(path)
        if call_id not in conversation.calls:
            tool = tool[:_LONGEST_TOOL_NAME]  # A model may have made it up.
            known = {
                "gen_ai.tool.name": tool,
                "gen_ai.tool.call.id": call_id,
                "gen_ai.tool.type": "function",
            }
            parent, at = _under(conversation.span), max(at, conversation.began)
            conversation.calls[call_id] = self._start("execute_tool", tool, path, parent, at, known)
        return conversation.calls[call_id]

    def _tool_finished(self, path: str, finished: facts.ToolFinished) -> None:
        span = self._call(path, finished.call_id, finished.tool, self._now)
        del self._conversations[path].calls[finished.call_id]
        if self._options.content and finished.outcome == "ok":
            _set(span, {"gen_ai.tool.call.result": finished.text})
        if finished.outcome in _FAILED_CALLS:
            self._end(span, "failed", RunError(f"tool_{finished.outcome}", finished.text))
        else:
            self._end(span, "completed" if finished.outcome == "ok" else finished.outcome)

    # Any span.

    def _start(
        self, operation: str, of: str | None, path: str, parent: Context, at: float, own: Attributes
    ) -> Span:
        named = {"gen_ai.operation.name": operation, "greenroom.agent.path": path}
        return self._options.tracer.start_span(
            operation if of is None else f"{operation} {of}",
            parent,
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            _present(named | self._common | own),
            start_time=_nanoseconds(at),
        )

    def _end(self, span: Span, status: str, error: RunError | None = None) -> None:
        span.set_attribute("greenroom.status", status)
        if status == "failed" and error is not None:
            span.set_attribute("error.type", error.kind)
            # A provider's or a tool's error often quotes the conversation.
            span.set_status(StatusCode.ERROR, error.message if self._options.content else None)
        span.end(_nanoseconds(self._now))


def _under(span: Span) -> Context:
    return trace.set_span_in_context(span, Context())


def _set(span: Span, values: Attributes) -> None:
    span.set_attributes(_present(values))


def _present(values: Attributes) -> Attributes:
    return {name: value for name, value in values.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
