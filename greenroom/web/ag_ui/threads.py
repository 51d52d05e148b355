"""A `Thread` is an AG-UI conversation. It is a session, and each of its questions is a run."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ag_ui import core as ag

from greenroom import Approve, Conflict, Definition, Message, NotFound, Run, RunInfo, Runtime, facts
from greenroom.web.ag_ui.requests import Spoken, as_answer, as_history, as_prompt, spoken
from greenroom.web.caller import Caller
from greenroom.web.errors import ApiError
from greenroom.web.keys import digest
from greenroom.web.ownership import MAX_OWN_NAME, private_name, run_metadata
from greenroom.web.run_views import ENDED

MESSAGE_ID = "ag_ui_message_id"
"""In a run's metadata, the id of the client's message that began it."""

Prepared = tuple[str | Definition, dict[str, Any]]
"""An agent, and the options of its run."""
Prepare = Callable[[str], Awaitable[Prepared]]
"""It is given the text of the prompt."""


@dataclass(frozen=True, slots=True)
class Place:
    """This is the run that a request follows, and the part of it that the client has had."""

    run: Run[Any]
    past: Sequence[facts.Entry] = ()
    is_onlooker: bool = False
    """The request set nothing to work, so its end stops nothing."""


class Thread:
    """A thread is one caller's with one agent. This takes one request to it."""

    def __init__(
        self, runtime: Runtime, caller: Caller, agent: str, request: ag.RunAgentInput
    ) -> None:
        self._runtime, self._caller, self._request = runtime, caller, request
        self._tenant = caller.organization
        # With the agent, since a shared history would show one the data that another looked up.
        name = f"{agent}/{request.thread_id}"
        name = name if len(name) <= MAX_OWN_NAME and name.isprintable() else digest(name)
        self._session = str(private_name(caller, name))
        self._said = spoken(request)
        unanswered = takewhile(lambda each: each.role == "user", reversed(self._said))
        self._new = [each for each in unanswered if isinstance(each, ag.UserMessage)][::-1]
        self._newest = self._new[-1].id if self._new else None
        mark = digest(repr((name, request.run_id, self._newest)))
        self._key = private_name(caller, f"ag-ui:{mark}")

    async def take_up(self, prepare: Prepare) -> Place:
        """Start a run, answer or add to the one that waits, or find the one to follow again."""
        found = await self._runtime.list_runs(tenant=self._tenant, session=self._session)
        runs = [info for info in found if MESSAGE_ID in info.metadata]
        if not runs:
            if self._request.resume:
                raise NotFound("this thread has no run to resume")
            return await self._start(runs, prepare)
        latest = runs[0]
        is_over = latest.status in ENDED
        has_news = self._newest not in (None, latest.metadata[MESSAGE_ID])
        if latest.status == "waiting" and has_news:
            return await self._resume(latest, has_news=True)
        if self._request.resume and not (has_news and is_over):
            return await self._resume(latest, has_news=has_news)
        if repeated := next((info for info in runs if info.idempotency_key == self._key), None):
            return Place(await self._run(repeated), is_onlooker=True)
        if self._newest is None or not (has_news or is_over):
            return Place(await self._run(latest), is_onlooker=True)
        return await self._start(runs, prepare)

    async def _start(self, runs: Sequence[RunInfo], prepare: Prepare) -> Place:
        # A prompt that failed before any reply is not in the session, so it is still new.
        known = [info for info in runs if not _went_unanswered(info)]
        ids, new = [each.id for each in self._new], self._new
        if known and (last := known[0].metadata[MESSAGE_ID]) in ids[:-1]:
            new = new[ids.index(last) + 1 :]
        prompt = as_prompt(new, self._request.context)
        agent, options = await prepare(Message.user(prompt).text)
        if not await self._continues(known, earlier := self._said[: -len(new)]):
            options["history"] = as_history(earlier)
            if runs:
                await self._runtime.sessions.truncate(self._session, 0, tenant=self._tenant)
        metadata = {**run_metadata(self._caller), MESSAGE_ID: self._newest}
        options.update(
            tenant=self._tenant,
            session=self._session,
            idempotency_key=self._key,
            metadata={**options.get("metadata", {}), **metadata},
        )
        return Place(await self._runtime.start(agent, prompt, **options))

    async def _continues(self, known: Sequence[RunInfo], earlier: Sequence[Spoken]) -> bool:
        """Whether the session has the client's history, and no turn that the client took back."""
        asked = [info.metadata[MESSAGE_ID] for info in known]
        if not earlier:  # It may be a client that sends only what is new.
            return self._new[0].id not in asked
        if not known or asked[0] not in (each.id for each in earlier):
            return False
        if known[0].status not in ENDED:
            return True
        name = self._session
        live = await self._runtime.sessions.list(tenant=self._tenant, prefix=name, limit=1)
        return any(each.name == name and each.turns for each in live)

    async def _resume(self, info: RunInfo, *, has_news: bool) -> Place:
        run, entries = await self._run(info), self._request.resume or ()
        journal, wanted = await run.entries(), {each.interrupt_id for each in entries}
        waits = [
            (at, {pause.id: pause for pause in entry.fact.result.pauses})
            for at, entry in enumerate(journal)
            if isinstance(entry.fact, facts.RunWaiting)
        ]
        if not (waits := [each for each in waits if wanted <= each[1].keys()]):
            names = ", ".join(sorted(wanted))
            raise NotFound(f"this thread's latest run has no such interrupts: {names:.200}")
        at, pauses = waits[-1]
        answers = {e.interrupt_id: as_answer(e, pauses[e.interrupt_id]) for e in entries}
        await self._check_may_approve([id for id in answers if isinstance(answers[id], Approve)])
        user = self._caller.user
        if has_news:  # First, since an answer may end the run.
            prompt = as_prompt(self._new[-1:], self._request.context)
            await run.send(prompt, by=user, message_id=self._newest)
        for pause_id, answer in answers.items():
            with suppress(Conflict):  # It has closed some other way, which the stream will show.
                await run.answer(pause_id, answer, by=user)
        # From just before the wait, so that its interrupts are sent again if nothing has changed.
        return Place(run, journal[:at])

    async def _check_may_approve(self, pause_ids: Sequence[str]) -> None:
        """A member may still acknowledge what an admin has decided elsewhere."""
        if pause_ids and not self._caller.is_admin:
            still_open = await self._runtime.list_pauses(tenant=self._tenant)
            if any(pause.id in pause_ids for pause in still_open):
                raise ApiError(403, "only an admin may approve a tool call")

    async def _run(self, info: RunInfo) -> Run[Any]:
        return await self._runtime.get_run(info.id, tenant=self._tenant)


def _went_unanswered(info: RunInfo) -> bool:
    return info.status == "failed" and not (info.result and info.result.usage.requests)
