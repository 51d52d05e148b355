"""The weekly digest is written by code, with no model."""

from collections.abc import Sequence
from datetime import datetime

from greenroom.teams.org.context import Trend
from greenroom.teams.org.context.text import one_line
from greenroom.teams.org.monitoring.models import Digest
from greenroom.teams.org.monitoring.store import OrgRows

_LINES_A_SECTION = 20


def write_digest(at: datetime, trends: Sequence[Trend], rows: OrgRows) -> Digest:
    alerts = rows.alerts.list(["open", "acknowledged"])
    recommendations = [
        each
        for each in rows.recommendations.list(["proposed", "accepted"])
        if not each.may_show_pay and (each.status == "proposed" or each.is_followed(at))
    ]
    sections = {
        "Since last week": [trend.line() for trend in trends],
        "Alerts": [f"{alert.status}: {alert.message}" for alert in alerts],
        "Recommendations": [each.summary() for each in recommendations],
    }
    parts = [f"Digest of {at:%Y-%m-%d}"]
    for heading, lines in sections.items():
        shown = [f"- {one_line(line, 1500)}" for line in lines[:_LINES_A_SECTION]] or ["- None."]
        if left_out := len(lines[_LINES_A_SECTION:]):
            shown.append(f"- And {left_out:,} more.")
        parts.append("\n".join([heading, *shown]))
    return Digest(
        organization_id=rows.organization,
        at=at,
        text="\n\n".join(parts),
        trends=tuple(trends),
        alerts=tuple(alerts),
        recommendations=tuple(recommendations),
    )
