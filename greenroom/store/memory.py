"""The store of a runtime that was given none. See `Store` for what each method promises."""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice

from greenroom.base.clock import Clock
from greenroom.base.limiter import Resource
from greenroom.base.results import Pause
from greenroom.llm.facts import Entry, PauseAnswered, PauseOpened, RunFinished, RunWaiting
from greenroom.llm.messages import Message
from greenroom.store import refusals
from greenroom.store.records import (
    ACTIVE,
    FINAL,
    Chores,
    Lease,
    LeaseLost,
    News,
    RunInfo,
    RunStatus,
    SessionChange,
    StorePolicy,
)

MAX_FINISHED_RUNS = 1_000
MAX_FINISHED_RUNS_WITH_KEYS = 10_000

_Key = tuple[str, str]


@dataclass(slots=True, eq=False)
class _Run:
    info: RunInfo
    entries: list[Entry]
    epoch: int = 0
    is_owned: bool = True
    is_cancelled: bool = False
    pauses: dict[str, Pause] = field(default_factory=dict)
    answers: dict[str, PauseAnswered | None] = field(default_factory=dict)
    """`None` once the journal has it."""

    def news(self) -> News:
        return News([each for each in self.answers.values() if each], self.is_cancelled)

    def unanswered(self) -> list[Pause]:
        if self.is_cancelled or self.info.status in FINAL:
            return []
        return [pause for pause in self.pauses.values() if pause.id not in self.answers]


@dataclass(slots=True)
class _Spending:
    totals: Counter[Resource] = field(default_factory=Counter)
    buckets: deque[tuple[float, Counter[Resource]]] = field(default_factory=deque)


class MemoryStore:
    """It keeps only the latest finished runs, so that memory stays flat."""

    poll_interval = None

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._paused: dict[str, _Run] = {}
        self._by_key: dict[_Key, _Run] = {}
        self._finished: deque[str] = deque()
        self._finished_with_key: deque[str] = deque()
        self._queues: dict[_Key, list[_Run]] = {}
        self._sessions: OrderedDict[_Key, tuple[float, list[Message]]] = OrderedDict()
        self._spending: dict[str, _Spending] = {}

    async def open(self, clock: Clock, policy: StorePolicy) -> None:
        self._clock, self._policy = clock, policy

    async def close(self) -> None:
        pass

    async def create(self, run: RunInfo, first: Entry, *, queue: bool) -> RunInfo:
        self._prune()
        key = (run.tenant, run.idempotency_key or "")
        if key in self._by_key:
            return self._by_key[key].info
        kept = _Run(run, [first])
        if run.session is not None:
            ahead = self._queues.get((run.tenant, run.session), [])
            refusals.check_session(
                run.session, [(each.info.id, each.info.status) for each in ahead], queue=queue
            )
            self._queues[run.tenant, run.session] = [*ahead, kept]
        if run.idempotency_key is not None:
            self._by_key[key] = kept
        self._runs[run.id] = kept
        return run

    async def claim(self, tenant: str, run_id: str) -> Lease | None:
        run = self._find(tenant, run_id)
        if run.is_owned or run.info.status not in ACTIVE:
            return None
        run.is_owned, run.epoch = True, run.epoch + 1
        return Lease(run_id, tenant, run.epoch)

    async def take_turn(self, lease: Lease) -> Sequence[Message] | None:
        run = self._held(lease)
        if run.info.session is None:
            return ()
        key = (lease.tenant, run.info.session)
        if self._queues[key][0] is not run:
            return None
        self._update(run, status="running")
        return await self.history(*key)

    def append(self, lease: Lease, entry: Entry) -> None:
        run, fact = self._held(lease), entry.fact
        run.entries.append(entry)
        if isinstance(fact, PauseOpened):
            run.pauses[fact.pause.id] = fact.pause
            self._paused[lease.run_id] = run
        elif isinstance(fact, PauseAnswered):
            run.answers[fact.pause_id] = None

    async def settle(self, lease: Lease, last: Entry, session: SessionChange | None) -> bool:
        run, fact = self._held(lease), last.fact
        assert isinstance(fact, RunWaiting | RunFinished)
        if isinstance(fact, RunWaiting) and run.news() != News([]):
            return False
        run.entries.append(last)
        run.is_owned = False
        self._update(run, status=fact.result.status, result=fact.result)
        if isinstance(fact, RunFinished):
            self._paused.pop(lease.run_id, None)
            has_key = run.info.idempotency_key is not None
            (self._finished_with_key if has_key else self._finished).append(lease.run_id)
            if run.info.session is not None:
                self._leave_session((lease.tenant, run.info.session), run, session)
        return True

    async def release(self, lease: Lease) -> None:
        self._held(lease).is_owned = False

    async def news(self, lease: Lease) -> News:
        return self._held(lease).news()

    async def poll(self) -> Chores:
        now, due = self._clock.now(), []
        for run in self._paused.values():
            for pause in run.unanswered():
                if pause.expires_at is not None and pause.expires_at <= now:
                    run.answers[pause.id] = PauseAnswered(pause.id, "expired")
                    self._wake(run)
                elif pause.expires_at is not None:
                    due.append(pause.expires_at - now)
        woken = [
            r.info for r in self._paused.values() if r.info.status in ACTIVE and not r.is_owned
        ]
        return Chores(woken, next_poll=min(due, default=None))

    async def get(self, tenant: str, run_id: str) -> RunInfo:
        return self._find(tenant, run_id).info

    async def list_runs(
        self,
        tenant: str | None,
        *,
        statuses: Sequence[RunStatus] = (),
        session: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> Sequence[RunInfo]:
        runs: Iterator[RunInfo] = (
            run.info for run in reversed(self._runs.values()) if tenant in (None, run.info.tenant)
        )
        if before is not None:
            runs = islice(dropwhile(lambda run: run.id != before, runs), 1, None)
        runs = (run for run in runs if not statuses or run.status in statuses)
        return list(islice((run for run in runs if session in (None, run.session)), limit))

    async def entries(self, tenant: str, run_id: str, after: int = 0) -> Sequence[Entry]:
        return [entry for entry in self._find(tenant, run_id).entries if entry.sequence > after]

    async def list_pauses(self, tenant: str, run_id: str | None = None) -> Sequence[Pause]:
        runs = (run for run in self._paused.values() if run.info.tenant == tenant)
        return [p for run in runs if run_id in (None, run.info.id) for p in run.unanswered()]

    async def get_pause(self, tenant: str, run_id: str, pause_id: str) -> Pause:
        if (pause := self._find(tenant, run_id).pauses.get(pause_id)) is None:
            raise refusals.no_such_pause(pause_id)
        return pause

    async def answer(self, tenant: str, run_id: str, answer: PauseAnswered) -> None:
        run, pause = (
            self._find(tenant, run_id),
            await self.get_pause(tenant, run_id, answer.pause_id),
        )
        has_expired = pause.expires_at is not None and pause.expires_at <= self._clock.now()
        if has_expired or pause not in run.unanswered():
            raise refusals.pause_closed(pause.id)
        run.answers[pause.id] = answer
        self._wake(run)

    async def request_cancel(self, tenant: str, run_id: str) -> None:
        run = self._find(tenant, run_id)
        run.is_cancelled = True
        self._wake(run)

    async def history(self, tenant: str, session: str) -> Sequence[Message]:
        self._prune()
        return tuple(self._sessions.get((tenant, session), (0, ()))[1])

    async def spend(
        self,
        tenant: str,
        resource: Resource,
        amount: float,
        *,
        at: float,
        since: float,
        limits: Mapping[Resource, float],
    ) -> Resource | None:
        spending = self._spending.setdefault(tenant, _Spending())
        totals, buckets = spending.totals, spending.buckets
        while buckets and buckets[0][0] <= since:
            totals.subtract(buckets.popleft()[1])
        for name, limit in limits.items():
            if totals[name] >= limit:
                return name
        if not buckets or buckets[-1][0] != at:
            buckets.append((at, Counter()))
        for counter in (totals, buckets[-1][1]):
            counter.update({resource: amount})
        return None

    async def prune(self) -> None:
        self._prune()

    async def erase_tenant(self, tenant: str) -> None:
        for run in [run for run in self._runs.values() if run.info.tenant == tenant]:
            self._forget(run.info.id)
        for by_session in (self._queues, self._sessions):
            for key in [key for key in by_session if key[0] == tenant]:
                del by_session[key]
        self._spending.pop(tenant, None)

    def _find(self, tenant: str, run_id: str) -> _Run:
        run = self._runs.get(run_id)
        if run is None or run.info.tenant != tenant:
            raise refusals.no_such_run(run_id)
        return run

    def _held(self, lease: Lease) -> _Run:
        run = self._runs.get(lease.run_id)
        if run is None or run.epoch != lease.epoch or not run.is_owned:
            raise LeaseLost(f"run {lease.run_id} is no longer held")
        return run

    def _update(self, run: _Run, **changes: object) -> None:
        run.info = replace(run.info, updated_at=self._clock.now(), **changes)  # type: ignore[arg-type]

    def _wake(self, run: _Run) -> None:
        if run.info.status == "waiting":
            self._update(run, status="running", result=None)

    def _leave_session(self, key: _Key, run: _Run, change: SessionChange | None) -> None:
        self._queues[key].remove(run)
        if not self._queues[key]:
            del self._queues[key]
        _, messages = self._sessions.pop(key, (0, []))
        if change is not None:
            messages[0 if change.replaces else len(messages) :] = change.messages
        self._sessions[key] = (self._clock.now(), messages)

    def _prune(self) -> None:
        now, retention = self._clock.now(), self._policy.retention
        while self._sessions:
            key, (used_at, messages) = next(iter(self._sessions.items()))
            if now - used_at < self._policy.session_ttl:
                break
            del self._sessions[key]
            if key in self._queues:  # A run that holds it, even while waiting, keeps it alive.
                self._sessions[key] = (now, messages)
        limits = (
            (self._finished, MAX_FINISHED_RUNS),
            (self._finished_with_key, MAX_FINISHED_RUNS_WITH_KEYS),
        )
        for ids, limit in limits:
            while ids:
                run = self._runs.get(ids[0])
                is_recent = run and (retention is None or now - run.info.updated_at < retention)
                if is_recent and len(ids) <= limit:
                    break
                self._forget(ids.popleft())

    def _forget(self, run_id: str) -> None:
        if (run := self._runs.pop(run_id, None)) is not None:
            self._paused.pop(run_id, None)
            self._by_key.pop((run.info.tenant, run.info.idempotency_key or ""), None)
