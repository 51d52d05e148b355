"""These executors ask the model for a reply, and judge its last one as the answer."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from greenroom.base.errors import InvalidInput
from greenroom.base.limiter import OverBudget, UnknownCost
from greenroom.base.log import log_error
from greenroom.base.results import RunError, Usage
from greenroom.base.text import well_formed
from greenroom.directives.router import Router
from greenroom.llm import compaction, facts
from greenroom.llm.budgets import budget_error
from greenroom.llm.conversation import AskModel, Conclude, read_inbox
from greenroom.llm.events import ModelRequested, ModelReset
from greenroom.llm.guardrails import OutputFilter
from greenroom.llm.middleware import wrap
from greenroom.llm.output import MAX_REPAIRS
from greenroom.llm.services import ConversationContext, spend
from greenroom.llm.tree import ConversationServer
from greenroom.models.events import ModelEvent, ModelReasoning, ModelRetry
from greenroom.models.gateway import Gateway
from greenroom.models.messages import Message
from greenroom.models.model import BatchStream, ModelError, ModelReply, ModelRequest, Stream
from greenroom.registry.models import resolve_model

MAX_CALLS_KEPT = 1024
"""A reply with more has run away, and answering each call would only fill the context."""

_UNFINISHED = {
    "length": RunError("truncated", "the model ran out of output tokens before it had finished"),
    "content_filter": RunError("refused", "the provider withheld the answer"),
    "queued": RunError("bad_request", "the provider queued the reply; do not set `background`"),
}


def add_model_executors(router: Router) -> None:
    router.add(AskModel, ask_model)
    router.add(Conclude, lambda it, server: server.deliver(it, conclude(it, server.context)))


async def ask_model(ask: AskModel, server: ConversationServer) -> facts.ConversationFact:
    """Carry out `AskModel`. The fact that this returns is the conversation's next action."""
    await server.until_saved()
    if server.tree.phase == "draining":
        await server.halt()
    if (collecting := server.tree.collect_input()) is not None:
        await asyncio.shield(collecting)
    if server.state.inbox:  # A message that was sent before the request starts is part of it.
        return read_inbox(server.state)
    context = server.context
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
    await _take_request(context)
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
    reasoning = well_formed("".join(stream.reasoning)) if stream and stream.reasoning else ""
    return facts.ModelReplied(
        message, reply.model, reply.usage, reply.finish_reason, reply.sources, reasoning=reasoning
    )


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
    services, default = context.services, None
    if request.model is None and (gateway := services.default_gateway) is not None:
        default = gateway.default_model(request.endpoints)
    kind = ModelRequested.signal_type
    context.recorder.signal(context.path, kind, ModelRequested(request.model, turn, default))
    guard = OutputFilter.of(services.middleware, context.scope, stream)
    layers = tuple(middleware.around_model for middleware in services.middleware)
    requests = _MeteredRequests(context, stream and (guard or stream), guard is not None)
    try:
        reply = await wrap(requests.ask, layers)(request)
        return await requests.keep(reply if guard is None else guard.finish(reply))
    except Exception:
        await requests.discard()
        raise
    except asyncio.CancelledError:
        requests.record_discarded()
        raise


async def _take_request(context: ConversationContext) -> None:
    """Count a request that is about to start, or raise `OverBudget`."""
    context.meter.check_request()
    context.meter.count(requests=1)
    if (limiter := context.services.limiter) is not None:
        await spend(context.recorder, limiter.take(context.scope.tenant, "requests"))


@dataclass(slots=True)
class _MeteredRequests:
    """These are the requests that lead to one reply. The first has been taken from the budgets.

    Each is counted here, whatever middleware then does with its reply.
    """

    context: ConversationContext
    stream: Stream | None
    is_filtered: bool
    """Middleware filters what is shown, which reasoning and arguments must not get around."""
    _started: int = 0
    _uncounted: list[ModelReply] = field(default_factory=list)

    async def ask(self, request: ModelRequest) -> ModelReply:
        """Ask the model. This is what the innermost middleware calls as `proceed`."""
        services, self._started = self.context.services, self._started + 1
        if self._started > 1:
            await self.discard()
            await _take_request(self.context)
            if self.stream is not None:
                self.stream.reset()
        await self.context.recorder.confirm()  # Budgets and middleware may have waited.
        if (model := services.stand_in_for(request.model)) is None:
            model = services.gateway
        if type(model) is Gateway:
            reply = await model.complete(request, self.stream, self._signal)
        else:
            reply = await model.complete(request, self.stream)
            reply = await services.gateway.prices.add_cost(reply, request.model)
        self._uncounted.append(reply)
        return reply

    async def keep(self, reply: ModelReply) -> ModelReply:
        """Count the reply that middleware returned. It comes back with the usage to record."""
        if self._started > 1 or (self._uncounted and _is_less(reply.usage, self._uncounted[0])):
            # The model's own counts are what was spent, whatever middleware has made of them.
            kept = next((each for each in self._uncounted if each.usage is reply.usage), None)
            self._uncounted = [each for each in self._uncounted if each is not kept]
            await self.discard()
            reply = reply if kept else replace(reply, usage=Usage())
        self._uncounted = [reply]
        limiter, tenant = self.context.services.limiter, self.context.scope.tenant
        limit = None if limiter is None or not reply.usage.is_unpriced else limiter.max_cost(tenant)
        if limit is not None:  # Or each of its runs would get one request past the budget.
            raise UnknownCost(f"tenant {tenant!r}", limit, [reply.model])
        self._uncounted = []
        self.context.meter.charge(reply.usage.of_model(reply.model))
        if limiter is not None:
            await spend(self.context.recorder, limiter.charge_usage(tenant, reply.usage))
        return reply

    def record_discarded(self) -> Usage:
        """Record the replies so far as paid for and not kept. It does not wait, so a cancel may."""
        context, total = self.context, Usage()
        replies, self._uncounted = self._uncounted, []
        for reply in replies:
            context.recorder.record(context.path, facts.ReplyDiscarded(reply.model, reply.usage))
            context.meter.charge(reply.usage.of_model(reply.model))
            total += reply.usage
        return total

    async def discard(self) -> None:
        usage, context = self.record_discarded(), self.context
        if (limiter := context.services.limiter) is not None:
            await spend(context.recorder, limiter.charge_usage(context.scope.tenant, usage))

    def _signal(self, event: ModelEvent) -> None:
        if isinstance(event, ModelRetry):
            self.context.recorder.record(self.context.path, event)
        elif not self.is_filtered:
            self.context.recorder.signal(self.context.path, event.signal_type, event)
            if isinstance(event, ModelReasoning) and isinstance(self.stream, _Deltas):
                self.stream.reasoning.append(event.text)


def _is_less(usage: Usage, real: ModelReply) -> bool:
    """Middleware may add to what a reply cost, as for a model of its own, but not take from it."""
    spent = real.usage
    if usage is spent:
        return False
    is_cheaper = spent.cost is not None and (usage.cost is None or usage.cost < spent.cost)
    return is_cheaper or usage.requests < spent.requests or usage.total_tokens < spent.total_tokens


@dataclass(frozen=True, slots=True)
class _Deltas(BatchStream):
    """This stream turns a reply's text into `model.delta` signals, and keeps its reasoning."""

    context: ConversationContext
    reasoning: list[str] = field(default_factory=list)

    def deltas(self, texts: Sequence[str]) -> None:
        self.context.recorder.deltas(self.context.path, texts)

    def reset(self) -> None:
        self.reasoning.clear()
        self.context.recorder.signal(self.context.path, ModelReset.signal_type, ModelReset())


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
    await _take_request(context)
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
