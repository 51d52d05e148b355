"""Carries out the directives that ask the model, and that judge its answer."""

from collections.abc import Awaitable
from dataclasses import dataclass, replace

from greenroom.base.errors import InvalidInput
from greenroom.base.limiter import OverBudget
from greenroom.base.log import log_error
from greenroom.base.results import RunError
from greenroom.base.text import well_formed
from greenroom.llm import facts
from greenroom.llm.budgets import budget_error
from greenroom.llm.events import ModelRequested, ModelReset
from greenroom.llm.history import plan_compaction
from greenroom.llm.middleware import wrap
from greenroom.llm.node import Node
from greenroom.llm.output import MAX_REPAIRS
from greenroom.models.messages import Message
from greenroom.models.model import ModelError, ModelReply, ModelRequest
from greenroom.registry.models import resolve_model

MAX_CALLS_PER_REPLY = 256

_UNFINISHED = {
    "length": RunError("truncated", "the model ran out of output tokens before it had finished"),
    "content_filter": RunError("refused", "the provider withheld the answer"),
}


@dataclass(frozen=True, slots=True)
class _Deltas:
    node: Node

    def delta(self, text: str) -> None:
        self.node.tree.recorder.delta(self.node.path, text)

    def reset(self) -> None:
        self.node.tree.recorder.signal(self.node.path, ModelReset.signal_type, ModelReset())


async def ask_model(node: Node) -> facts.ConversationFact:
    if (limit := node.definition.max_turns) is not None and node.state.turns >= limit:
        return _failed(RunError("max_turns", f"agent {node.path!r} has had its {limit} turns"))
    try:
        await _take_request(node)
        reply = await _complete(node)
    except OverBudget as error:
        return _failed(budget_error(error))
    except ModelError as error:
        is_overflow = error.kind == "context_overflow"
        if is_overflow and (plan := plan_compaction(node.state.messages, node.state.prompt_index)):
            return plan
        return _failed(RunError(error.kind, well_formed(str(error)), error.retryable))
    except Exception as error:
        log_error("model request failed", error)
        raise
    node.meter.charge(reply.usage.of_model(reply.model))
    if (limiter := node.tree.services.limiter) is not None:
        tenant, tokens = node.tree.scope.tenant, reply.usage.total_tokens
        await node.tree.spend(limiter.charge(tenant, "tokens", tokens))
    message = _fit_for_history(reply.message, node.call_ids)
    return facts.ModelReplied(message, reply.model, reply.usage, reply.finish_reason, reply.sources)


def conclude(node: Node) -> facts.ConversationFact:
    state, output_type = node.state, None if node.parent else node.tree.output_type
    if state.finish_reason in _UNFINISHED:
        return _failed(_UNFINISHED[state.finish_reason])
    text = state.messages[-1].text
    try:
        output = text if output_type is None else output_type.read(text)
    except InvalidInput as error:
        if state.repairs >= MAX_REPAIRS:
            return _failed(RunError("invalid_output", f"the answer does not fit its type: {error}"))
        return facts.OutputRejected(f"That answer is invalid: {error}. Send the corrected JSON.")
    return facts.ConversationFinished("completed", output)


async def _take_request(node: Node) -> None:
    node.meter.check_request()
    node.meter.count(requests=1)
    if (limiter := node.tree.services.limiter) is not None:
        await node.tree.spend(limiter.take(node.tree.scope.tenant, "requests"))


async def _complete(node: Node) -> ModelReply:
    tree, outfit = node.tree, node.outfit
    services, asked = tree.services, tree.request
    settings = services.settings
    for stronger in (node.definition.model_settings, asked.settings):
        settings = settings if stronger is None else stronger.over(settings)
    request = ModelRequest(
        scope=tree.scope,
        agent=node.definition.name,
        agent_path=node.path,
        messages=(*node.system, *node.state.messages),
        tools=outfit.specs,
        model=resolve_model(node.definition, services.model_aliases) or asked.model,
        endpoints=asked.endpoints,
        settings=settings,
        output_schema=tree.output_type.schema if tree.output_type and not node.parent else None,
    )
    requested = ModelRequested(request.model, node.state.turns + 1)
    tree.recorder.signal(node.path, requested.signal_type, requested)
    stream = _Deltas(node) if tree.recorder.wants_deltas else None
    layers = [middleware.around_model for middleware in services.middleware]

    def complete(final: ModelRequest) -> Awaitable[ModelReply]:
        return services.model_for(final.model).complete(final, stream)

    return await wrap(complete, layers)(request)


def _fit_for_history(message: Message, used_ids: set[str]) -> Message:
    """Providers send call ids that are blank or repeat, and then refuse a history that has them."""
    calls = []
    for call in message.tool_calls[:MAX_CALLS_PER_REPLY]:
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
