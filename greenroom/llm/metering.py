"""Every request to a model is counted here, whatever middleware then does with its reply."""

from dataclasses import dataclass, field, replace

from greenroom.base.limiter import UnknownCost
from greenroom.base.results import Usage
from greenroom.llm import facts
from greenroom.llm.services import ConversationContext, spend
from greenroom.models.events import ModelEvent, ModelRetry
from greenroom.models.gateway import Gateway
from greenroom.models.model import ModelReply, ModelRequest, Stream


async def take_request(context: ConversationContext) -> None:
    """Count a request that is about to start, or raise `OverBudget`."""
    context.meter.check_request()
    context.meter.count(requests=1)
    if (limiter := context.services.limiter) is not None:
        await spend(context.recorder, limiter.take(context.scope.tenant, "requests"))


@dataclass(slots=True)
class MeteredRequests:
    """These are the requests that lead to one reply. The first has been taken from the budgets."""

    context: ConversationContext
    stream: Stream | None
    is_filtered: bool
    """Middleware filters what is shown, which reasoning and arguments must not get around."""
    _started: int = 0
    _uncounted: list[ModelReply] = field(default_factory=list)

    async def send(self, request: ModelRequest) -> ModelReply:
        """Ask the model. This is what the innermost middleware calls as `proceed`."""
        services, self._started = self.context.services, self._started + 1
        if self._started > 1:
            await self.discard()
            await take_request(self.context)
            if self.stream is not None:
                self.stream.reset()
        model = services.model_for(request.model)
        if type(model) is Gateway:
            reply = await model.complete(request, self.stream, self._signal)
        else:
            reply = await model.complete(request, self.stream)
            reply = await services.prices.add_cost(reply, request.model)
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
        if not self.is_filtered or isinstance(event, ModelRetry):
            self.context.recorder.signal(self.context.path, event.signal_type, event)


def _is_less(usage: Usage, real: ModelReply) -> bool:
    """Middleware may add to what a reply cost, as for a model of its own, but not take from it."""
    spent = real.usage
    if usage is spent:
        return False
    is_cheaper = spent.cost is not None and (usage.cost is None or usage.cost < spent.cost)
    return is_cheaper or usage.requests < spent.requests or usage.total_tokens < spent.total_tokens
