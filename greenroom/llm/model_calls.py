"""These executors ask the model for a reply, and judge its last one as the answer."""

import asyncio
from dataclasses import dataclass, replace

from greenroom.base.errors import InvalidInput
from greenroom.base.limiter import OverBudget
from greenroom.base.log import log_error
from greenroom.base.results import RunError
from greenroom.base.text import well_formed
from greenroom.llm import compaction, facts
from greenroom.llm.budgets import budget_error
from greenroom.llm.conversation import AskModel, Conclude
from greenroom.llm.events import ModelRequested, ModelReset
from greenroom.llm.guardrails import OutputFilter
from greenroom.llm.metering import MeteredRequests, take_request
from greenroom.llm.middleware import wrap
from greenroom.llm.output import MAX_REPAIRS
from greenroom.llm.services import ConversationContext
from greenroom.models.gateway import Gateway
from greenroom.models.messages import Message
from greenroom.models.model import ModelError, ModelReply, ModelRequest, Stream
from greenroom.registry.models import resolve_model

MAX_CALLS_KEPT = 1024
"""A reply with more has run away, and answering each call would only fill the context."""

_UNFINISHED = {
    "length": RunError("truncated", "the model ran out of output tokens before it had finished"),
    "content_filter": RunError("refused", "the provider withheld the answer"),
    "queued": RunError("bad_request", "the provider queued the reply; do not set `background`"),
}


@dataclass(frozen=True, slots=True)
class _Deltas:
    """This stream turns a reply's text into `model.delta` signals."""

    context: ConversationContext

    def delta(self, text: str) -> None:
        self.context.recorder.delta(self.context.path, text)

    def reset(self) -> None:
        self.context.recorder.signal(self.context.path, ModelReset.signal_type, ModelReset())


async def ask_model(ask: AskModel, context: ConversationContext) -> facts.ConversationFact:
    if (limit := context.definition.max_turns) is not None and ask.turn > limit:
        return _failed(RunError("max_turns", f"agent {context.path!r} has had its {limit} turns"))
    try:
        return await _reply_or_compaction(ask, context)
    except OverBudget as error:
        return _failed(budget_error(error))
    except ModelError as error:
        return _failed(RunError(error.kind, well_formed(str(error)), error.retryable))
    except Exception as error:
        log_error("model request failed", error)
        raise


async def _reply_or_compaction(
    ask: AskModel, context: ConversationContext
) -> facts.ConversationFact:
    request = _request(ask, context)
    if (compacted := await _compact_early(ask, request, context)) is not None:
        return compacted
    await take_request(context)
    stream = _Deltas(context) if context.recorder.wants_deltas else None
    try:
        reply = await _complete(request, ask.turn, stream, context)
    except ModelError as error:
        is_overflow = error.kind == "context_overflow"
        if is_overflow and (compacted := await _compact_late(ask, request, context)) is not None:
            return compacted
        raise
    if (count := len(reply.message.tool_calls)) > MAX_CALLS_KEPT:
        why = f"the model made {count} tool calls in one reply, so none of them was run"
        return _failed(RunError("too_many_calls", why))
    message = _fit_for_history(reply.message, ask.used_call_ids)
    return facts.ModelReplied(message, reply.model, reply.usage, reply.finish_reason, reply.sources)


def conclude(last: Conclude, context: ConversationContext) -> facts.ConversationFact:
    text, output_type = last.text, context.output_type
    if last.finish_reason in _UNFINISHED:
        return _failed(_UNFINISHED[last.finish_reason])
    if last.finish_reason == "malformed_call":
        if last.repairs >= MAX_REPAIRS:
            return _failed(RunError("invalid_output", "the model's tool calls were malformed"))
        return facts.OutputRejected("Your tool call was malformed and did not run. Try again.")
    if context.meter.depth and not text.strip():  # Its parent sees nothing but this answer.
        if not last.earlier_text:
            return _failed(RunError("empty_reply", "it ended without writing anything"))
        text = f"[It gave no final answer. On the way it wrote:]\n{last.earlier_text}"
    if output_type is None:
        return facts.ConversationFinished("completed", text)
    try:
        output = output_type.read(text)
    except InvalidInput as error:
        if last.repairs >= MAX_REPAIRS:
            return _failed(RunError("invalid_output", f"the answer does not fit its type: {error}"))
        return facts.OutputRejected(output_type.feedback(error))
    return facts.ConversationFinished("completed", output)


def _request(ask: AskModel, context: ConversationContext) -> ModelRequest:
    services, asked = context.services, context.request
    settings = services.settings
    for stronger in (context.definition.model_settings, asked.settings):
        settings = settings if stronger is None else stronger.over(settings)
    return ModelRequest(
        scope=context.scope,
        agent=context.definition.name,
        agent_path=context.path,
        messages=(*context.system, *ask.messages),
        tools=context.toolset.offered(with_task_control=ask.has_detached_task),
        model=resolve_model(context.definition, services.model_aliases) or asked.model,
        endpoints=asked.endpoints,
        settings=settings,
        output_schema=context.output_type.schema if context.output_type else None,
    )


async def _complete(
    request: ModelRequest, turn: int, stream: Stream | None, context: ConversationContext
) -> ModelReply:
    own, default = context.services.model_for(request.model), None
    if request.model is None and isinstance(own, Gateway):
        default = own.default_model(request.endpoints)
    services, requested = context.services, ModelRequested(request.model, turn, default)
    context.recorder.signal(context.path, requested.signal_type, requested)
    guard = OutputFilter.of(services.middleware, context.scope, stream)
    layers = [middleware.around_model for middleware in services.middleware]
    requests = MeteredRequests(context, stream and (guard or stream), guard is not None)
    try:
        reply = await wrap(requests.send, layers)(request)
        return await requests.keep(reply if guard is None else guard.finish(reply))
    except Exception:
        await requests.discard()
        raise
    except asyncio.CancelledError:
        requests.record_discarded()
        raise


async def _compact_early(
    ask: AskModel, request: ModelRequest, context: ConversationContext
) -> facts.ConversationFact | None:
    """Make room before the window is full, by the cheapest means that gives enough."""
    if (window := _window(request, context)) is None or ask.measured_tokens is None:
        return None
    tools = (f"{each.name} {each.description} {each.parameters}" for each in request.tools)
    fixed = sum(map(compaction.estimate_tokens, (*tools, *(m.text for m in context.system))))
    if not compaction.is_nearly_full(ask.messages, window, fixed, ask.measured_tokens):
        return None
    clearing = compaction.plan_clearing(ask.messages, ask.prompt_index, window, fixed)
    return clearing or await _summarise(ask, request, window, context)


async def _compact_late(
    ask: AskModel, request: ModelRequest, context: ConversationContext
) -> facts.ConversationFact | None:
    """The provider has refused the history, so the window is no larger than that."""
    if (window := _window(request, context)) is not None and ask.measured_tokens is not None:
        refused = sum(compaction.estimate_tokens(message.text) for message in ask.messages)
        window = min(window, max(refused, 500))
        if (summary := await _summarise(ask, request, window, context)) is not None:
            return summary
    return compaction.plan_compaction(ask.messages, ask.prompt_index)


def _window(request: ModelRequest, context: ConversationContext) -> int | None:
    # A model of the host's own may be a remote agent, which keeps its task's id in the history.
    if request.settings is None or request.model in context.services.named_models:
        return None
    return request.settings.context_window


async def _summarise(
    ask: AskModel, request: ModelRequest, window: int, context: ConversationContext
) -> facts.HistorySummarised | None:
    if (plan := compaction.plan_summary(ask.messages, ask.prompt_index, window)) is None:
        return None
    dropped, messages = plan
    settings = request.settings and replace(request.settings, stop=None, parallel_tool_calls=None)
    request = replace(request, messages=messages, tools=(), output_schema=None, settings=settings)
    await take_request(context)
    try:
        reply = await _complete(replace(request, is_summary=True), ask.turn, None, context)
    except ModelError as error:
        if error.kind != "context_overflow":
            raise  # Going on would drop what a retry of the run can still summarise.
        return None
    text = compaction.fit_summary(well_formed(reply.message.text), window)
    return facts.HistorySummarised(
        Message.assistant(text), reply.model, reply.usage, dropped=dropped if text else 0
    )


def _fit_for_history(message: Message, earlier_ids: frozenset[str]) -> Message:
    """Providers send call ids that are blank or repeat, and then refuse a history that has them."""
    calls, used_ids = [], set(earlier_ids if message.tool_calls else ())
    for call in message.tool_calls:
        number = len(used_ids)
        while not call.id.strip() or call.id in used_ids:
            number += 1
            call = replace(call, id=f"call_{number:04}")
        used_ids.add(call.id)
        calls.append(call)
    text = well_formed(message.text)
    if text == message.content and tuple(calls) == message.tool_calls:
        return message
    return replace(message, content=text, tool_calls=tuple(calls))


def _failed(error: RunError) -> facts.ConversationFinished:
    return facts.ConversationFinished("failed", error=error)
