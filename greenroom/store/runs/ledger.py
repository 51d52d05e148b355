"""The run ledger holds the rules for runs, which are the same in memory and in a database."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TypeVar

from greenroom.base.clock import Clock
from greenroom.base.errors import Conflict, LimitReached, NotFound, StoreError
from greenroom.base.fairness import current_tenant
from greenroom.base.limiter import Resource
from greenroom.base.results import Pause, Usage
from greenroom.llm.facts import (
    ConversationFinished,
    Entry,
    Fact,
    MessageReceived,
    ModelReplied,
    PauseAnswered,
    PauseOpened,
    ReplyDiscarded,
    RunFinished,
    RunStarted,
    RunWaiting,
    ToolFinished,
)
from greenroom.models.messages import Message
from greenroom.store.agents.rows import AgentRows
from greenroom.store.backend import Backend, CommitUnknown, LeaseState
from greenroom.store.records import (
    DAY,
    MAX_QUEUED_PER_SESSION,
    MAX_UNREAD_MESSAGES,
    Lease,
    LeaseLost,
    PendingInput,
    PollResult,
    RunInfo,
    RunStatus,
    SessionChange,
    SessionInfo,
    Spending,
    StorePolicy,
    UnownedRun,
    UsageKey,
)
from greenroom.store.runs.codec import decode, encode
from greenroom.store.runs.rows import HeldLeases, RunFilter, RunRow, RunRows, SessionKey

T = TypeVar("T")

PRUNE_INTERVAL = 600.0
"""Also before the first time, so that a one-off command never prunes by its own policy."""
_FIRST_DAY = date(1970, 1, 1).toordinal()
_NOTHING = Usage()


@dataclass(slots=True, eq=False, kw_only=True)
class _HeldRun(LeaseState):
    """This is what the ledger knows of a run while this process has its lease."""

    lease: Lease
    may_have_pauses: bool = False
    deaths: int = 0
    has_input: bool = False
    """What the latest write under this lease found."""
    is_changing: bool = True
    """While the lease is being taken or ended, the database may rightly disagree."""


class RunLedger(ABC):
    """This is a runtime's store. `MemoryStore` and `SqlStore` give it somewhere to keep its rows.

    One instance serves one runtime, on that runtime's loop. Each method is atomic, and raises
    `StoreError` if it could not be done. One that takes a lease raises `LeaseLost` if that lease
    is no longer the latest.
    """

    poll_interval: float | None = None
    """How often to look for what other processes did. `None` if none can see this store."""
    _backend: Backend[RunRows]

    async def open(self, clock: Clock, policy: StorePolicy) -> None:
        self._clock, self._policy = clock, policy
        self._held: dict[str, _HeldRun] = {}
        self._abandoned: dict[str, str] = {}
        """By id, the tenants of runs that may exist although their callers got an error."""
        self._prune_at = clock.now() + PRUNE_INTERVAL

    @abstractmethod
    async def open_agents(self) -> Backend[AgentRows]:
        """Return the durable agents' tables, which share this store's commits and heartbeat."""

    @abstractmethod
    async def close(self) -> None:
        """Save what was appended, and hand back every lease."""

    @abstractmethod
    async def erase_tenant(self, tenant: str) -> None: ...

    # For a run's owner.

    async def create(self, info: RunInfo, first: Entry, *, queue: bool) -> RunInfo:
        """Add a run, held at epoch 0, or return the earlier one that has its idempotency key."""
        tenant, session, key = info.tenant, info.session, info.idempotency_key
        me, now = self._backend.owner, info.created_at

        def create(rows: RunRows) -> RunInfo:
            if key is not None and (earlier := rows.info_by_key(tenant, key)) is not None:
                return earlier
            if session is not None:
                if ahead := rows.queue((tenant, session)):
                    _check_queue(session, ahead, queue=queue)
                # From here on, its unfinished runs keep it alive.
                elif not rows.touch_session((tenant, session), now, now - self._policy.session_ttl):
                    rows.reset_session((tenant, session), now)
                if isinstance(first.fact, RunStarted) and first.fact.retry_of is not None:
                    rows.drop_turn((tenant, session), first.fact.retry_of)
            rows.add_run(RunRow(info.id, tenant, session, info.status, now, me), info, first)
            return info

        names = (("session", session), ("idempotency key", key))
        locks = [(what, tenant, name) for what, name in names if name is not None]
        held = self._held[info.id] = _HeldRun(lease=Lease(info.id, tenant))
        try:
            kept = await self._backend.write(create, locks=locks, lease=held, tenant=tenant)
            held.is_changing = kept is not info
            return kept
        except asyncio.CancelledError:
            if key is None:  # It is stored all the same, and nobody can come back for it.
                self._backend.write(partial(_cancel, tenant, info.id, now), info.id, tenant=tenant)
            raise
        except CommitUnknown:
            if key is None:  # Its caller may start another, so this one must not go ahead.
                self._abandoned[info.id] = tenant
            raise
        finally:
            self._drop_if_changing(held)

    async def claim(self, tenant: str, run_id: str) -> Lease | None:
        """Take an active run, unless a live owner has it or it is queued behind a waiting one."""
        me = self._backend.owner

        def claim(rows: RunRows) -> Lease | None:
            run = _find(rows, tenant, run_id)
            if run.result_entry is not None:
                return None
            if run.owner is not None and run.owner != me and rows.is_alive(run.owner):
                return None
            is_queued = run.status == "queued" and run.session is not None and not run.is_cancelled
            if is_queued and rows.queue((tenant, str(run.session)))[0][1] == "waiting":
                return None
            run.deaths, run.owner, run.epoch = _deaths(run, me), me, run.epoch + 1
            if run.session is None:  # If it was queued, that was for its last owner's pool.
                run.status = "running"
            rows.save(run)
            lost = None if run.lost_usage is None else decode(Usage, run.lost_usage)
            return Lease(run_id, tenant, run.epoch, run.deaths, lost)

        _check_run(tenant, run_id)
        if run_id in self._held:
            await self.get(tenant, run_id)  # Another tenant must not learn that it exists.
            return None
        held = self._held[run_id] = _HeldRun(lease=Lease(run_id, tenant, -1), may_have_pauses=True)
        try:
            lease = await self._backend.write(claim, run_id, lease=held, tenant=tenant)
            if lease is not None:
                held.lease, held.deaths, held.is_changing = lease, lease.deaths, False
            return lease
        finally:
            self._drop_if_changing(held)

    async def take_turn(self, lease: Lease) -> Sequence[Message] | None:
        """Mark a run as running and return its session's history; `None` if another is ahead.

        History expires only before a run's first turn, so a resumed run finds what it left.
        """
        now = self._clock.now()

        def take_turn(rows: RunRows, run: RunRow) -> Iterable[Message] | None:
            session = (run.tenant, str(run.session))
            if rows.queue(session)[0][0] != run.id:
                return None
            run.status, run.updated_at = "running", now
            rows.save(run)
            return rows.history(session)

        history = await self._fenced(lease, take_turn)
        return None if history is None else tuple(history)

    def append(
        self, lease: Lease, entry: Entry, *, is_copy: bool = False
    ) -> asyncio.Future[None] | None:
        """Add an entry, returning `None` if it is safe already.

        Entries are saved in order, and after one has failed so do all later ones of that lease.
        The usage in a copy of an earlier run's entry has been counted already.
        """
        if type(entry.fact) is PauseOpened:
            self._state(lease).may_have_pauses = True
        if lease.deaths and _is_progress(entry.fact):
            self._state(lease).deaths = 0
        held = self._held.get(lease.run_id)

        def append(rows: RunRows, run: RunRow) -> None:
            _append(entry, rows, run, is_copy=is_copy)
            if held is not None:
                held.has_input = run.has_input

        return self._append(lease, append)

    def set_queued(self, lease: Lease, *, is_queued: bool) -> asyncio.Future[None] | None:
        """Say whether a run waits for a pool's worker. This is saved in order with its entries."""
        now = self._clock.now()

        def set_status(rows: RunRows, run: RunRow) -> None:
            run.status, run.updated_at = "queued" if is_queued else "running", now
            rows.save(run)

        return self._append(lease, set_status)

    def _append(
        self, lease: Lease, work: Callable[[RunRows, RunRow], None]
    ) -> asyncio.Future[None] | None:
        return self._fenced(lease, work)

    async def settle(self, lease: Lease, last: Entry, session: SessionChange | None) -> bool:
        """Append `RunFinished` or `RunWaiting`, update the run and session, and end the lease.

        A run cannot wait while it has pending input, nor end before its journal has every message.
        Then nothing changes, and this returns `False`.
        """
        held, fact, now = self._state(lease), last.fact, self._clock.now()
        assert isinstance(fact, RunWaiting | RunFinished)

        def settle(rows: RunRows, run: RunRow) -> bool:
            is_final = isinstance(fact, RunFinished)
            if not is_final and (run.is_cancelled or rows.answers(run)):
                return False
            if run.has_input and rows.messages(run):
                return False
            rows.add_entry(run, last)
            run.status, run.result_entry = fact.result.status, last.sequence
            run.owner, run.updated_at, run.ended_at = None, now, now if is_final else None
            rows.save(run)
            if is_final and held.may_have_pauses:
                rows.close_pauses(run)
            if is_final and run.session is not None:
                key = (run.tenant, run.session)
                if rows.touch_session(key, now) and session is not None:
                    rows.add_turn(key, run, session)
            return True

        held.is_changing, has_ended = True, False
        try:
            has_ended = await self._fenced(lease, settle)
            return has_ended
        finally:
            held.is_changing = has_ended
            self._drop_if_changing(held)

    async def release(
        self, lease: Lease, entries: Sequence[Entry] = (), lost_usage: Usage | None = None
    ) -> None:
        """Hand a run back unfinished, after saving what was appended and then `entries`.

        Unlike other writes, it may follow one that failed, and may itself be called again.
        """

        def release(rows: RunRows) -> None:
            run = self._fence(rows, lease)
            for entry in entries:
                _append(entry, rows, run)
            run.owner = None
            run.lost_usage = run.lost_usage if lost_usage is None else encode(Usage, lost_usage)
            rows.save(run)

        if (held := self._held.get(lease.run_id)) is None or held.lease != lease:
            raise _lost(lease)
        held.is_changing = True
        try:
            await self._backend.write(
                release, lease.run_id, lease=None if held.failure else held, tenant=lease.tenant
            )
        except BaseException as error:
            held.is_changing = isinstance(error, LeaseLost)  # After any other, it is still held.
            raise
        finally:
            self._drop_if_changing(held)

    def is_current(self, lease: Lease) -> bool:
        """Tell, without a query, that no other process can have the run. `confirm` finds out."""
        held = self._held.get(lease.run_id)
        return held is not None and held.lease == lease and self._backend.is_current(held)

    async def confirm(self, lease: Lease) -> None:
        """Check a lease against the store, and renew it."""
        await self._fenced(lease, lambda rows, run: None)

    def deaths(self) -> list[int]:
        """Return `Lease.deaths` for each held run that has made no progress since."""
        return [held.deaths for held in self._held.values() if held.deaths]

    def stop_retrying(self) -> None:
        """Give failed writes one last try, since the runtime is about to close."""
        self._cancel_abandoned()
        self._backend.stop_retrying()

    async def pending_input(self, lease: Lease) -> PendingInput:
        def pending(rows: RunRows, run: RunRow) -> PendingInput:
            messages = rows.messages(run) if run.has_input else []
            return PendingInput(rows.answers(run), run.is_cancelled, tuple(messages))

        return await self._fenced(lease, pending)

    def has_input(self, lease: Lease) -> bool:
        """Tell, without a query, whether the run's latest write found answers or messages."""
        return (held := self._held.get(lease.run_id)) is not None and held.has_input

    async def poll(
        self, can_resume: Callable[[Sequence[str]], bool] | None = lambda requires: True
    ) -> PollResult:
        """Renew leases, answer pauses that have expired, and now and then prune.

        It lists the unowned runs whose `RunInfo.requires` passes `can_resume`, and reads no others.
        """
        backend, me, now = self._backend, self._backend.owner, self._clock.now()

        def look(rows: RunRows) -> tuple[HeldLeases, Collection[tuple[str, ...]]]:
            return rows.held(me), () if can_resume is None else rows.unowned_requirements(me)

        if self._held:
            await backend.renew()
        if self._abandoned:
            await asyncio.wait(self._cancel_abandoned())
        if now >= self._prune_at and not await self._prune_some():
            self._prune_at = now + PRUNE_INTERVAL
        can_lose = self._held.values() if self.poll_interval is not None else ()
        watched = [held for held in can_lose if not held.is_changing]
        (mine, requirements), expired = await backend.read(
            lambda rows: (look(rows), rows.expired_pauses(now))
        )
        writes = [backend.write(partial(_expire, run, pause, now), run) for run, pause in expired]
        for lease in mine:  # A run that is not held was taken by a commit that seemed to fail.
            if lease.run_id not in self._held and lease.run_id not in self._abandoned:
                writes.append(backend.write(partial(self._disown, lease), lease.run_id))
        if writes:
            await asyncio.gather(*writes)
            mine, requirements = await backend.read(look)
        wanted = list(filter(can_resume, requirements))
        found = await backend.read(lambda rows: rows.unowned(me, wanted)) if wanted else ()
        unowned = [UnownedRun(run.id, run.tenant, _deaths(run, me)) for run in found]
        lost = [
            held.lease
            for held in watched
            if self._held.get(held.lease.run_id) is held and not held.is_changing
            if held.lease not in mine
        ]
        for lease in lost:
            held = self._held.pop(lease.run_id)
            held.failure = held.failure or _lost(lease)
        cancelled = [lease.run_id for lease, (is_cancelled, _) in mine.items() if is_cancelled]
        with_input = [lease.run_id for lease, (_, has_input) in mine.items() if has_input]
        return PollResult(unowned, cancelled, lost, self._next_poll(), with_input)

    # For anybody.

    async def get(self, tenant: str, run_id: str) -> RunInfo:
        _check_run(tenant, run_id)
        if (info := await self._read(tenant, lambda rows: rows.info(tenant, run_id))) is None:
            raise _no_such_run(run_id)
        return info

    async def find_by_key(self, tenant: str, idempotency_key: str) -> RunInfo | None:
        return await self._read(tenant, lambda rows: rows.info_by_key(tenant, idempotency_key))

    async def list_runs(
        self,
        tenant: str | None,
        *,
        statuses: Sequence[RunStatus] = (),
        session: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> Sequence[RunInfo]:
        """List runs, newest first. `before` is the id of the last run of the previous page."""
        if not _are_names(tenant, session, before, *statuses):
            return []
        wanted = RunFilter(tenant, statuses, session, before, limit)
        return await self._read(tenant, lambda rows: rows.list_runs(wanted))

    async def entries(self, tenant: str, run_id: str, after: int = 0) -> Sequence[Entry]:
        _check_run(tenant, run_id)
        return await self._read(tenant, lambda r: r.entries(_find(r, tenant, run_id), after))

    async def versions(self, run_ids: Sequence[str]) -> Mapping[str, object]:
        """Return for each run that exists a value that follows its status, journal and lease."""
        return await self._backend.read(lambda rows: rows.versions(run_ids))

    async def first_in_sessions(
        self, sessions: Sequence[SessionKey]
    ) -> Mapping[SessionKey, tuple[str, RunStatus]]:
        """Return the id and status of each session's oldest unfinished run, where it has one."""
        return await self._backend.read(lambda rows: rows.first_in_sessions(sessions))

    async def list_pauses(self, tenant: str, run_id: str | None = None) -> Sequence[Pause]:
        """List the pauses that can be answered, oldest first."""
        if not _are_names(tenant, run_id):
            return []
        return await self._read(tenant, lambda rows: rows.open_pauses(tenant, run_id))

    async def get_pause(self, tenant: str, run_id: str, pause_id: str) -> Pause:
        """Return a pause, whether or not it can still be answered."""
        _check_run(tenant, run_id)
        return await self._read(
            tenant, lambda rows: _find_pause(rows, _find(rows, tenant, run_id), pause_id)[0]
        )

    async def answer(self, tenant: str, run_id: str, answer: PauseAnswered) -> None:
        """Keep the first answer and refuse others. A waiting run becomes running and unowned."""
        now = self._clock.now()

        def keep(rows: RunRows) -> None:
            run = _find(rows, tenant, run_id)
            pause, is_open = _find_pause(rows, run, answer.pause_id)
            if not is_open or (pause.expires_at is not None and pause.expires_at <= now):
                raise Conflict(
                    f"pause {pause.id} has already been answered, has expired or was cancelled"
                )
            rows.close_pause(run, pause.id, answer)
            _note_input(rows, run, now)

        _check_run(tenant, run_id)
        await self._backend.write(keep, run_id, tenant=tenant)

    async def send(
        self, tenant: str, run_id: str, agent_path: str | None, fact: MessageReceived
    ) -> None:
        """Keep a message, unless the run has had its id. A waiting run becomes running."""
        now = self._clock.now()

        def keep(rows: RunRows) -> None:
            run = _find(rows, tenant, run_id)
            if rows.has_message(run, fact.id):
                return
            if run.ended_at is not None or run.is_cancelled:
                status = "being cancelled" if run.ended_at is None else f"over ({run.status})"
                raise Conflict(f"run {run_id} is {status}, so it takes no message")
            if run.has_input and len(rows.messages(run)) >= MAX_UNREAD_MESSAGES:
                raise LimitReached(f"run {run_id} has {MAX_UNREAD_MESSAGES} messages waiting")
            rows.add_message(run, agent_path, fact)
            rows.require(run, fact.requires)
            _note_input(rows, run, now)

        _check_run(tenant, run_id)
        await self._backend.write(keep, run_id, tenant=tenant)

    async def require(self, tenant: str, run_id: str, requirements: Sequence[str]) -> None:
        """Add to what a process must have in order to continue a run."""

        def require(rows: RunRows) -> None:
            run = _find(rows, tenant, run_id)
            for requirement in requirements:
                rows.require(run, requirement)

        await self._backend.write(require, run_id, tenant=tenant)

    async def run_with_message(self, tenant: str, session: str, message_id: str) -> str | None:
        """Return the id of the session's run that was sent this message, if there is one."""
        return await self._read(tenant, lambda r: r.run_with_message((tenant, session), message_id))

    async def request_cancel(self, tenant: str, run_id: str) -> None:
        """Ask a run to cancel, unless it has ended. A waiting one becomes running and unowned."""
        _check_run(tenant, run_id)
        cancel = partial(_cancel, tenant, run_id, self._clock.now())
        await self._backend.write(cancel, run_id, tenant=tenant)

    async def history(self, tenant: str, session: str) -> Sequence[Message]:
        if not _are_names(tenant, session):
            return ()
        stale = self._clock.now() - self._policy.session_ttl
        return tuple(await self._read(tenant, lambda rows: rows.history((tenant, session), stale)))

    async def whole_history(self, tenant: str, session: str) -> Sequence[Message]:
        stale = self._clock.now() - self._policy.session_ttl
        return [*await self._read(tenant, lambda r: r.whole_history((tenant, session), stale))]

    async def list_sessions(
        self, tenant: str, prefix: str, after: str | None, limit: int
    ) -> Sequence[SessionInfo]:
        if not _are_names(prefix, after):
            return []
        stale = self._clock.now() - self._policy.session_ttl
        page = prefix, after or "", min(limit, 2**31), stale
        return await self._read(tenant, lambda rows: rows.list_sessions(tenant, *page))

    async def truncate_session(self, tenant: str, session: str, keep: int) -> None:
        """An unfinished run is rebuilt on the history that it began with, so that must stay."""

        def truncate(rows: RunRows) -> None:
            if ahead := rows.queue((tenant, session)):
                raise Conflict(f"session {session!r} has the unfinished run {ahead[0][0]}")
            rows.truncate_session((tenant, session), keep)

        await self._backend.write(truncate, locks=[("session", tenant, session)], tenant=tenant)

    async def delete_session(self, tenant: str, session: str) -> bool:
        """Delete a session with its runs, or return `False` if one of them is unfinished."""

        def delete(rows: RunRows) -> bool:
            if is_idle := not rows.queue((tenant, session)):
                rows.delete_session((tenant, session))
            return is_idle

        return await self._backend.write(
            delete, locks=[("session", tenant, session)], tenant=tenant
        )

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
        """Count `amount` at time `at`, or name a resource whose limit was reached after `since`."""

        def spend(rows: RunRows) -> Resource | None:
            totals = rows.spent(tenant, since)
            for name, limit in limits.items():
                if totals.get(name, 0) >= limit:
                    return name
            rows.add_spending(tenant, at, resource, amount)
            return None

        return await self._backend.write(
            spend, locks=[("spending", tenant)], retry=True, tenant=tenant
        )

    async def spending(self, tenant: str, since: date, until: date) -> Sequence[Spending]:
        """Return a tenant's usage from one day to another, both included."""
        days = range(since.toordinal(), until.toordinal() + 1)
        found = await self._read(tenant, lambda rows: rows.usage(tenant, days))
        return sorted(found, key=lambda each: (each.day, each.model, each.agent))

    async def prune(self) -> None:
        """Delete the sessions and runs that the policy no longer keeps."""
        while await self._prune_some():
            pass

    async def _read(self, tenant: str | None, work: Callable[[RunRows], T]) -> T:
        """Read in the tenant's turn, whoever is asking."""
        token = current_tenant.set(tenant)
        try:
            return await self._backend.read(work)
        finally:
            current_tenant.reset(token)

    def _prune_some(self) -> asyncio.Future[bool]:
        now = self._clock.now()
        return self._backend.write(lambda rows: rows.prune(self._policy, now))

    def _next_poll(self) -> float | None:
        return self.poll_interval

    # Leases.

    def _state(self, lease: Lease) -> _HeldRun:
        held = self._held.get(lease.run_id)
        if held is None or held.lease != lease:
            raise _lost(lease)
        if held.failure is not None:
            raise held.failure
        return held

    def _drop_if_changing(self, held: _HeldRun) -> None:
        if held.is_changing and self._held.get(held.lease.run_id) is held:
            del self._held[held.lease.run_id]

    def _fenced(self, lease: Lease, work: Callable[[RunRows, RunRow], T]) -> asyncio.Future[T]:
        return self._backend.write(
            lambda rows: work(rows, self._fence(rows, lease)),
            lease.run_id,
            lease=self._state(lease),
            retry=True,
            tenant=lease.tenant,
        )

    def _fence(self, rows: RunRows, lease: Lease) -> RunRow:
        """Every write of an owner passes this check."""
        run = rows.run(lease.run_id)
        if run is None or run.epoch != lease.epoch or run.owner != self._backend.owner:
            raise _lost(lease)
        return run

    def _cancel_abandoned(self) -> list[asyncio.Future[None]]:
        def forget(run_id: str, write: asyncio.Future[None]) -> None:
            if not isinstance(write.exception(), StoreError):
                self._abandoned.pop(run_id, None)

        writes, now = [], self._clock.now()
        for run_id, tenant in self._abandoned.items():
            writes.append(self._backend.write(partial(_cancel, tenant, run_id, now), run_id))
            writes[-1].add_done_callback(partial(forget, run_id))
        return writes

    def _disown(self, lease: Lease, rows: RunRows) -> None:
        with suppress(LeaseLost):
            run = self._fence(rows, lease)
            run.owner = None
            rows.save(run)


def _append(entry: Entry, rows: RunRows, run: RunRow, *, is_copy: bool = False) -> None:
    fact = entry.fact
    rows.add_entry(run, entry)
    if type(fact) is PauseOpened:
        rows.add_pause(run, fact.pause, is_open=not run.is_cancelled)
    elif type(fact) is PauseAnswered:  # The journal has the answer now, so it is not pending.
        rows.close_pause(run, fact.pause_id, None)
    elif type(fact) is MessageReceived:
        rows.clear_message(run, fact.id)
    if run.has_input and isinstance(fact, PauseAnswered | MessageReceived):
        run.has_input = bool(rows.answers(run) or rows.messages(run))
        rows.save(run)
    elif isinstance(fact, ModelReplied | ReplyDiscarded) and not is_copy and fact.usage != _NOTHING:
        rows.add_usage(_usage_key(run.tenant, entry, fact.model), fact.usage)
    if run.deaths and _is_progress(fact):
        run.deaths = 0
        rows.save(run)
    # A kind of fact that older versions cannot read keeps them away from the run.
    if requirement := getattr(fact, "requires", None):
        rows.require(run, requirement)


def _usage_key(tenant: str, entry: Entry, model: str) -> UsageKey:
    agent = str(entry.agent_path).rpartition("/")[2].partition("#")[0]
    # A provider names the model, and a driver would fail a whole batch over a NUL.
    name = model[:200] if model.isprintable() else ascii(model)[:200]
    return tenant, _FIRST_DAY + int(entry.timestamp // DAY), name, agent


def _is_progress(fact: Fact) -> bool:
    """A reply alone is none, for a model may call the same fatal tool after each death."""
    if isinstance(fact, ToolFinished):
        return fact.outcome != "unknown"
    return isinstance(fact, ConversationFinished | PauseOpened)


def _deaths(run: RunRow, me: str) -> int:
    """Count the owner that `me` is about to replace, unless it handed the run back."""
    return run.deaths + (run.status == "running" and run.owner not in (None, me))


def _cancel(tenant: str, run_id: str, now: float, rows: RunRows) -> None:
    run = _find(rows, tenant, run_id)
    if run.ended_at is None:
        run.is_cancelled = True
        rows.save(run)
        rows.close_pauses(run)
        _wake(rows, run, now)


def _expire(run_id: str, pause_id: str, now: float, rows: RunRows) -> None:
    if (run := rows.run(run_id)) is not None and _find_pause(rows, run, pause_id)[1]:
        rows.close_pause(run, pause_id, PauseAnswered(pause_id, "expired"))
        _note_input(rows, run, now)


def _note_input(rows: RunRows, run: RunRow, now: float) -> None:
    run.has_input = True
    rows.save(run)
    _wake(rows, run, now)


def _wake(rows: RunRows, run: RunRow, now: float) -> None:
    if run.status == "waiting":
        run.status, run.result_entry, run.updated_at = "running", None, now
        rows.save(run)


def _check_queue(session: str, ahead: Sequence[tuple[str, RunStatus]], *, queue: bool) -> None:
    holder, status = ahead[0]
    if status == "waiting":  # Queueing behind it could take days.
        raise Conflict(f"session {session!r} waits for a person; answer or cancel run {holder}")
    if not queue:
        raise Conflict(f"session {session!r} is busy with run {holder}")
    if len(ahead) > MAX_QUEUED_PER_SESSION:
        raise LimitReached(f"session {session!r} has {MAX_QUEUED_PER_SESSION} runs queued")


def _find(rows: RunRows, tenant: str, run_id: str) -> RunRow:
    if (run := rows.run(run_id)) is None or run.tenant != tenant:
        raise _no_such_run(run_id)
    return run


def _find_pause(rows: RunRows, run: RunRow, pause_id: str) -> tuple[Pause, bool]:
    if not _are_names(pause_id) or (found := rows.pause(run, pause_id)) is None:
        raise NotFound(f"this run has no pause {pause_id!r:.80}")
    return found


def _check_run(tenant: str, run_id: str) -> None:
    if not _are_names(tenant, run_id):
        raise _no_such_run(run_id)


def _are_names(*values: object) -> bool:
    """Nothing is kept under any other value, and a driver would fail a whole batch over it."""
    return all(each is None or (isinstance(each, str) and each.isprintable()) for each in values)


def _no_such_run(run_id: str) -> NotFound:
    return NotFound(f"there is no run {run_id!r:.80}")


def _lost(lease: Lease) -> LeaseLost:
    return LeaseLost(f"run {lease.run_id} was taken over by another process, or erased")
