"""These are the runs' rows in memory. `RunRows` says what each method promises."""

import heapq
from bisect import bisect_right
from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain, dropwhile, islice

from greenroom.base.limiter import Resource
from greenroom.base.results import Pause, Usage
from greenroom.llm.facts import Entry, MessageReceived, PauseAnswered
from greenroom.models.events import ModelRetry
from greenroom.models.messages import Message
from greenroom.store.records import (
    Addressed,
    RunInfo,
    RunStatus,
    SessionChange,
    SessionInfo,
    Spending,
    StorePolicy,
    UsageKey,
)
from greenroom.store.runs.rows import HeldLeases, RunFilter, RunRow, SessionKey

MAX_FINISHED_RUNS = 1_000
MAX_FINISHED_RUNS_WITH_KEYS = 10_000
MAX_USAGE_ROWS = 20_000


@dataclass(slots=True, eq=False)
class _Run:
    """This is all that is kept of one run."""

    row: RunRow
    first_info: RunInfo
    entries: list[Entry]
    pauses: dict[str, Pause] = field(default_factory=dict)
    answers: dict[str, PauseAnswered] = field(default_factory=dict)
    messages: dict[str, Addressed | None] = field(default_factory=dict)
    turn: SessionChange | None = None

    @property
    def info(self) -> RunInfo:
        row, last = self.row, self.entries[-1].fact
        return replace(
            self.first_info,
            status=row.status,
            updated_at=row.updated_at,
            result=None if row.result_entry is None else last.result,  # type: ignore[union-attr]
            retrying=last.kind if isinstance(last, ModelRetry) else None,
        )


@dataclass(slots=True)
class _Account:
    """This is one tenant's recent spending, in all and by bucket of time."""

    totals: Counter[Resource] = field(default_factory=Counter)
    buckets: deque[tuple[float, Counter[Resource]]] = field(default_factory=deque)


class MemoryRunRows:
    """These rows are plain objects, with an index for each look-up on a run's path."""

    def __init__(self) -> None:
        self.pauses = OpenPauses()
        self._runs: dict[str, _Run] = {}
        self._unowned: dict[str, _Run] = {}
        self._by_key: dict[tuple[str, str | None], _Run] = {}
        self._by_message: dict[tuple[str, str | None, str], str] = {}
        self._finished: deque[str] = deque()
        self._finished_with_key: deque[str] = deque()
        self._queues: dict[SessionKey, list[RunRow]] = {}
        self._sessions: OrderedDict[SessionKey, tuple[float, list[SessionChange]]] = OrderedDict()
        """Each has the time of its last use, and the oldest comes first."""
        self._accounts: OrderedDict[str, _Account] = OrderedDict()
        """Whoever spent last comes last."""
        self._usage: OrderedDict[UsageKey, Usage] = OrderedDict()

    # Runs and their entries.

    def run(self, run_id: str) -> RunRow | None:
        return kept.row if (kept := self._runs.get(run_id)) else None

    def add_run(self, run: RunRow, info: RunInfo, first: Entry) -> None:
        kept = self._runs[run.id] = _Run(run, info, [first])
        if run.session is not None:
            self._queues.setdefault((run.tenant, run.session), []).append(run)
        if info.idempotency_key is not None:
            self._by_key[run.tenant, info.idempotency_key] = kept

    def save(self, run: RunRow) -> None:
        kept = self._runs[run.id]
        if run.owner is None and run.result_entry is None:
            self._unowned[run.id] = kept
        else:
            self._unowned.pop(run.id, None)
        if run.ended_at is not None:
            has_key = kept.first_info.idempotency_key is not None
            (self._finished_with_key if has_key else self._finished).append(run.id)
            if run.session is not None:
                (queue := self._queues[run.tenant, run.session]).remove(run)
                if not queue:
                    del self._queues[run.tenant, run.session]

    def require(self, run: RunRow, requirement: str) -> None:
        info = (kept := self._runs[run.id]).first_info
        if requirement not in info.requires:
            kept.first_info = replace(info, requires=(*info.requires, requirement))

    def info(self, tenant: str, run_id: str) -> RunInfo | None:
        kept = self._runs.get(run_id)
        return kept.info if kept and kept.row.tenant == tenant else None

    def info_by_key(self, tenant: str, idempotency_key: str) -> RunInfo | None:
        return kept.info if (kept := self._by_key.get((tenant, idempotency_key))) else None

    def list_runs(self, wanted: RunFilter) -> Sequence[RunInfo]:
        everyone = (kept.row for kept in reversed(self._runs.values()))
        runs: Iterator[RunRow] = (run for run in everyone if wanted.tenant in (None, run.tenant))
        if wanted.before is not None:
            runs = islice(dropwhile(lambda run: run.id != wanted.before, runs), 1, None)
        runs = (run for run in runs if not wanted.statuses or run.status in wanted.statuses)
        runs = (run for run in runs if wanted.session in (None, run.session))
        return [self._runs[run.id].info for run in islice(runs, wanted.limit)]

    def add_entry(self, run: RunRow, entry: Entry) -> None:
        self._runs[run.id].entries.append(entry)

    def entries(self, run: RunRow, after: int) -> Sequence[Entry]:
        entries = self._runs[run.id].entries
        return entries[bisect_right(entries, after, key=lambda entry: entry.sequence) :]

    def versions(self, run_ids: Sequence[str]) -> Mapping[str, object]:
        found = filter(None, map(self._runs.get, run_ids))
        return {kept.row.id: (kept.row.status, len(kept.entries)) for kept in found}

    # Owners. There is only one, which cannot lose a lease.

    def is_alive(self, owner: str) -> bool:
        return True

    def held(self, owner: str) -> HeldLeases:
        return {}

    def unowned_requirements(self, me: str) -> Collection[tuple[str, ...]]:
        return {kept.first_info.requires for kept in self._unowned.values()}

    def unowned(self, me: str, requirements: Collection[tuple[str, ...]]) -> Sequence[RunRow]:
        return [k.row for k in self._unowned.values() if k.first_info.requires in requirements]

    # Pauses.

    def add_pause(self, run: RunRow, pause: Pause, *, is_open: bool) -> None:
        self._runs[run.id].pauses[pause.id] = pause
        if is_open:
            self.pauses.open(run.tenant, pause)

    def pause(self, run: RunRow, pause_id: str) -> tuple[Pause, bool] | None:
        pause = self._runs[run.id].pauses.get(pause_id)
        return None if pause is None else (pause, pause_id in self.pauses.of(run.tenant))

    def close_pause(self, run: RunRow, pause_id: str, answer: PauseAnswered | None) -> None:
        self.pauses.close(run.tenant, pause_id)
        if answer is None:
            self._runs[run.id].answers.pop(pause_id, None)
        else:
            self._runs[run.id].answers[pause_id] = answer

    def close_pauses(self, run: RunRow) -> None:
        for pause_id in self._runs[run.id].pauses:
            self.pauses.close(run.tenant, pause_id)

    def answers(self, run: RunRow) -> Sequence[PauseAnswered]:
        return list(self._runs[run.id].answers.values())

    def open_pauses(self, tenant: str, run_id: str | None) -> Sequence[Pause]:
        return [each for each in self.pauses.of(tenant).values() if run_id in (None, each.run_id)]

    def expired_pauses(self, now: float) -> Sequence[tuple[str, str]]:
        """The first is enough, since the next poll is then due at once."""
        due = self.pauses.next_to_expire()
        return [(due[1].run_id, due[1].id)] if due is not None and due[0] <= now else []

    # Messages.

    def add_message(self, run: RunRow, agent_path: str | None, fact: MessageReceived) -> None:
        self._runs[run.id].messages[fact.id] = (agent_path, fact)
        self._by_message[run.tenant, run.session, fact.id] = run.id

    def has_message(self, run: RunRow, id: str) -> bool:
        return id in self._runs[run.id].messages

    def clear_message(self, run: RunRow, id: str) -> None:
        if self.has_message(run, id):
            self._runs[run.id].messages[id] = None

    def messages(self, run: RunRow) -> Sequence[Addressed]:
        return list(filter(None, self._runs[run.id].messages.values()))

    def run_with_message(self, session: SessionKey, id: str) -> str | None:
        return self._by_message.get((*session, id))

    # Sessions.

    def queue(self, session: SessionKey) -> Sequence[tuple[str, RunStatus]]:
        return [(run.id, run.status) for run in self._queues.get(session, ())]

    def first_in_sessions(
        self, sessions: Sequence[SessionKey]
    ) -> Mapping[SessionKey, tuple[str, RunStatus]]:
        firsts = {each: self._queues[each][0] for each in sessions if each in self._queues}
        return {session: (run.id, run.status) for session, run in firsts.items()}

    def touch_session(self, session: SessionKey, now: float, stale: float | None = None) -> bool:
        kept = self._sessions.get(session)
        if kept is None or (stale is not None and kept[0] <= stale):
            return False
        self._sessions[session] = (now, kept[1])
        self._sessions.move_to_end(session)
        return True

    def reset_session(self, session: SessionKey, now: float) -> None:
        self._sessions.pop(session, None)
        self._sessions[session] = (now, [])

    def add_turn(self, session: SessionKey, run: RunRow, change: SessionChange) -> None:
        self._sessions[session][1].append(change)
        self._runs[run.id].turn = change

    def drop_turn(self, session: SessionKey, run_id: str) -> None:
        if (kept := self._runs.get(run_id)) is not None:
            turns = self._turns(session, None)
            turns[:] = (each for each in turns if each is not kept.turn)

    def history(self, session: SessionKey, stale: float | None = None) -> Iterable[Message]:
        parts = []
        for turn in reversed(self._turns(session, stale)):
            parts.append(turn.messages if turn.context is None else turn.context)
            if turn.context is not None:
                break
        return tuple(chain.from_iterable(reversed(parts)))

    def whole_history(self, session: SessionKey, stale: float) -> Iterable[Message]:
        return [message for turn in self._turns(session, stale) for message in turn.messages]

    def list_sessions(
        self, tenant: str, prefix: str, after: str, limit: int, stale: float
    ) -> Sequence[SessionInfo]:
        found = (
            SessionInfo(name, len(turns), used_at)
            for (owner, name), (used_at, turns) in self._sessions.items()
            if owner == tenant and name > after and name.startswith(prefix)
            if used_at > stale or (owner, name) in self._queues
        )
        return heapq.nsmallest(limit, found, key=lambda session: session.name)

    def truncate_session(self, session: SessionKey, keep: int) -> None:
        del self._turns(session, None)[keep:]

    def delete_session(self, session: SessionKey) -> None:
        self._sessions.pop(session, None)
        for run in [kept.row for kept in self._runs.values()]:
            if (run.tenant, run.session) == session:
                self._forget(run.id)

    def _turns(self, session: SessionKey, stale: float | None) -> list[SessionChange]:
        used_at, turns = self._sessions.get(session, (0.0, []))
        has_expired = stale is not None and used_at <= stale and session not in self._queues
        return [] if has_expired else turns

    # Spending.

    def spent(self, tenant: str, since: float) -> Mapping[Resource, float]:
        while self._accounts:  # Forget the tenants that have spent nothing in the window.
            idlest, account = next(iter(self._accounts.items()))
            if account.buckets and account.buckets[-1][0] > since:
                break
            del self._accounts[idlest]
        account = self._accounts.get(tenant) or _Account()
        while account.buckets and account.buckets[0][0] <= since:
            account.totals.subtract(account.buckets.popleft()[1])
        return account.totals

    def add_spending(self, tenant: str, at: float, resource: Resource, amount: float) -> None:
        account = self._accounts[tenant] = self._accounts.pop(tenant, _Account())
        if not account.buckets or account.buckets[-1][0] != at:
            account.buckets.append((at, Counter()))
        for counter in (account.totals, account.buckets[-1][1]):
            counter.update({resource: amount})

    def add_usage(self, key: UsageKey, used: Usage) -> None:
        self._usage[key] = used if (known := self._usage.get(key)) is None else known + used
        if len(self._usage) > MAX_USAGE_ROWS:
            self._usage.popitem(last=False)

    def usage(self, tenant: str, days: range) -> Sequence[Spending]:
        return [
            Spending(date.fromordinal(day), model, agent, used)
            for (whose, day, model, agent), used in self._usage.items()
            if whose == tenant and day in days
        ]

    # Deleting.

    def prune(self, policy: StorePolicy, now: float) -> bool:
        while self._sessions:
            session, (used_at, _) = next(iter(self._sessions.items()))
            if now - used_at < policy.session_ttl:
                break
            if session in self._queues:  # A run that holds it, even while waiting, keeps it alive.
                self.touch_session(session, now)
            else:
                del self._sessions[session]
        for ids, limit in (
            (self._finished, MAX_FINISHED_RUNS),
            (self._finished_with_key, MAX_FINISHED_RUNS_WITH_KEYS),
        ):
            while ids:
                run, retention = self.run(ids[0]), policy.retention
                is_recent = run and (retention is None or now - run.updated_at < retention)
                if is_recent and len(ids) <= limit:
                    break
                self._forget(ids.popleft())
        return False

    def erase(self, tenant: str) -> None:
        for run_id in [id for id, kept in self._runs.items() if kept.row.tenant == tenant]:
            self._forget(run_id)
        for by_session in (self._queues, self._sessions):
            for session in [each for each in by_session if each[0] == tenant]:
                del by_session[session]
        self._accounts.pop(tenant, None)
        for key in [each for each in self._usage if each[0] == tenant]:
            del self._usage[key]

    def _forget(self, run_id: str) -> None:
        if (run := self.run(run_id)) is not None:
            self.close_pauses(run)
            self._unowned.pop(run_id, None)
            for id in self._runs[run_id].messages:
                self._by_message.pop((run.tenant, run.session, id), None)
            self._by_key.pop((run.tenant, self._runs.pop(run_id).first_info.idempotency_key), None)


class OpenPauses:
    """These are the pauses that can still be answered, by tenant and by when they expire.

    Each run that comes to wait causes a poll, so a poll must not look at them all.
    """

    def __init__(self) -> None:
        self._by_tenant: dict[str, dict[str, Pause]] = {}
        self._expiries: list[tuple[float, str, str]] = []
        """A heap. Closed pauses stay in it until they reach the top, or are most of it."""
        self._count = 0

    def of(self, tenant: str) -> Mapping[str, Pause]:
        """Return a tenant's by id, oldest first."""
        return self._by_tenant.get(tenant, {})

    def open(self, tenant: str, pause: Pause) -> None:
        self._by_tenant.setdefault(tenant, {})[pause.id] = pause
        self._count += 1
        if pause.expires_at is not None:
            heapq.heappush(self._expiries, (pause.expires_at, tenant, pause.id))

    def close(self, tenant: str, pause_id: str) -> bool:
        """Returns whether it was open."""
        if self._by_tenant.get(tenant, {}).pop(pause_id, None) is None:
            return False
        self._count -= 1
        if not self._by_tenant[tenant]:
            del self._by_tenant[tenant]
        if len(self._expiries) > 2 * self._count:
            self._expiries = sorted(each for each in self._expiries if each[2] in self.of(each[1]))
        return True

    def next_to_expire(self) -> tuple[float, Pause] | None:
        while self._expiries:
            at, tenant, pause_id = self._expiries[0]
            if (pause := self.of(tenant).get(pause_id)) is not None:
                return at, pause
            heapq.heappop(self._expiries)
        return None
