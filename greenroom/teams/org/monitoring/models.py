"""These are an organization's settings, alerts, recommendations and memories."""

from datetime import datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from greenroom import InvalidInput
from greenroom.schedules import Cron
from greenroom.teams.org.context import Link, Trend
from greenroom.teams.org.context.findings import Severity
from greenroom.teams.org.models import Line, Model

AlertStatus = Literal["open", "acknowledged", "snoozed", "dismissed", "closed"]
RecommendationStatus = Literal["proposed", "accepted", "rejected"]

FOLLOWED_FOR = timedelta(days=90)

Remark = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=600)]


class OrgSettings(Model):
    """This is what an organization's admins decide."""

    pay_visible_to: Literal["admins", "members"] = "admins"
    alert_severity: Literal["critical", "warning"] = "critical"
    """The least that raises an alert."""
    advice: bool = False
    """Whether a specialist adds advice to each alert."""
    advice_per_day: Annotated[int, Field(ge=0, le=1000)] = 5
    advice_tokens: Annotated[int, Field(ge=1, le=10_000_000)] = 30_000
    """The budget of one piece of advice."""
    digest: Line | None = None
    """When to send the digest, as a cron expression such as `0 8 * * MON`."""
    timezone: Line = "UTC"

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        try:
            Cron(self.digest or "@daily", self.timezone)
        except InvalidInput as error:
            raise ValueError(str(error)) from None
        return self


class Advice(Model):
    """This is what a specialist said about an alert. It is a model's text: show it as text."""

    status: Literal["pending", "given", "failed", "skipped"] = "pending"
    text: str = ""
    """The advice, or why there is none."""
    agent: str | None = None
    run_id: str | None = None


class Alert(Model):
    """An alert is a significant finding, from its start until it cleared. It never holds pay."""

    id: str
    number: int
    """Its place among the organization's alerts, from 1."""
    organization_id: str
    status: AlertStatus = "open"
    key: str
    """The finding's."""
    kind: str
    subject: str
    severity: Severity
    message: str
    figure: str
    value: float
    alerted_value: float
    """The value when it was raised or last worsened."""
    times_worsened: int = 0
    chain: tuple[Link, ...] = ()
    """Its causes, when it was raised or last worsened."""
    advice: Advice | None = None
    handled_by: str | None = None
    snoozed_until: datetime | None = None
    created_at: datetime
    updated_at: datetime


class Recommendation(Model):
    """This is a specialist's proposal about a finding, a person's decision, and the outcome."""

    id: str
    number: int
    status: RecommendationStatus = "proposed"
    specialist_key: str
    text: str
    """A model's text: show it as text."""
    key: str
    """The finding's."""
    kind: str
    subject: str
    finding: str
    may_show_pay: bool = False
    """The specialist could see pay, so only those who may are shown this."""
    run_id: str | None = None
    created_at: datetime
    decided_by: str | None = None
    decided_at: datetime | None = None
    reason: str | None = None
    severity_before: Severity
    value_before: float
    figure_before: str
    """The finding's figure when it was decided on."""
    figure_after: str | None = None
    outcome: Literal["cleared", "improved", "unchanged", "worsened"] | None = None
    """Null until the data has changed since it was accepted."""
    data_fingerprint: str | None = None
    """Of the specialist's records when it was accepted."""
    is_remembered: bool = True
    """False while its decision or outcome has yet to reach the specialist's memory."""

    def is_followed(self, at: datetime) -> bool:
        """Whether its outcome is still brought up to date."""
        accepted_at = self.decided_at if self.status == "accepted" else None
        return accepted_at is not None and at - accepted_at <= FOLLOWED_FOR

    def summary(self) -> str:
        text = f'About {self.subject:.200} ({self.figure_before:.100}): "{self.text}"'
        if self.decided_at is None:
            return f"{text} It awaits a decision."
        text += f' It was {self.status} on {self.decided_at:%Y-%m-%d}: "{self.reason}"'
        if self.outcome:
            figure = f", and is at {self.figure_after:.100}" if self.figure_after else ""
            verdict = "not changed" if self.outcome == "unchanged" else self.outcome
            text += f" Since then the finding has {verdict}{figure}."
        return text


class Decision(Model):
    """This is a person's verdict on a recommendation."""

    status: Literal["accepted", "rejected"]
    reason: Remark


class Preference(Model):
    """This is something that the organization wants its specialists to bear in mind."""

    text: Remark
    specialist_key: Line | None = None
    """Null is for all of them."""


class OrgMemory(Model):
    """This is a decision, outcome or preference that specialists are told in their briefings."""

    id: str
    specialist_key: str | None
    text: str
    created_at: datetime


class Digest(Model):
    """A digest is a week's news, written by code. It never holds pay."""

    organization_id: str
    at: datetime
    text: str
    trends: tuple[Trend, ...]
    alerts: tuple[Alert, ...]
    """Those that are open or acknowledged."""
    recommendations: tuple[Recommendation, ...]
    """Those that await a decision, and those whose outcome is being followed."""
