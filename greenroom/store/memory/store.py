"""Runs and their journals, in memory. See `Store` for what each method promises."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice

from greenroom.base.clock import Clock
from greenroom.base.limiter import Resource
from greenroom.base.results import Pause
from greenroom.llm.facts import Entry, PauseAnswered, PauseOpened, RunFinished, RunWaiting
from greenroom.models.messages import Message
from greenroom.store import refusals
from greenroom.store.memory.pauses import OpenPauses
from greenroom.store.memory.sessions import Key, Sessions
from greenroom.store.memory.spending import Spending
from greenroom.store.records import (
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


@dataclass(slots=True, eq=False)
class _Run:
    info: RunInfo
    entries: list[Entry]
    epoch: int = 0
    is_owned: bool = True
    is_cancelled: bool = False
    pauses: dict[str, Pause] = field(default_factory=dict)
    answers: dict[str, PauseAnswered] = field(default_factory=dict)
    """Until the journal has them."""

    def news(self) -> News:
        return News(list(self.answers.values()), self.is_cancelled)


class MemoryStore:
    """It keeps only the latest finished runs, so that memory stays flat."""

    poll_interval = None

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._unowned: dict[str, _Run] = {}
        """Those that are active, and that nobody holds."""
        self._by_key: dict[Key, _Run] = {}
        self._finished: deque[str] = deque()
        self._finished_with_key: deque[str] = deque()
        self._pauses = OpenPauses()
        self._sessions = Sessions()
        self._spending = Spending()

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
            session = (run.tenant, run.session)
            ahead = [(id, self._runs[id].info.status) for id in self._sessions.queue(session)]
            refusals.check_session(run.session, ahead, queue=queue)
            self._sessions.enter(session, run.id)
        if run.idempotency_key is not None:
            self._by_key[key] = kept
        self._runs[run.id] = kept
        return run

    async def claim(self, tenant: str, run_id: str) -> Lease | None:
        run = self._find(tenant, run_id)
        if self._unowned.pop(run_id, None) is None:
            return None
        run.is_owned, run.epoch = True, run.epoch + 1
        return Lease(run_id, tenant, run.epoch)

    async def take_turn(self, lease: Lease) -> Sequence[Message] | None:
        run = self._held(lease)
        if run.info.session is None:
            return ()
        key = (lease.tenant, run.info.session)
        if self._sessions.queue(key)[0] != lease.run_id:
            return None
        self._update(run, status="running")
        return await self.history(*key)

    def append(self, lease: Lease, entry: Entry) -> None:
        run, fact = self._held(lease), entry.fact
        run.entries.append(entry)
        if isinstance(fact, PauseOpened):
            run.pauses[fact.pause.id] = fact.pause
            if not run.is_cancelled:
                self._pauses.open(lease.tenant, fact.pause)
        elif isinstance(fact, PauseAnswered):
            self._pauses.close(lease.tenant, fact.pause_id)
            run.answers.pop(fact.pause_id, None)

    async def settle(self, lease: Lease, last: Entry, session: SessionChange | None) -> bool:
        run, fact = self._held(lease), last.fact
        assert isinstance(fact, RunWaiting | RunFinished)
        if isinstance(fact, RunWaiting) and run.news() != News([]):
            return False
        run.entries.append(last)
        run.is_owned = False
        self._update(run, status=fact.result.status, result=fact.result)
        if isinstance(fact, RunFinished):
            self._close_pauses(run)
            has_key = run.info.idempotency_key is not None
            (self._finished_with_key if has_key else self._finished).append(lease.run_id)
            if run.info.session is not None:
                key = (lease.tenant, run.info.session)
                self._sessions.leave(key, lease.run_id, session, self._clock.now())
        return True

    async def release(self, lease: Lease) -> None:
        run = self._unowned[lease.run_id] = self._held(lease)
        run.is_owned = False

    async def news(self, lease: Lease) -> News:
        return self._held(lease).news()

    async def poll(self) -> Chores:
        now = self._clock.now()
        while (due := self._pauses.next_to_expire()) is not None and due[0] <= now:
            _, tenant, pause = due
            self._take_answer(self._find(tenant, pause.run_id), PauseAnswered(pause.id, "expired"))
        unowned = [run.info for run in self._unowned.values()]
        return Chores(unowned, next_poll=None if due is None else due[0] - now)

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
        entries = self._find(tenant, run_id).entries
        return entries[bisect_right(entries, after, key=lambda entry: entry.sequence) :]

    async def list_pauses(self, tenant: str, run_id: str | None = None) -> Sequence[Pause]:
        return [pause for pause in self._pauses.of(tenant) if run_id in (None, pause.run_id)]

    async def get_pause(self, tenant: str, run_id: str, pause_id: str) -> Pause:
        if (pause := self._find(tenant, run_id).pauses.get(pause_id)) is None:
            raise refusals.no_such_pause(pause_id)
        return pause

    async def answer(self, tenant: str, run_id: str, answer: PauseAnswered) -> None:
        pause = await self.get_pause(tenant, run_id, answer.pause_id)
        has_expired = pause.expires_at is not None and pause.expires_at <= self._clock.now()
        if has_expired or not self._take_answer(self._runs[run_id], answer):
            raise refusals.pause_closed(pause.id)

    async def request_cancel(self, tenant: str, run_id: str) -> None:
        run = self._find(tenant, run_id)
        run.is_cancelled = True
        self._close_pauses(run)
        self._wake(run)

    async def history(self, tenant: str, session: str) -> Sequence[Message]:
        self._prune()
        return self._sessions.history((tenant, session))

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
        return self._spending.spend(tenant, resource, amount, at, since, limits)

    async def prune(self) -> None:
        self._prune()

    async def erase_tenant(self, tenant: str) -> None:
        for run in [run for run in self._runs.values() if run.info.tenant == tenant]:
            self._forget(run.info.id)
        self._sessions.erase(tenant)
        self._spending.erase(tenant)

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
            self._unowned[run.info.id] = run

    def _take_answer(self, run: _Run, answer: PauseAnswered) -> bool:
        if was_open := self._pauses.close(run.info.tenant, answer.pause_id):
            run.answers[answer.pause_id] = answer
            self._wake(run)
        return was_open

    def _close_pauses(self, run: _Run) -> None:
        for pause_id in run.pauses:
            self._pauses.close(run.info.tenant, pause_id)

    def _prune(self) -> None:
        now, retention = self._clock.now(), self._policy.retention
        self._sessions.prune(now, self._policy.session_ttl)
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
            self._close_pauses(run)
            self._unowned.pop(run_id, None)
            self._by_key.pop((run.info.tenant, run.info.idempotency_key or ""), None)
