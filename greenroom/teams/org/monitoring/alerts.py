"""Findings raise, worsen and close alerts, and people act on them."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any, get_args

from greenroom import Clock, Conflict, InvalidInput
from greenroom.base.checks import check
from greenroom.teams.org.context import ContextLoader, Explanation, Finding, Trend
from greenroom.teams.org.context.findings import SEVERITIES, urgency
from greenroom.teams.org.data import HistoricalOrgData
from greenroom.teams.org.data.record import moment_of
from greenroom.teams.org.models import Page, now
from greenroom.teams.org.monitoring.digest import write_digest
from greenroom.teams.org.monitoring.models import Advice, Alert, AlertStatus, Digest, OrgSettings
from greenroom.teams.org.monitoring.store import MonitorStore, OrgRows, check_paging, first_page

LIVE = ("open", "acknowledged", "snoozed", "dismissed")
"""The statuses of an alert whose finding still stands. A finding has one such alert at most."""

MAX_RAISED = 50
"""By one check. The rest, which are less severe, wait for the next."""
KEPT_CLOSED = 500

_WORSE_BY_SHARE, _WORSE_BY_AT_LEAST = 0.1, 0.05
_LONGEST_SNOOZE = timedelta(days=366)


class Alerts:
    """These are each organization's alerts, as `orchestrator.alerts`."""

    def __init__(self, store: MonitorStore, context: ContextLoader, clock: Clock) -> None:
        self._store = store
        self._context = context.without_pay()  # Alerts go to every member, and to the host.
        self._clock = clock

    async def list(
        self,
        organization: str,
        *,
        status: AlertStatus | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[Alert]:
        """Newest first."""
        statuses, before = _statuses(status), check_paging(cursor, limit)
        found = await self._store.read(
            organization, lambda rows: rows.alerts.list(statuses, before=before, limit=limit + 1)
        )
        return first_page(found, limit)

    async def count(self, organization: str, *, status: AlertStatus | None = None) -> int:
        """Count the alerts that `list` gives. Those that are `open` are the unread ones."""
        statuses = _statuses(status)
        return await self._store.read(organization, lambda rows: rows.alerts.count(statuses))

    async def get(self, organization: str, alert_id: str) -> Alert:
        return await self._store.read(organization, lambda rows: rows.alerts.require(alert_id))

    async def acknowledge(
        self, organization: str, alert_id: str, *, by: str | None = None
    ) -> Alert:
        """Mark it as seen. It opens again if its finding worsens."""
        return await self._handle(organization, alert_id, "acknowledged", by)

    async def snooze(
        self, organization: str, alert_id: str, until: date, *, by: str | None = None
    ) -> Alert:
        """Keep it quiet until then, when it opens again unless its finding has cleared."""
        end, at = moment_of(until), now(self._clock)
        if not at < end <= at + _LONGEST_SNOOZE:
            raise InvalidInput(f"a snooze must end within the coming year, not at {end}")
        return await self._handle(organization, alert_id, "snoozed", by, end)

    async def dismiss(self, organization: str, alert_id: str, *, by: str | None = None) -> Alert:
        """Keep it quiet until its finding clears."""
        return await self._handle(organization, alert_id, "dismissed", by)

    async def digest(self, organization: str) -> Digest:
        """The last seven days' trends, the alerts that stand, and the recommendations."""
        at = now(self._clock)
        trends: tuple[Trend, ...] = ()
        if isinstance(self._context.data, HistoricalOrgData):
            trends = (await self._context.trends(organization, since=at - timedelta(7))).findings
        return await self._store.read(organization, partial(write_digest, at, trends))

    async def check(self, organization: str) -> None:
        """Compare the alerts with the findings now, and from now on daily.

        An import into the store does this by itself. Call it when data of your own has changed.
        """
        await self._store.write(organization, OrgRows.wake)
        while not await self.reconcile(organization):
            pass

    async def reconcile(self, organization: str) -> bool:
        """Returns `False`, and changes nothing, if an import or a person got in between."""
        wakes, settings, live = await self._store.read(
            organization, lambda rows: (rows.wakes, rows.settings, rows.alerts.list(LIVE))
        )
        found = await self._context.health_signals(organization)
        problems = {each.key: each for each in found if each.severity != "info"}
        news = _significant(problems, {alert.key: alert for alert in live}, settings)
        explained = await self._context.explain_findings(organization, news) if news else []
        causes = {each.key: each for each in explained}

        def apply(rows: OrgRows) -> bool:
            if rows.wakes != wakes or wakes is None:
                return rows.wakes is None
            self._apply(rows, problems, causes)
            return True

        return await self._store.write(organization, apply)

    def _apply(
        self, rows: OrgRows, problems: Mapping[str, Finding], causes: Mapping[str, Explanation]
    ) -> None:
        at, live = now(self._clock), {alert.key: alert for alert in rows.alerts.list(LIVE)}
        advice = Advice() if rows.settings.advice else None
        for key, alert in live.items():
            if alert.kind not in self._context.checks:  # It is for a process that has its check.
                continue
            signal, changes = _next(alert, problems.get(key), causes.get(key), advice, at)
            if any(getattr(alert, name) != value for name, value in changes.items()):
                rows.alerts.save(alert, **changes, updated_at=at)
            if signal:
                rows.signal(signal, alert)
        # The worst is saved last, so that it heads the list.
        for key in reversed([key for key in causes if key not in live]):
            finding = problems[key]
            alert = Alert(
                id=str(uuid.uuid4()),
                number=rows.alerts.next_number(),
                organization_id=rows.organization,
                key=key,
                kind=finding.kind,
                **_figures(finding),
                alerted_value=finding.value,
                chain=causes[key].chain,
                advice=advice,
                created_at=at,
                updated_at=at,
            )
            rows.signal("alert.raised", rows.alerts.save(alert))
        rows.alerts.keep_newest(KEPT_CLOSED, ["closed"])

    async def _handle(
        self,
        organization: str,
        alert_id: str,
        status: AlertStatus,
        by: str | None,
        until: datetime | None = None,
    ) -> Alert:
        check(str | None, by=by)

        def change(rows: OrgRows) -> Alert:
            alert = rows.alerts.require(alert_id)
            if alert.status == "closed":
                raise Conflict("that alert has closed, because its finding cleared")
            if (alert.status, alert.snoozed_until) == (status, until):
                return alert
            rows.signal(f"alert.{status}", alert)
            return rows.alerts.save(
                alert,
                status=status,
                snoozed_until=until,
                handled_by=by,
                updated_at=now(self._clock),
            )

        return await self._store.write(organization, change)


def _statuses(status: AlertStatus | None) -> Sequence[str]:
    check(AlertStatus | None, status=status)
    return [status] if status else get_args(AlertStatus)


def _significant(
    problems: Mapping[str, Finding], live: Mapping[str, Alert], settings: OrgSettings
) -> Sequence[Finding]:
    """The findings that need an alert, and those that are much worse than their alert says."""
    least = SEVERITIES.index(settings.alert_severity)
    new = [each for key, each in problems.items() if key not in live and urgency(each) <= least]
    worse = [each for key, each in problems.items() if key in live and _is_worse(each, live[key])]
    return [*new[:MAX_RAISED], *worse]


def _is_worse(finding: Finding, alert: Alert) -> bool:
    margin = max(abs(alert.alerted_value) * _WORSE_BY_SHARE, _WORSE_BY_AT_LEAST)
    is_more_severe = urgency(finding) < SEVERITIES.index(alert.severity)
    return is_more_severe or round(finding.value - alert.alerted_value - margin, 9) >= 0


def _next(
    alert: Alert,
    finding: Finding | None,
    worsened: Explanation | None,
    advice: Advice | None,
    at: datetime,
) -> tuple[str | None, dict[str, Any]]:
    """The signal that an alert now sends, if any, and the changes to its fields."""
    if finding is None:
        return "alert.closed", {"status": "closed", "snoozed_until": None}
    signal, changes = None, _figures(finding)
    if worsened and _is_worse(finding, alert):
        count = alert.times_worsened + 1
        changes |= {
            "chain": worsened.chain,
            "alerted_value": finding.value,
            "times_worsened": count,
        }
        if alert.status in ("open", "acknowledged"):
            signal = "alert.worsened"
            changes |= {"status": "open", "advice": advice or alert.advice}
    if alert.snoozed_until and alert.snoozed_until <= at:
        signal = "alert.reopened"
        changes |= {"status": "open", "snoozed_until": None}
    return signal, changes


def _figures(finding: Finding) -> dict[str, Any]:
    names = ("subject", "severity", "message", "figure", "value")
    return {name: getattr(finding, name) for name in names}
