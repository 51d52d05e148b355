"""The actor that runs a durable agent while it is awake."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from greenroom.actors.actor import FAILURES
from greenroom.actors.effects import Result
from greenroom.actors.exits import Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.server import AgentServer
from greenroom.actors.steps import take_step
from greenroom.actors.subscriptions import report_dead_letter
from greenroom.base.errors import Conflict, InvalidInput, Refused, StoreError, summarise
from greenroom.base.journal import Step
from greenroom.base.scope import Scope
from greenroom.directives.builtin import RunAgent, Schedule, Stop, Tell
from greenroom.directives.directive import Directive
from greenroom.durable.attach import Attachment
from greenroom.durable.codec import Kind
from greenroom.durable.inbox import Delivery, Reader
from greenroom.durable.outcomes import REPLY_PREFIX
from greenroom.durable.pending import Interrupted, OutcomeUnknown
from greenroom.durable.recorder import Recorder
from greenroom.store.agents.records import Change, Hold, Snapshot, Wait

if TYPE_CHECKING:
    from greenroom.durable.activator import Host

_RESUMABLE = (RunAgent, Schedule)


class DurableServer(AgentServer):
    """It is its own journal. Directives are issued once `append` has committed them."""

    aside: asyncio.Future[None] | None = None
    """The write that follows a crash, which must land before more mail is read."""
    abandons_runs = False
    wait: Wait | None = None
    _in_hand: Delivery | Result | None = None
    _refusal: Refused | None = None
    _change: Change | None = None
    _will_report = False
    """Whether the directive being issued has left something in flight."""
    _must_reload = False
    """Memory and the store may disagree, so a restart would be wrong: it must be woken anew."""
    _is_leaving = False

    def __init__(
        self, host: "Host", kind: Kind, hold: Hold, snapshot: Snapshot | None, version: int
    ) -> None:
        agent, (tenant, id) = kind.agent, hold.address
        state = kind.load_state(snapshot.state, version) if snapshot else agent.initial_state()
        super().__init__(host.system, agent, id, Scope(tenant), agent.contract.check_state(state))
        self.hold, self.journal, self.reader = hold, self, Reader(self, host.ledger)
        self._host, self._kind, self._recorder = host, kind, Recorder(host, kind, tenant)
        self._is_new, self.active_at = snapshot is None, self.system.clock.now()
        self._attachment = Attachment(host.runs, tenant, lambda: self.abandons_runs)
        if snapshot is not None:
            self._recorder.unfinished.load(snapshot.unfinished, self.active_at)

    @property
    def takes_mail(self) -> bool:
        return self.mailbox.closed is None and not self._is_leaving

    @property
    def is_idle(self) -> bool:
        """Timers and runs that wait for a person do not count, since the store keeps them."""
        at_work = sum(not isinstance(effect.directive, Schedule) for effect in self.effects)
        is_busy = (
            at_work > len(self._attachment.paused) or self.reader.is_busy or self.open_requests
        )
        return self.mailbox.is_idle and not is_busy

    def hibernate(self) -> None:
        if run_ids := list(self._attachment.paused.values()):
            self.wait = Wait(run_ids, self._recorder.unfinished.first_timer_at)
        self.terminate(Exit(self.id, "stopped", "hibernating"))

    def begin(self) -> None:
        if self._is_new:
            return super().begin()
        if self.system.agents.setdefault(self.hold.address, self) is not self:
            raise Conflict(f"an agent with the id {self.id!r} is already running")
        self._take_first_step("agent.started", self.state, ())
        for directive in self._recorder.unfinished:
            self._attachment.inherited.add(self._recorder.unfinished.key_of(directive))
            try:
                self.issue(directive)
            except Exception as error:
                self.effects.report_at_once(directive, error)
        return None

    def receive(self, message: Any, reply: ActorFuture[Any] | None) -> None:
        self._in_hand = self._refusal = None
        if not isinstance(message, Delivery | Result):
            return super().receive(message, reply)
        if isinstance(message, Result) and not self.effects.settle(message.effect):
            return None
        if isinstance(message, Delivery) and self._is_leaving:
            return message.ended.set_result(False)
        self._in_hand = message
        try:
            step = self._step(message)
        except FAILURES as error:
            self.crash(error)
            return None
        return self.commit(step, None)

    async def append(self, step: Step) -> None:
        if isinstance(directives := step.directives, list):  # As `Contract` hands them over.
            directives[:] = map(copy, directives)  # `Unfinished` tells them apart by identity.
        consumed = self._in_hand.letter if isinstance(self._in_hand, Delivery) else None
        try:
            change = await self._recorder.change(step, consumed, self._refusal)
            await self._host.ledger.commit(self.hold, change)
        except InvalidInput:
            raise
        except Exception:
            self._must_reload = True
            raise
        self._change = change
        self.abandons_runs = any(isinstance(directive, Stop) for directive in step.directives)

    def issue(self, directive: Directive) -> None:
        verdicts, key = self._recorder.verdicts, self._recorder.unfinished.key_of(directive)
        if isinstance(directive, Interrupted):
            what = f"{directive.kind} of {directive.function}".removesuffix(" of None")
            raise OutcomeUnknown(f"a {what} was cut off, and may or may not have taken effect")
        if id(directive) in verdicts:
            if (refusal := verdicts.pop(id(directive))) is not None:
                if isinstance(directive, Tell):
                    report_dead_letter(self, directive.id, directive.action, str(refusal))
                raise refusal
            self.system.router.announce(directive, self)
        elif self._is_leaving and isinstance(directive, _RESUMABLE):
            self.system.router.announce(directive, self)
        elif isinstance(directive, RunAgent):
            self.system.router.announce(directive, self)
            if key is not None:  # Or the same step stops the agent.
                self.carry_out(directive, partial(self._attachment.join, directive, key))
        else:
            self._will_report = isinstance(directive, Schedule)
            super().issue(directive)
            if key is not None and not self._will_report:  # Done, but the store has yet to know.
                self.effects.report_at_once(directive, None)

    def carry_out(self, directive: Directive, work: Callable[[], Awaitable[Any]]) -> None:
        super().carry_out(directive, work)
        self._will_report = True

    def take_mail_again(self) -> None:
        if (change := self._change) is not None:
            if isinstance(self._in_hand, Delivery):
                self._in_hand.ended.set_result(True)
            self._change = self._in_hand = None
            self.active_at = self.system.clock.now()
            self._host.committed(self.hold.address, change)
        super().take_mail_again()
        self._leave_if_done()

    def hand_back(self) -> None:
        """Take no more mail, and stop once the work that no other process could take up is done."""
        self._is_leaving = True
        for effect in self.effects:
            if isinstance(effect.directive, _RESUMABLE):
                self.effects.cancel(effect.key)
        self._leave_if_done()

    def crash(self, error: BaseException) -> Exit:
        in_hand, self._in_hand = self._in_hand, None
        if isinstance(in_hand, Delivery):
            if not self._must_reload:
                self._set_aside(self._host.ledger.fail(self.hold, summarise(error)))
            in_hand.ended.set_result(False)
        elif in_hand is not None and not self._must_reload:
            self._must_reload = not self._requeue(in_hand)
        return super().crash(error)

    def give_up(self, error: StoreError) -> None:
        if self.phase != "dead":
            self._must_reload = True
            self.crash(error)

    def exit(self, exit: Exit) -> None:
        if self._must_reload:
            self.terminate(exit)
        else:
            super().exit(exit)

    def on_undelivered(self, message: Any, reason: str) -> None:
        if not isinstance(message, Delivery):  # Which is still in the store.
            super().on_undelivered(message, reason)

    def wind_down(self, exit: Exit) -> Awaitable[object] | None:
        self.reader.stop()
        return super().wind_down(exit)

    def _leave_if_done(self) -> None:
        if self._is_leaving and self.writing is None and not any(self.effects):
            self.stop()

    def _step(self, message: Delivery | Result) -> Step:
        content, address, settles = message, None, None
        if isinstance(message, Delivery):
            content = self._kind.load_action(message.letter.action)
            address = REPLY_PREFIX + message.letter.id
        else:
            settles = message.effect.directive
        try:
            return take_step(self.agent, self.state, content, self.system.clock, address)
        except Refused as refusal:
            self._refusal = refusal
            self.on_undelivered(content, f"refused: {refusal}")
            return Step(None, self.state, (), settles)

    def _requeue(self, result: Result) -> bool:
        if result.error is not None or (directive := result.effect.directive) is None:
            return False
        try:
            change = self._recorder.requeue(self.hold.address, self.state, directive, result.value)
        except InvalidInput:
            return False
        self._set_aside(self._host.ledger.commit(self.hold, change))
        return True

    def _set_aside(self, write: asyncio.Future[None]) -> None:
        def written(_: object) -> None:
            self._host.changes.notify_all()
            if (error := write.exception()) is not None:
                self.give_up(StoreError(str(error)))
            self.reader.check()

        self.aside = write
        write.add_done_callback(written)
