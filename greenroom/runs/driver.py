"""The driver takes a run that this process holds as far as it can go."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from greenroom.base.clock import Timer
from greenroom.base.errors import NotFound, StoreError
from greenroom.base.log import log_error
from greenroom.base.results import RunError, RunResult
from greenroom.base.scope import Scope
from greenroom.llm.budgets import Meter
from greenroom.llm.facts import Entry, RunFinished, RunRecovered, RunWaiting
from greenroom.llm.services import Services
from greenroom.llm.tree import CANCELLED, ConversationTree
from greenroom.models.messages import Message
from greenroom.runs.inbox import InboxReader
from greenroom.runs.journal import RunJournal
from greenroom.runs.planner import Plan
from greenroom.runs.retry import good_steps
from greenroom.runs.session_queues import SessionQueues
from greenroom.store.records import FINAL, Lease, SessionChange
from greenroom.store.runs.ledger import RunLedger

_STOPPED = Message.assistant("[This request was cancelled before I had finished with it.]")
RESUMABLE_RUNS = 20
"""How many of a session's earlier runs are searched for a sub-agent to resume."""


class RunDriver:
    """This connects a run's conversations to the store: its session, answers and result."""

    def __init__(
        self,
        services: Services,
        store: RunLedger,
        queues: SessionQueues,
        plan: Plan,
        lease: Lease,
        journal: RunJournal,
        *,
        may_step_aside: bool,
        grace: float,
    ) -> None:
        self.lease = lease
        self.journal = journal
        self.has_stepped_aside = False
        self.tree = ConversationTree(
            services=services,
            recorder=journal,
            scope=plan.scope,
            request=plan.request,
            resolver=plan.resolver,
            meter=Meter("the run", plan.request.budget, None),
            output_type=plan.output_type,
            pool=services.pools.get(plan.request.pool or ""),
            earlier_runs=partial(_earlier_runs, store, plan.scope),
        )
        self.has_settled = False
        self._inbox: InboxReader | None = None
        """Set while input can be delivered: from the restore until the result is being stored."""
        self._may_step_aside = may_step_aside
        self._grace = grace
        self._end_of_grace: Timer | None = None
        self._store = store
        self._queues = queues
        self._session = None if plan.info.session is None else (lease.tenant, plan.info.session)

    async def drive(self, past: Sequence[Entry], group: Meter | None) -> RunResult[Any] | None:
        """Return the result that was recorded, or `None` if the run was left unfinished."""
        self.journal.on_error = self._on_store_failure
        try:
            if (result := await self._work(past, group)) is None:
                await self.journal.wait_for_writes()
            return result
        except StoreError as error:
            self.journal.fail(error)
            return None
        finally:
            self.journal.on_error = self._inbox = None
            if self._end_of_grace is not None:
                self._end_of_grace.cancel()
            self._queues.left(self._session)

    def stop(self, reason: RunError = CANCELLED) -> None:
        """End the run, and everything in it."""
        self.tree.stop(reason)
        self._queues.wake(self._session, self.lease.run_id)

    def read_inbox(self) -> None:
        """Deliver the answers and messages in the store now, and not only at the next request."""
        if self._inbox is not None:
            self._inbox.read()

    def suspend(self) -> None:
        """Stop working, and leave the run as its journal has it."""
        self.tree.suspend()
        self._queues.wake(self._session, self.lease.run_id)

    def hand_back(self) -> None:
        """Suspend as soon as that leaves no call's outcome unknown."""
        self.tree.drain()
        self._queues.wake(self._session, self.lease.run_id)

    def interrupt(self) -> None:
        """Suspend now, unless it is ending already: a cancel must not be undone by a restart."""
        if self.tree.is_active:
            self.suspend()

    def _on_store_failure(self) -> None:
        """Tools get the grace that a shutdown gives them, since half a call is worse than none."""
        self.hand_back()
        if self.tree.phase == "draining" and self._grace:
            clock = self.tree.services.supervisor.system.clock
            self._end_of_grace = clock.call_later(self._grace, self.suspend)
        else:
            self.suspend()

    @property
    def _is_suspended(self) -> bool:
        return self.tree.phase == "suspended"

    async def _work(self, past: Sequence[Entry], group: Meter | None) -> RunResult[Any] | None:
        tree = self.tree
        await self._wait_for_the_session()
        if self._is_suspended:
            return None
        tree.restore(await self._with_inherited(past) if tree.request.retry_of else past)
        if len(past) > 1 and not isinstance(past[-1].fact, RunWaiting):
            self.journal.record(None, RunRecovered())
        if (lost := self.lease.lost_usage) is not None:
            tree.meter.count(requests=lost.requests)
            tree.meter.charge(lost)
        tree.meter.parent = group  # Only now, for the group has counted the past already.
        inbox = InboxReader(self._store, self.lease, tree)
        tree.collect_input = inbox.read_if_any
        may_have_input = bool(past)
        while not self._is_suspended:
            self._inbox = inbox
            if may_have_input:
                await inbox.read()
            may_have_input, worked = True, tree.meter.seconds
            await tree.work()
            if not self._is_suspended:
                await self._charge_tenant(tree.meter.seconds - worked)
            await inbox.wait_until_idle()
            if not self._is_suspended and not tree.has_work:
                self._inbox = None
                if await self._settle(result := tree.result()):
                    return result
        return None

    async def _with_inherited(self, past: Sequence[Entry]) -> Sequence[Entry]:
        """Copy the good steps of the run that this one retries, or those still missing."""
        request, now = self.tree.request, self.tree.services.supervisor.system.clock.now()
        if (copied := max(len(past) - 1, 0)) >= request.inherited:
            return past
        try:
            failed = await self._store.entries(self.lease.tenant, str(request.retry_of))
        except NotFound as error:
            self.stop(RunError("unavailable", f"the run to retry was deleted: {error}"))
            return past
        steps = good_steps(failed)[copied:]
        for path, fact in steps:
            self.journal.copy(path, fact)
        return [*past, *(Entry(self.journal.start, now, path, fact) for path, fact in steps)]

    async def _wait_for_the_session(self) -> None:
        if self._session is None:
            return
        with self._queues.joined(self._session, self.lease.run_id):
            while True:
                changed = self._queues.watch(self._session, self.lease.run_id)
                if (history := await self._store.take_turn(self.lease)) is not None:
                    self.tree.session_history = history if self.tree.request.remember else ()
                    return
                if self._may_step_aside:
                    await self._step_aside_if_held_up()
                if not self.tree.is_active:
                    return
                await changed()

    async def _step_aside_if_held_up(self) -> None:
        """A run ahead may wait days for a person. This one then keeps its place in the store."""
        store, scope = self._store, self.tree.scope
        if not await store.list_runs(scope.tenant, statuses=["waiting"], session=scope.session):
            return
        if (await store.pending_input(self.lease)).cancelled:
            self.stop()
        self.has_stepped_aside = self.tree.is_active
        self.interrupt()

    async def _charge_tenant(self, seconds: float) -> None:
        try:
            if (limiter := self.tree.services.limiter) is not None:
                await limiter.charge(self.lease.tenant, "seconds", seconds)
        except StoreError:
            raise
        except Exception as error:  # From the host's function. The run must end all the same.
            log_error("time not charged", error, tenant=self.lease.tenant, run=self.lease.run_id)

    async def _settle(self, result: RunResult[Any]) -> bool:
        self.journal.saved()  # It raises if a fact is missing: no result may be recorded then.
        is_waiting = result.status == "waiting"
        last = self.journal.entry(None, RunWaiting(result) if is_waiting else RunFinished(result))
        session = None if is_waiting else self._session_change(result)
        if not await self._store.settle(self.lease, last, session):
            return False
        self.has_settled = True
        await self.journal.wait_for_writes()  # Done by now, but their signals have yet to go out.
        self.journal.publish(last)
        return True

    def _session_change(self, result: RunResult[Any]) -> SessionChange | None:
        root = self.tree.root
        if self._session is None or root is None or not self.tree.request.remember:
            return None
        state, request = root.state, self.tree.request
        if result.status == "failed" and state.turns == 0 and root.started.continues is None:
            return None  # A prompt that the provider refused would spoil every later request.
        is_left_open = result.status == "cancelled" and state.messages[-1].role != "assistant"
        ending = [_STOPPED] if is_left_open else []  # Or the next run would take up the request.
        ending += (each.message for each in state.inbox)  # So that the next run reads them.
        added = [*state.whole_history[len(self.tree.session_history) :], *ending]
        context = [*state.messages, *ending] if state.is_compacted else None
        if root.name != request.agent:
            for messages in filter(None, (added, context)):
                messages[-1] = replace(messages[-1], agent=root.name)
        return SessionChange(added, context)


async def _earlier_runs(store: RunLedger, scope: Scope) -> AsyncIterator[Sequence[Entry]]:
    if scope.session is not None:
        listing = store.list_runs(
            scope.tenant, statuses=FINAL, session=scope.session, limit=RESUMABLE_RUNS
        )
        for info in await listing:
            yield await store.entries(scope.tenant, info.id)
