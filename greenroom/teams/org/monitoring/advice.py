"""A specialist advises on an alert. The alert has already been sent, whatever happens here."""

from dataclasses import dataclass
from functools import partial

from greenroom import Budget, Conflict, InvalidInput, LimitReached, NotFound, Runtime
from greenroom.teams.org.agents import Agents
from greenroom.teams.org.context import ContextLoader
from greenroom.teams.org.definitions import DefinitionBuilder
from greenroom.teams.org.models import now
from greenroom.teams.org.monitoring.alerts import LIVE
from greenroom.teams.org.monitoring.models import Advice, Alert
from greenroom.teams.org.monitoring.store import MonitorStore, OrgRows
from greenroom.teams.org.reports import read_report

_REQUEST = "An alert has been raised. In at most three sentences, say what to do about it."
_MAX_REQUESTS, _MAX_SECONDS = 6, 600


@dataclass(frozen=True, slots=True)
class Advisor:
    """This starts a run for each alert that awaits advice, and records its answer.

    Any process may repeat a step: the run's idempotency key is the alert's.
    """

    runtime: Runtime
    store: MonitorStore
    context: ContextLoader
    agents: Agents
    definitions: DefinitionBuilder

    async def advance(self, organization: str) -> bool:
        """Returns whether any advice is still being written."""
        is_pending = False
        live = await self.store.read(organization, lambda rows: rows.alerts.list(LIVE))
        for alert in live:
            if alert.advice and alert.advice.status == "pending":
                try:
                    advice = await self._next(alert, alert.advice)
                except (Conflict, InvalidInput, LimitReached, NotFound) as refusal:
                    advice = Advice(status="skipped", text=str(refusal))
                if advice != alert.advice:
                    await self.store.write(organization, partial(_record, alert, advice))
                is_pending |= advice.status == "pending"
        return is_pending

    async def _next(self, alert: Alert, advice: Advice) -> Advice:
        if advice.run_id is None:
            return await self._start(alert)
        run = await self.runtime.get_run(advice.run_id, tenant=alert.organization_id)
        if (result := (await run.info()).result) is None:
            return advice
        if result.status == "waiting":
            await run.cancel()  # Nobody is there to answer.
        report = await read_report(run, result)
        if report.message and report.status in ("completed", "partial"):
            return advice.model_copy(update={"status": "given", "text": report.message})
        why = f"it gave no answer ({report.error.kind if report.error else report.status})"
        return advice.model_copy(update={"status": "failed", "text": why})

    async def _start(self, alert: Alert) -> Advice:
        context = self.context.without_pay()
        organization, check = alert.organization_id, context.checks.get(alert.kind)
        able = (
            agent
            for agent in await self.agents.list(organization, type="builtin")
            if check and agent.is_active and set(check.scopes) <= set(agent.context_scopes)
        )
        if (agent := next(able, None)) is None:
            raise NotFound("no active specialist has the scopes of this finding")
        # Explained afresh, since the alert's own chain may pass through scopes that it lacks.
        why, *_ = await context.explain(organization, alert.key, agent.context_scopes)
        tokens = await self.store.write(organization, partial(self._charge, alert, agent.name))
        lead, options = await self.definitions.build(organization, agent, [agent], pay=False)
        run = await self.runtime.start(
            lead,
            "\n".join([_REQUEST, *why.lines()]),
            idempotency_key=f"alert:{alert.id}:{alert.times_worsened}",
            budget=Budget(tokens=tokens, requests=_MAX_REQUESTS, seconds=_MAX_SECONDS),
            **options,
        )
        return Advice(agent=agent.name, run_id=run.id)

    def _charge(self, alert: Alert, agent: str, rows: OrgRows) -> int:
        """Count it once against the day's allowance, and return its budget of tokens."""
        state, settings, today = rows.state, rows.settings, now(self.runtime.clock).date()
        current = rows.alerts.require(alert.id)
        if not settings.advice:
            raise Conflict("advice has been turned off")
        if current.advice and current.advice.agent is None:
            given = state.advice_given if state.advice_day == today else 0
            if given >= settings.advice_per_day:
                raise LimitReached(f"today's allowance of {settings.advice_per_day:,} is used up")
            state.advice_day, state.advice_given = today, given + 1
            rows.alerts.save(current, advice=Advice(agent=agent))
        return settings.advice_tokens


def _record(asked: Alert, advice: Advice, rows: OrgRows) -> None:
    alert = rows.alerts.get(asked.id)
    if alert and alert.times_worsened == asked.times_worsened and alert.advice != advice:
        rows.alerts.save(alert, advice=advice)
        if advice.status == "given":
            rows.signal("alert.advised", alert)
