"""Learning remembers recommendations, people's decisions on them, and their outcomes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Annotated, Any, get_args

from pydantic import Field
from pydantic_core import to_json

from greenroom import Conflict, LimitReached, NotFound, Runtime, Tool, ToolContext, ToolError, tool
from greenroom.base.checks import check
from greenroom.base.fairness import to_thread
from greenroom.memory import Memory, Note
from greenroom.teams.org.context import ContextLoader, Finding
from greenroom.teams.org.context.changes import movement
from greenroom.teams.org.context.tools import Name, SeesPay, as_tool_error
from greenroom.teams.org.data.record import pay_fields
from greenroom.teams.org.models import Page, now
from greenroom.teams.org.monitoring.models import (
    Decision,
    OrgMemory,
    Preference,
    Recommendation,
    RecommendationStatus,
    Remark,
)
from greenroom.teams.org.monitoring.store import (
    MonitorStore,
    OrgRows,
    Settings,
    check_paging,
    first_page,
)
from greenroom.teams.org.specialists import Specialist

LEARNING_TOOL_NAMES = ("org_recommend", "org_remember")

MAX_PROPOSED_PER_FINDING = 3
KEPT_PROPOSED, KEPT_DECIDED = 200, 500

_DECIDED = ("accepted", "rejected")
_DECISION_NOTE = "decision-"


class Learning:
    """This is `orchestrator.learning`: each organization's recommendations and memories.

    What a specialist wrote while it could see pay is shown only `as_admin`, unless the
    organization lets members see pay.
    """

    def __init__(
        self,
        runtime: Runtime,
        store: MonitorStore,
        context: ContextLoader,
        specialists: Mapping[str, Specialist],
    ) -> None:
        self._clock = runtime.clock
        self._memory = Memory(runtime, max_length=2500)
        self._store = store
        self._settings = Settings(store)
        self._context = context
        self._specialists = specialists

    async def recommendations(
        self,
        organization: str,
        *,
        status: RecommendationStatus | None = None,
        cursor: str | None = None,
        limit: int = 50,
        as_admin: bool = False,
    ) -> Page[Recommendation]:
        """Newest first."""
        check(RecommendationStatus | None, status=status)
        statuses = [status] if status else get_args(RecommendationStatus)
        before = check_paging(cursor, limit)
        pay = await self._settings.shows_pay(organization, as_admin=as_admin)
        found = await self._store.read(
            organization, lambda rows: rows.recommendations.list(statuses, before=before)
        )
        return first_page([each for each in found if pay or not each.may_show_pay], limit)

    async def get(self, organization: str, id: str, *, as_admin: bool = False) -> Recommendation:
        found = await self._store.read(organization, lambda rows: rows.recommendations.require(id))
        if found.may_show_pay and not await self._settings.shows_pay(
            organization, as_admin=as_admin
        ):
            raise NotFound(f"there is no recommendation {id!r:.60}")
        return found

    async def decide(
        self,
        organization: str,
        id: str,
        decision: Decision | Mapping[str, Any],
        *,
        by: str | None = None,
        as_admin: bool = False,
    ) -> Recommendation:
        """Accept or reject one, as in `{"status": "rejected", "reason": "No budget."}`."""
        check(str | None, by=by)
        given, old = Decision.parse(decision), await self.get(organization, id, as_admin=as_admin)
        changes = {**dict(given), "decided_by": by, "decided_at": now(self._clock)}
        if given.status == "accepted":
            findings, changes["data_fingerprint"] = await self._measure(organization, old)
            changes |= _baseline(findings[old.key]) if old.key in findings else {}

        def record(rows: OrgRows) -> Recommendation:
            current = rows.recommendations.require(id)
            if (current.status, current.reason) == (given.status, given.reason):
                return current
            if current.status != "proposed":
                raise Conflict(f"that recommendation has already been {current.status}")
            rows.wake()  # If this process dies now, the monitor writes the memory.
            rows.recommendations.keep_newest(KEPT_DECIDED - 1, _DECIDED)
            return rows.recommendations.save(current, **changes, is_remembered=False)

        return await self._remember(organization, await self._store.write(organization, record))

    async def delete(self, organization: str, id: str, *, as_admin: bool = False) -> None:
        """Delete a recommendation, and the memory of its decision and outcome."""
        found = await self.get(organization, id, as_admin=as_admin)
        await self._forget_decision(organization, found)
        await self._store.write(organization, lambda rows: rows.recommendations.delete(id))

    async def prefer(
        self, organization: str, preference: str | Preference | Mapping[str, Any]
    ) -> OrgMemory:
        """State a preference, which every later briefing holds and every member can read."""
        given = Preference.parse(
            {"text": preference} if isinstance(preference, str) else preference
        )
        if (key := given.specialist_key) is not None:
            self._specialist(key)
        note = await self._memory.remember(_subject(key), given.text, tenant=organization)
        return _shown(key, note)

    async def memories(self, organization: str, *, as_admin: bool = False) -> Sequence[OrgMemory]:
        """Every decision, outcome and preference that reaches a briefing, newest first."""
        pay = await self._settings.shows_pay(organization, as_admin=as_admin)
        found = [
            _shown(key, note)
            for key, subject in _subjects([*self._specialists], pay=pay)
            for note in await self._memory.list(subject, tenant=organization)
        ]
        return sorted(found, key=lambda each: each.created_at, reverse=True)

    async def forget(self, organization: str, memory_id: str, *, as_admin: bool = False) -> None:
        """Delete a memory. That of a recommendation comes back if its outcome changes."""
        pay, was_found = await self._settings.shows_pay(organization, as_admin=as_admin), False
        for _, subject in _subjects([*self._specialists], pay=pay):
            with suppress(NotFound):
                await self._memory.forget(subject, memory_id, tenant=organization)
                was_found = True
        if not was_found:
            raise NotFound(f"there is no memory {memory_id!r:.60}")

    async def briefing(self, organization: str, key: str, *, pay: bool, max_tokens: int) -> str:
        """A specialist's newest memories that fit, as data for its prompt."""
        subjects, length = [subject for _, subject in _subjects([key], pay=pay)], 2 * max_tokens
        while length > 0:
            texts = [
                await self._memory.render(each, tenant=organization, max_length=length)
                for each in subjects
            ]
            text = "\n".join(["## Decisions and preferences", *filter(None, texts)])
            if not any(texts) or self._context.count_tokens(text) <= max_tokens:
                return text if any(texts) else ""
            length //= 2
        return ""

    async def follow_outcomes(self, organization: str) -> None:
        """Compare each accepted recommendation's finding with the data, and remember what moved."""
        decided = await self._store.read(organization, lambda r: r.recommendations.list(_DECIDED))
        measured: dict[tuple[str, bool], tuple[Mapping[str, Finding], str]] = {}
        for each in decided:
            changes = {}
            is_known = (
                each.specialist_key in self._specialists and each.kind in self._context.checks
            )
            if is_known and each.is_followed(now(self._clock)):
                if (view := (each.specialist_key, each.may_show_pay)) not in measured:
                    measured[view] = await self._measure(organization, each)
                changes = _outcome(each, *measured[view])
            if any(getattr(each, name) != value for name, value in changes.items()):
                changes["is_remembered"] = False
                await self._amend(organization, each.id, **changes)
            await self._remember(organization, each.model_copy(update=changes))

    def tools(
        self, specialist_of: Callable[[ToolContext[Any]], Specialist | None], sees_pay: SeesPay
    ) -> list[Tool]:
        """The tools of `LEARNING_TOOL_NAMES`."""

        def caller(context: ToolContext[Any]) -> tuple[str, bool]:
            if (specialist := specialist_of(context)) is None:
                raise ToolError("Only a specialist can use this tool.")
            scopes = self._context.resolve(specialist.context_scopes).values()
            return specialist.key, sees_pay(context) and any(
                pay_fields(each.model) for each in scopes
            )

        @tool(idempotent=True)
        async def org_recommend(
            context: ToolContext[Any],
            name: Annotated[Name, Field(description="The finding's subject, such as a person.")],
            recommendation: Annotated[Remark, Field(description="One action, in a sentence.")],
            kind: str | None = None,
        ) -> str:
            """Record what you recommend about a finding, for a person to accept or reject."""
            with as_tool_error():
                made = await self._recommend(context, *caller(context), name, recommendation, kind)
            return f"Recorded. {made.summary()}"

        @tool(idempotent=True)
        async def org_remember(context: ToolContext[Any], preference: Remark) -> str:
            """Keep a lasting preference or rule that the person has just stated."""
            key, pay = caller(context)
            with as_tool_error():
                await self._memory.remember(
                    _subject(key, pay=pay), preference, tenant=context.tenant
                )
            return "Remembered."

        return [org_recommend, org_remember]

    async def _recommend(
        self, context: ToolContext[Any], key: str, pay: bool, name: str, text: str, kind: str | None
    ) -> Recommendation:
        loader, scopes = self._view(pay=pay), self._specialists[key].context_scopes
        finding, *_ = await loader.findings_about(context.tenant, name, scopes, kind=kind or None)
        # So a call that is repeated after a crash adds nothing.
        id = blake2b(
            to_json([context.tenant, key, pay, finding.key, text]), digest_size=8
        ).hexdigest()

        def add(rows: OrgRows) -> Recommendation:
            if earlier := rows.recommendations.get(id):
                return earlier
            rivals = [
                each for each in rows.recommendations.list(["proposed"]) if each.key == finding.key
            ]
            if sum(each.may_show_pay == pay for each in rivals) >= MAX_PROPOSED_PER_FINDING:
                raise LimitReached(
                    f"{MAX_PROPOSED_PER_FINDING} recommendations on that already await a decision"
                )
            rows.recommendations.keep_newest(KEPT_PROPOSED - 1, ["proposed"])
            return rows.recommendations.save(
                Recommendation(
                    id=id,
                    number=rows.recommendations.next_number(),
                    specialist_key=key,
                    text=text,
                    key=finding.key,
                    kind=finding.kind,
                    subject=finding.subject,
                    may_show_pay=pay,
                    run_id=context.run_id,
                    created_at=now(self._clock),
                    **_baseline(finding),
                )
            )

        return await self._store.write(context.tenant, add)

    async def _measure(
        self, organization: str, about: Recommendation
    ) -> tuple[Mapping[str, Finding], str]:
        """The findings that its specialist sees now, and a fingerprint of their records."""
        loader = self._view(pay=about.may_show_pay)
        scopes = self._specialist(about.specialist_key).context_scopes
        records = (await loader.snapshot(organization, scopes)).records
        mark = await to_thread(lambda: blake2b(to_json(records), digest_size=8).hexdigest())
        return {each.key: each for each in await loader.health_signals(organization, scopes)}, mark

    async def _remember(self, organization: str, decided: Recommendation) -> Recommendation:
        if decided.is_remembered:
            return decided
        subject = _subject(decided.specialist_key, pay=decided.may_show_pay)
        id, text = _DECISION_NOTE + decided.id, decided.summary()
        try:
            await self._memory.remember(subject, text, tenant=organization, id=id)
        except LimitReached:  # The oldest decision makes room, or failing that the oldest note.
            notes = await self._memory.list(subject, tenant=organization)
            oldest = [note for note in notes if note.id.startswith(_DECISION_NOTE)] or notes
            await self._memory.forget(subject, oldest[-1].id, tenant=organization)
            await self._memory.remember(subject, text, tenant=organization, id=id)
        if not await self._amend(organization, decided.id, is_remembered=True):
            await self._forget_decision(organization, decided)  # It was deleted meanwhile.
        return decided.model_copy(update={"is_remembered": True})

    async def _forget_decision(self, organization: str, decided: Recommendation) -> None:
        subject = _subject(decided.specialist_key, pay=decided.may_show_pay)
        with suppress(NotFound):
            await self._memory.forget(subject, _DECISION_NOTE + decided.id, tenant=organization)

    async def _amend(self, organization: str, id: str, **changes: Any) -> Recommendation | None:
        def amend(rows: OrgRows) -> Recommendation | None:
            found = rows.recommendations.get(id)
            return found and rows.recommendations.save(found, **changes)

        return await self._store.write(organization, amend)

    def _view(self, *, pay: bool) -> ContextLoader:
        return self._context if pay else self._context.without_pay()

    def _specialist(self, key: str) -> Specialist:
        if key not in self._specialists:
            known = ", ".join(self._specialists)
            raise NotFound(f"there is no specialist {key!r:.60}; there are: {known}")
        return self._specialists[key]


def _baseline(finding: Finding) -> dict[str, Any]:
    return {
        "finding": finding.message,
        "severity_before": finding.severity,
        "value_before": finding.value,
        "figure_before": finding.figure,
    }


def _outcome(
    accepted: Recommendation, findings: Mapping[str, Finding], fingerprint: str
) -> dict[str, Any]:
    if fingerprint == accepted.data_fingerprint:  # Nothing was imported, or it was undone.
        return {"outcome": None, "figure_after": None}
    if (after := findings.get(accepted.key)) is None:
        return {"outcome": "cleared", "figure_after": None}
    before = Finding("", "", accepted.severity_before, accepted.value_before)
    outcome: str = movement(before, after) or "unchanged"
    if outcome in ("began", "changed"):  # It was a mere figure, of which less is better too.
        is_lower = outcome == "changed" and after.value < before.value
        outcome = "improved" if is_lower else "worsened"
    return {"outcome": outcome, "figure_after": after.figure}


def _subject(key: str | None, *, pay: bool = False) -> str:
    """Each specialist's memory is its own, since its notes quote its scopes."""
    return "org" + (f":{key}" if key else "") + (":pay" if pay else "")


def _subjects(keys: Sequence[str], *, pay: bool) -> Iterator[tuple[str | None, str]]:
    yield None, _subject(None)
    for key in keys:
        yield key, _subject(key)
        if pay:
            yield key, _subject(key, pay=True)


def _shown(key: str | None, note: Note) -> OrgMemory:
    at = datetime.fromtimestamp(note.created_at, UTC)
    return OrgMemory(id=note.id, specialist_key=key, text=note.text, created_at=at)
