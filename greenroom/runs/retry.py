"""A retry is a new run whose journal begins with the good steps of a failed one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from greenroom.base.budget import Budget
from greenroom.base.errors import Conflict, Refused
from greenroom.base.ids import new_id
from greenroom.llm import facts
from greenroom.llm.delegation import STOPPED
from greenroom.runs.planner import Plan, Planner
from greenroom.store.records import RunInfo
from greenroom.store.runs.ledger import RunLedger

Step = tuple[str | None, facts.Fact]
"""A fact, with its agent's path."""

_REQUIREMENT = "fact:run.started#retry_of"
_BAD_REPLY = ("invalid_output", "refused", "truncated")
# A pause belongs to its own run. A call that still needs one will open another.
_NOT_INHERITED = (
    facts.RunStarted,
    facts.RunWaiting,
    facts.RunRecovered,
    facts.RunFinished,
    facts.ModelRetry,
    facts.PauseOpened,
    facts.PauseAnswered,
)
_DONE_AGAIN = (
    facts.ConversationFinished,
    facts.HistoryCompacted,
    facts.HistorySummarised,
    facts.MessagesRead,
    facts.OutputRejected,
)


async def plan_retry(
    planner: Planner, store: RunLedger, failed: RunInfo, budget: Budget | None, now: float
) -> Plan:
    """Its idempotency key makes a second retry of the same run find the first."""
    if failed.status != "failed":
        raise Conflict(f"only a failed run can be retried, and run {failed.id} is {failed.status}")
    if lacks := planner.lacks(failed.requires):
        raise Refused(f"run {failed.id} needs what this runtime lacks: {', '.join(lacks)}")
    entries = await store.entries(failed.tenant, failed.id)
    request = entries[0].fact
    assert isinstance(request, facts.RunStarted)
    if failed.session is not None and request.remember:
        await _check_session(store, failed, failed.session, entries)
    info = replace(
        failed,
        id=new_id("run"),
        status="running" if failed.session is None else "queued",
        created_at=now,
        updated_at=now,
        idempotency_key=f"retry:{failed.id}",
        requires=tuple(dict.fromkeys((*failed.requires, _REQUIREMENT))),
        result=None,
    )
    request = replace(
        request,
        budget=request.budget if budget is None else budget.over(request.budget),
        retry_of=failed.id,
        inherited=len(good_steps(entries)),
    )
    return planner.recall(info, request)


def good_steps(entries: Sequence[facts.Entry]) -> list[Step]:
    """A failed run's facts, without its failure and what followed from that.

    Each conversation that the failure ended is taken back to its model's last good reply. Results
    of tools stay, even "cancelled before it finished", so no tool runs twice.
    """
    steps: list[Step] = [
        (each.agent_path, each.fact)
        for each in entries
        if not isinstance(each.fact, _NOT_INHERITED)
    ]
    children = {
        (fact.parent, fact.call_id): path
        for path, fact in steps
        if isinstance(fact, facts.ConversationStarted)
    }
    errors = {
        path: fact.error
        for path, fact in steps
        if isinstance(fact, facts.ConversationFinished) and fact.error and fact.error != STOPPED
    }
    started = {(path, fact.call_id) for path, fact in steps if isinstance(fact, facts.ToolStarted)}
    places: defaultdict[str | None, list[int]] = defaultdict(list)
    for place, (path, _) in enumerate(steps):
        places[path].append(place)

    root = children.get((None, None))
    dropped, revived = set(), [root] if root in errors else []
    for path in revived:
        has_bad_reply = errors[path].kind in _BAD_REPLY
        for place in reversed(places[path]):
            fact = steps[place][1]
            if type(fact) is facts.ModelReplied:
                if fact.message.tool_calls or not has_bad_reply:
                    break
            elif isinstance(fact, facts.ToolFinished):
                call = (path, fact.call_id)
                if call in children and children[call] in errors:
                    revived.append(children[call])
                elif not (fact.warning or (fact.outcome == "cancelled" and call not in started)):
                    continue
            elif not isinstance(fact, _DONE_AGAIN):
                continue
            dropped.add(place)
    # A message that came too late for any conversation has no path.
    return [(path or root, fact) for at, (path, fact) in enumerate(steps) if at not in dropped]


async def _check_session(
    store: RunLedger, failed: RunInfo, session: str, entries: Sequence[facts.Entry]
) -> None:
    """The retry takes the place of the failed run's turn, on the history that it began with."""
    for later in await store.list_runs(failed.tenant, session=session, limit=1):
        if later.id != failed.id and later.idempotency_key != f"retry:{failed.id}":
            raise Conflict(f"session {session!r} has moved on to run {later.id}")
    compactions = facts.HistoryCompacted | facts.HistorySummarised
    was_compacted = any(isinstance(each.fact, compactions) for each in entries)
    if was_compacted and not await store.history(failed.tenant, session):
        raise Conflict(f"session {session!r} has lost the history that run {failed.id} compacted")
