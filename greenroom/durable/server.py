"""`DurableServer` is the actor that runs a durable agent while it is awake."""

import asyncio
from copy import copy
from functools import partial
from typing import Any

from greenroom.actors.actor import FAILURES
from greenroom.actors.effects import Result
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.server import AgentServer, Asker, take_step
from greenroom.actors.state import is_request
from greenroom.actors.subscriptions import report_dead_letter
from greenroom.base.errors import InvalidInput, Refused, StoreError, summarise
from greenroom.base.journal import Step
from greenroom.base.scope import Scope
from greenroom.directives.builtin import RunAgent, Schedule, Stop, Tell
from greenroom.directives.directive import Directive
from greenroom.durable.attach import AttachedRuns
from greenroom.durable.context import DurableContext
from greenroom.durable.inbox import Delivery, Inbox
from greenroom.durable.outcomes import REPLY_PREFIX
from greenroom.durable.pending import Interrupted, OutcomeUnknown
from greenroom.durable.recorder import Recorder
from greenroom.store.agents.ledger import Claim
from greenroom.store.agents.records import Change, StoredMessage, Wait
from greenroom.store.backend import CommitUnknown, LeaseState, StoreUnavailable
from greenroom.store.records import LeaseLost

_RESUMABLE = (RunAgent, Schedule)


class DurableServer(AgentServer):
    """This agent server commits each step to the store before it applies it.

    It overrides only `handle`.
    """

    abandons_runs = False
    """Whether its runs are cancelled when it ends."""
    wait: Wait | None = None
    lost_its_store = False
    """Whether it ended because the store failed or had moved on, which is no message's fault."""
    last_outcome: tuple[str, str | None] = ("", None)
    """The id of the message that it handled last, and its outcome if it has one yet."""
    _change: Change

    def __init__(self, context: DurableContext, claim: Claim) -> None:
        lease, record, snapshot, _ = claim
        kind, (tenant, id), system = context.kinds[record.kind], lease.address, context.runs.system
        agent = kind.agent
        state = (
            kind.load_state(snapshot.state, record.version) if snapshot else agent.initial_state()
        )
        super().__init__(system, agent, id, Scope(tenant), agent.contract.check_state(state))
        self.lease, self.inbox = lease, Inbox(self, context.ledger, claim, self.give_up)
        self.is_fresh, self.active_at = snapshot is None, system.clock.now()
        self._context, self._kind, self._recorder = context, kind, Recorder(context, kind, tenant)
        self._runs = AttachedRuns(context.runs, tenant, lambda: self.abandons_runs)
        if snapshot is not None:
            self._recorder.pending.load(snapshot.unfinished, self.active_at)

    # A step.

    def handle(self, message: Any, asker: Asker) -> None:
        stored = message.message if isinstance(message, Delivery) else None
        if stored is not None and self.inbox.is_closed:
            return self.inbox.done(is_consumed=False)
        content, refusal = message, None
        try:
            if stored is not None:
                content = self._kind.load_action(stored.action)
            reply_to = None if stored is None else REPLY_PREFIX + stored.id
            step = take_step(self.agent, self.state, content, self.system.clock, reply_to)
            if asker is not None and is_request(step.action):
                self._check_room_for_request()
        except Refused as error:
            if asker is not None:
                return asker.fail(error)
            self.on_undelivered(content, f"refused: {error}")
            if not isinstance(message, Delivery | Result):
                return None
            settles = message.effect.directive if isinstance(message, Result) else None
            step, refusal = Step(None, self.state, (), settles), error  # The store must know too.
        except FAILURES as error:
            if asker is None:
                return self._crash_on(message, error)
            died = AgentDied(self.crash(error))
            died.__cause__ = error
            return asker.fail(died)
        step.directives = list(map(copy, step.directives))  # They are told apart by identity.
        written = partial(self._written, message, step, asker)
        if step.directives:
            return self.hold_mail(self._write(step, stored, refusal), written, asker)
        try:  # With nothing to look up or confirm, the step needs no task.
            self._change = self._recorder.change(step, stored, refusal)
        except Exception as error:
            return written(error)
        return self.hold_mail(self._context.ledger.commit(self.lease, self._change), written, asker)

    async def _write(
        self, step: Step, consumed: StoredMessage | None, refusal: Refused | None
    ) -> None:
        outbox = await self._recorder.outbox(step)
        self._change = self._recorder.change(step, consumed, refusal, outbox)
        await self._context.ledger.commit(self.lease, self._change, state := LeaseState())
        # The process may have been paused, and replaced, since the commit.
        await self._context.ledger.confirm(self.lease, state)

    def _written(self, message: Any, step: Step, asker: Asker, cause: BaseException | None) -> None:
        if cause is None:
            self.abandons_runs = any(isinstance(each, Stop) for each in step.directives)
            self.active_at, change = self.system.clock.now(), self._change
            del self._change
            self.apply(step, asker, self._issue)
            if (consumed := change.consumed) is not None:
                self.last_outcome = consumed.id, change.outcomes.get(consumed.id)
                self.inbox.done(is_consumed=True)
            for id in change.outcomes:
                self._context.changes.notify((self.lease.address, id))
            for outgoing in change.outbox:
                self._context.wake(outgoing.to)
            return self._leave_if_done()
        error = StoreError(f"agent {self.id!r} could not record a step: {summarise(cause)}")
        error.__cause__ = cause
        if isinstance(cause, InvalidInput):  # The step is at fault, and nothing was written.
            self._crash_on(message, error)
        else:
            self.give_up(error)
        return None if asker is None else asker.fail(error)

    def _issue(self, directive: Directive) -> None:
        verdicts, key = self._recorder.verdicts, self._recorder.pending.key_of(directive)
        announce = partial(self.system.router.announce, directive, self)
        if isinstance(directive, Interrupted):
            what = f"{directive.kind} of {directive.function}".removesuffix(" of None")
            raise OutcomeUnknown(f"a {what} was cut off, and may or may not have taken effect")
        if id(directive) in verdicts:
            if (refusal := verdicts.pop(id(directive))) is not None:
                if isinstance(directive, Tell):
                    report_dead_letter(self, directive.id, directive.action, str(refusal))
                raise refusal
            announce()
        elif self.inbox.is_closed and isinstance(directive, _RESUMABLE):
            announce()
        elif isinstance(directive, RunAgent):
            announce()
            if key is not None:  # Or the same step stops the agent.
                self.carry_out(directive, partial(self._runs.join, directive, key))
        else:
            self.issue(directive)
            may_be_done = key is not None and not isinstance(directive, Schedule)
            if may_be_done and all(effect.directive is not directive for effect in self.effects):
                self.effects.report_at_once(directive, None)  # The store has yet to know.

    # Failures.

    def give_up(self, error: BaseException) -> None:
        """Crash with no restart: memory and the store may disagree, so it must be woken anew."""
        if self.phase != "dead":
            cause = error.__cause__ or error
            self.lost_its_store = isinstance(cause, StoreUnavailable | CommitUnknown | LeaseLost)
            self.report_exit = None
            self.crash(error)

    def _crash_on(self, message: Any, error: BaseException) -> None:
        """Store what the agent crashed on, so that it is tried again later, and then crash."""

        def noted(failure: BaseException | None) -> None:
            self.crash(error) if failure is None else self.give_up(error)
            if isinstance(message, Delivery):
                self.inbox.done(is_consumed=False)
            self._context.notify_waiters(self.lease.address)
            self.inbox.check()
            self._leave_if_done()

        if isinstance(message, Delivery):
            failing = self._context.ledger.fail(self.lease, message.message, summarise(error))
            self.hold_mail(failing, noted)
        elif not isinstance(message, Result):
            self.crash(error)
        elif (requeued := self._requeue(message)) is not None:
            self.hold_mail(requeued, noted)
        else:
            self.give_up(error)

    def _requeue(self, result: Result) -> asyncio.Future[None] | None:
        if result.error is not None or (directive := result.effect.directive) is None:
            return None
        try:
            change = self._recorder.requeue(self.lease.address, self.state, directive, result.value)
        except InvalidInput:
            return None
        return self._context.ledger.commit(self.lease, change)

    # Waking and leaving.

    def take_up_pending(self) -> None:
        """Issue again the directives that the agent woke with, and start on its mail."""
        if pending := list(self._recorder.pending):
            self.apply(Step(None, self.state, pending), issue=self._issue)
        self.inbox.go_on()

    @property
    def is_idle(self) -> bool:
        """Timers and runs that wait for a person do not count, since the store keeps them."""
        at_work = sum(not isinstance(effect.directive, Schedule) for effect in self.effects)
        is_busy = at_work > len(self._runs.paused) or self.inbox.is_busy or self.open_requests
        return self.mailbox.is_idle and not is_busy

    def hibernate(self) -> None:
        if run_ids := list(self._runs.paused.values()):
            self.wait = Wait(run_ids, self._recorder.pending.first_timer_at)
        self.terminate(Exit(self.id, "stopped", "hibernating"))

    def hand_back(self) -> None:
        """Take no more mail, and stop once the work that no other process could take up is done."""
        self.inbox.is_closed = True
        for effect in self.effects:
            if isinstance(effect.directive, _RESUMABLE):
                self.effects.cancel(effect.key)
        self._leave_if_done()

    def _leave_if_done(self) -> None:
        if self.inbox.is_closed and self.writing is None and not any(self.effects):
            self.stop()
