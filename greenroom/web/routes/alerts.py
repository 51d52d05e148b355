"""These routes serve an organization's alerts, its digest and the settings that govern them."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import AwareDatetime

from greenroom.teams.org import Alert, Digest, OrgSettings
from greenroom.teams.org.monitoring.models import AlertStatus
from greenroom.web.context import AdminContext, Context
from greenroom.web.errors import documented
from greenroom.web.schema import PAGE_SIZE, Body, Cursor, Limit, Page

AlertId = Annotated[str, Path(alias="alertId")]


class Snooze(Body):
    """This says when a snoozed alert opens again."""

    until: AwareDatetime


def add_routes(router: APIRouter) -> None:
    one, conflicts = "/alerts/{alertId}", documented(409)
    router.get("/alerts")(list_alerts)
    router.get("/alerts/digest")(get_digest)
    router.get(one)(get_alert)
    router.post(f"{one}/acknowledge", responses=conflicts)(acknowledge_alert)
    router.post(f"{one}/snooze", responses=conflicts)(snooze_alert)
    router.post(f"{one}/dismiss", responses=conflicts)(dismiss_alert)
    router.get("/settings")(get_settings)
    router.put("/settings")(update_settings)


async def list_alerts(
    ctx: Context, status: AlertStatus | None = None, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[Alert]:
    """Newest first. With `status=open`, `total` is the number of unread alerts."""
    alerts = ctx.orchestrator.alerts
    page = await alerts.list(ctx.organization, status=status, cursor=cursor, limit=limit)
    total = await alerts.count(ctx.organization, status=status)
    return Page(items=page.items, next_cursor=page.next_cursor, total=total)


async def get_digest(ctx: Context) -> Digest:
    """The last seven days' trends, the alerts that stand, and the recommendations."""
    return await ctx.orchestrator.alerts.digest(ctx.organization)


async def get_alert(ctx: Context, id: AlertId) -> Alert:
    return await ctx.orchestrator.alerts.get(ctx.organization, id)


async def acknowledge_alert(ctx: Context, id: AlertId) -> Alert:
    """Mark it as seen. It opens again if its finding worsens."""
    return await ctx.orchestrator.alerts.acknowledge(ctx.organization, id, by=ctx.caller.user)


async def snooze_alert(ctx: Context, id: AlertId, body: Snooze) -> Alert:
    """Keep it quiet until a time within the coming year."""
    alerts = ctx.orchestrator.alerts
    return await alerts.snooze(ctx.organization, id, body.until, by=ctx.caller.user)


async def dismiss_alert(ctx: Context, id: AlertId) -> Alert:
    """Keep it quiet until its finding clears."""
    return await ctx.orchestrator.alerts.dismiss(ctx.organization, id, by=ctx.caller.user)


async def get_settings(ctx: Context) -> OrgSettings:
    return await ctx.orchestrator.settings.get(ctx.organization)


async def update_settings(ctx: AdminContext, body: OrgSettings) -> OrgSettings:
    """Admins only. Fields that are left out stay as they are."""
    return await ctx.orchestrator.settings.update(ctx.organization, body)
