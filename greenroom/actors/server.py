"""`AgentServer` is the actor that runs an agent.

A step always goes in this order: call `cmd`; append to the journal; publish the state; carry out
the directives, `Stop` last; reply. So no side effect starts before its cause is recorded.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from greenroom.actors.actor import FAILURES, PYKKA_MESSAGES, LoopActor
from greenroom.actors.agent import Agent, Outcome
from greenroom.actors.effects import Effects, Result
from greenroom.actors.events import AgentError, AgentStarted, StateChanged
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.state import Action, State, is_request
from greenroom.actors.subscriptions import SignalMessage, report_dead_letter, subscribe
from greenroom.actors.system import ActorSystem
from greenroom.base.clock import Clock
from greenroom.base.errors import (
    Conflict,
    InvalidInput,
    LimitReached,
    Refused,
    StoreError,
    TimedOut,
    summarise,
)
from greenroom.base.ids import new_id
from greenroom.base.journal import Journal, Step
from greenroom.base.log import log_error, logger
from greenroom.base.scope import Scope
from greenroom.directives.builtin import Reply, Stop
from greenroom.directives.directive import Directive

Asker = ActorFuture[Any] | None


@dataclass(frozen=True, slots=True)
class FirstStep:
    """This message carries what `on_start` or `on_restart` returned."""

    state: State
    directives: Sequence[Directive]


class StoredMail:
    """Stored mail is kept by a store until it is handled, so it is never a dead letter."""

    __slots__ = ()


_NOT_ACTIONS = frozenset({Result, SignalMessage, FirstStep})


class AgentServer(LoopActor):
    """This actor owns one agent's state, takes its steps and issues its directives.

    A subclass that keeps the agent somewhere else overrides `handle`, and nothing more.
    """

    # Defaults live on the class, so an agent that never needs them does not pay for them.
    journal: Journal | None = None
    agent_path: str | None = None
    reset_on_restart = False
    errors = 0
    pending_exit: Exit | None = None
    """Set by a directive, and acted on once the step's other directives are done."""
    is_fresh = True
    """Whether `on_start` has yet to take effect, so that a start or restart must begin with it."""
    depth = 0
    """How many `Spawn`s lie between it and an agent that the host started."""
    writing: tuple[asyncio.Task[Any] | None, Asker] | None = None
    """While `hold_mail` waits: the task to cancel and the asker to fail if the agent ends."""
    _unsubscribe: Sequence[Callable[[], None]] = ()

    def __init__(
        self, system: ActorSystem, agent: Agent[Any, Any], id: str, scope: Scope, state: State
    ) -> None:
        super().__init__(system, id, agent.mailbox_size)
        self.agent = agent
        self.scope = scope
        self.state = state
        self.channels = tuple(agent.channels)

    @cached_property
    def effects(self) -> Effects:
        return Effects(self, self.agent.max_outstanding, self.labels)

    @property
    def has_effects(self) -> bool:
        return "effects" in vars(self)

    @cached_property
    def open_requests(self) -> dict[str, ActorFuture[Any]]:
        """The asks that wait for a `Reply` from a later step, by their `reply_to`."""
        return {}

    @cached_property
    def children(self) -> dict[str, "AgentServer"]:
        return {}

    @property
    def name(self) -> str:
        return getattr(self.agent, "name", None) or type(self.agent).__name__

    @property
    def labels(self) -> dict[str, Any]:
        scope = self.scope
        return {"tenant": scope.tenant, "run": scope.run_id, "agent": self.agent_path or self.id}

    # A step.

    def receive(self, message: Any, reply: Asker) -> None:
        if type(message) in PYKKA_MESSAGES:
            super().receive(message, reply)
        elif type(message) is not Result or self.effects.settle(message.effect):
            self.handle(message, reply)
        elif message.error is not None:  # Worth a report, though whoever caused it has gone.
            self.on_undelivered(message, "stale")

    def handle(self, message: Any, asker: Asker) -> None:
        """Take one step. An override is built from `take_step`, `hold_mail` and `apply`."""
        try:
            step = take_step(self.agent, self.state, message, self.system.clock)
            if asker is not None and is_request(step.action):
                self._check_room_for_request()
        except Refused as refusal:
            if asker is None:
                return self.on_undelivered(message, f"refused: {refusal}")
            return asker.fail(refusal)
        except FAILURES as error:
            died = AgentDied(self.crash(error))
            died.__cause__ = error
            return None if asker is None else asker.fail(died)
        return self.apply(step, asker) if self.journal is None else self.commit(step, asker)

    def commit(self, step: Step, asker: Asker) -> None:
        """Append a step to the journal, and apply it once that has succeeded."""
        assert self.journal is not None
        try:
            writing = self.journal.append(step)
        except Exception as error:
            return self._committed(step, asker, error)
        if writing is not None:
            self.hold_mail(writing, partial(self._committed, step, asker), asker)
        elif self.phase != "dead":
            self.apply(step, asker)
        elif asker is not None and (exit := self.mailbox.closed) is not None:
            asker.fail(AgentDied(exit))  # The journal stopped it, as a run's does when it fails.
        return None

    def hold_mail(
        self,
        work: Awaitable[object],
        then: Callable[[BaseException | None], None] | None = None,
        asker: Asker = None,
    ) -> None:
        """Take no mail until `work` ends. Its error goes to `then`, or else crashes the agent."""

        def ended(done: asyncio.Future[Any]) -> None:
            self.writing = None
            error = asyncio.CancelledError() if done.cancelled() else done.exception()
            if self.phase == "dead":
                return
            if then is not None:
                then(error)
            elif error is not None:
                self.crash(error)
            self.take_mail_again()

        self.mailbox.hold()
        # A future may be shared by a whole batch of steps, so only a task made here is cancelled.
        task = self.system.start_task(work) if asyncio.iscoroutine(work) else None
        self.writing = (task, asker)
        asyncio.ensure_future(task or work).add_done_callback(ended)

    def take_mail_again(self) -> None:
        if self.writing is None and self.phase in ("running", "stopping"):
            self.mailbox.release()

    def apply(
        self, step: Step, asker: Asker = None, issue: Callable[[Directive], None] | None = None
    ) -> None:
        """Publish a recorded step's state, issue its directives, and answer whoever asked."""
        self.is_fresh = False
        previous, self.state = self.state, step.state
        # Comparing states is slow, so it is done only when somebody listens.
        if step.state is not previous and self.system.bus.wants("agent.state_changed"):
            self._announce_change(previous)
        if not step.directives and (asker is None or not is_request(step.action)):
            if asker is not None:  # Most steps end here.
                asker.set(Outcome(step.state, None, step.directives))
            return
        replies = self._issue_all(step.directives, issue or self.issue)
        # Claimed before any exit, which fails every request that is still open.
        askers = self._claim_askers(step.action, asker, replies) if asker or replies else ()
        if (exit := self.pending_exit) is not None:
            self.pending_exit = None
            self.exit(exit)
        for future, reply in askers:
            if reply is not None and reply.error is not None:
                future.fail(reply.error)
            else:
                future.set(Outcome(step.state, reply and reply.value, step.directives))

    def _committed(self, step: Step, asker: Asker, cause: BaseException | None) -> None:
        if cause is None:
            return self.apply(step, asker)
        error = StoreError(f"agent {self.id!r} could not record a step: {summarise(cause)}")
        error.__cause__ = cause
        self.crash(error)
        return None if asker is None else asker.fail(error)

    def _announce_change(self, previous: State) -> None:
        # Arrays refuse to be compared, and a listener must never harm an agent.
        with suppress(Exception):
            if self.state == previous:
                return
        changed = StateChanged(self.id, self.state, self.system.clock.now())
        self.announce("agent.state_changed", changed)

    def _issue_all(
        self, directives: Sequence[Directive], issue: Callable[[Directive], None]
    ) -> list[Reply]:
        if len(directives) > 1:
            directives = sorted(directives, key=lambda directive: isinstance(directive, Stop))
        replies = []
        for directive in directives:
            try:
                issue(directive)
            except Exception as error:
                self.effects.report_at_once(directive, error)
            else:
                if isinstance(directive, Reply):
                    replies.append(directive)
        return replies

    # Replies.

    def _claim_askers(
        self, action: Any, asker: Asker, replies: Sequence[Reply]
    ) -> list[tuple[ActorFuture[Any], Reply | None]]:
        """The asks that a step ends, each with its reply. An unanswered `Request` is left open."""
        claimed: list[tuple[ActorFuture[Any], Reply | None]] = []
        address = action.reply_to if is_request(action) else None
        for reply in replies:
            if reply.to is None or reply.to == address:
                future, asker = asker, None
            else:
                future = self.open_requests.pop(reply.to, None)
            if future is not None:
                claimed.append((future, reply))
        if asker is not None and address is None:
            claimed.append((asker, None))
        elif asker is not None and address is not None:
            self._open_request(address, asker)
        return claimed

    def _check_room_for_request(self) -> None:
        if len(self.open_requests) >= (limit := self.agent.max_outstanding):
            raise LimitReached(f"agent {self.id!r} already has {limit} requests to answer")

    def _open_request(self, address: str, future: ActorFuture[Any]) -> None:
        self.open_requests[address] = future
        home, timeout = self.system.home, self.agent.reply_timeout
        future.when_done(lambda: home.call(lambda: self.open_requests.pop(address, None)))
        if timeout is not None:
            error = TimedOut(f"agent {self.id!r} gave no Reply within {timeout} s")
            timer = self.system.clock.call_later(timeout, lambda: future.fail(error))
            future.when_done(lambda: home.call(timer.cancel))

    # What executors use.

    def issue(self, directive: Directive) -> None:
        self.system.router.route(directive, self)

    def carry_out(self, directive: Directive, work: Callable[[], Awaitable[Any]]) -> None:
        self.effects.start(directive, work)

    def announce(self, type: str, data: Any, channels: tuple[str, ...] | None = None) -> None:
        self.system.bus.announce(
            type,
            data,
            source=self.id,
            tenant=self.scope.tenant,
            run_id=self.scope.run_id,
            agent_path=self.agent_path,
            channels=self.channels if channels is None else channels,
        )

    def report_error(self, message: str) -> None:
        logger(**self.labels).warning("agent reported an error", error=message)
        self.announce("agent.error", AgentError(self.id, message))

    def on_undelivered(self, message: Any, reason: str) -> None:
        if isinstance(message, Result) and message.error is not None:
            failed = type(message.effect.directive).__name__
            self.report_error(f"{failed} failed: {summarise(message.error)}")
        elif not isinstance(message, StoredMail) and not (
            isinstance(message, Result) and self.phase == "dead"
        ):
            content = message.value if isinstance(message, Result | SignalMessage) else message
            report_dead_letter(self, self.id, content, reason)

    # Starting, restarting and ending.

    def begin(self) -> None:
        key = (self.scope.tenant, self.id)
        if key in self.system.agents:
            raise Conflict(f"an agent with the id {self.id!r} is already running")
        first = self.agent.on_start(self.state) if self.is_fresh else (self.state, ())
        state, directives = self.agent.contract.check_result(first)
        if self.reset_on_restart:
            self._initial_state = self.state
        if self.agent.subscriptions:
            self._unsubscribe = subscribe(self, self.agent.subscriptions, self.scope.tenant)
        self.system.agents[key] = self
        self._take_first_step("agent.started", state, directives)

    def restart(self) -> None:
        if self.is_fresh:
            state = self._initial_state if self.reset_on_restart else self.state
            first = self.agent.on_start(state)
        else:
            in_flight = tuple(effect.directive for effect in self.effects if effect.directive)
            first = self.agent.on_restart(self.state, in_flight)
        first = self.agent.contract.check_result(first)
        self.errors, self.phase = 0, "running"
        proceed = partial(self._take_first_step, "agent.restarted", *first)
        if self.is_fresh and self.has_effects and self.effects.cancel_all():
            self.system.start_task(self._after_cancelled(proceed))
        else:
            proceed()

    async def _after_cancelled(self, proceed: Callable[[], None]) -> None:
        """A child that is still ending holds its id, which `on_start` may be about to reuse."""
        await self.effects.wait_for_cancelled()
        if self.phase != "dead":
            proceed()

    def _take_first_step(self, signal: str, state: State, directives: Sequence[Directive]) -> None:
        if self.system.bus.wants(signal):
            self.announce(signal, AgentStarted(self.id, self.name))
        if state is self.state and not directives:
            self.is_fresh = False
        else:
            self.mailbox.hold()
            self.handle(FirstStep(state, directives), None)
        if self.mailbox.held:
            self.take_mail_again()

    def on_failure(self, exception_type: Any, exception_value: Any, traceback: Any) -> None:
        log_error("agent crashed", exception_value, **self.labels)
        self.announce("agent.crashed", Exit(self.id, "crashed", summarise(exception_value)))

    def exit(self, exit: Exit) -> None:
        if self.reset_on_restart or exit.reason != "crashed":
            self.is_fresh = True
            self._cancel_everything(exit)
        super().exit(exit)

    def wind_down(self, exit: Exit) -> Awaitable[object] | None:
        for unsubscribe in self._unsubscribe:
            unsubscribe()
        task, asker = self.writing or (None, None)
        if asker is not None:
            asker.fail(AgentDied(exit))
        if task is not None:
            task.cancel()
            self.effects.wait_on_stop(task)
        return self.effects.wait_for_cancelled() if self._cancel_everything(exit) else None

    def _cancel_everything(self, exit: Exit) -> bool:
        if "open_requests" in vars(self):
            for future in list(self.open_requests.values()):
                future.fail(AgentDied(exit))
        return self.has_effects and self.effects.cancel_all()

    def finish(self, exit: Exit) -> None:
        if self.system.agents.pop((self.scope.tenant, self.id), None) is not None:
            self.announce("agent.stopped", exit)
        super().finish(exit)


def take_step(
    agent: Agent[Any, Any], state: State, message: Any, clock: Clock, reply_to: str | None = None
) -> Step:
    """Do the pure half of a step: turn a message into a state and directives, by `cmd`."""
    contract, settles = agent.contract, None
    if type(message) not in _NOT_ACTIONS:
        action = contract.check_action(message)
    elif isinstance(message, FirstStep):
        return Step(None, message.state, message.directives)
    else:
        settles = message.effect.directive if isinstance(message, Result) else None
        if settles is not None and message.error is not None:
            return _handle_failure(agent, state, settles, message.error)
        action = message.value if message.then is None else message.then(message.value)
        if action is None:
            return Step(None, state, (), settles)
        try:
            action = contract.check_action(action)
        except InvalidInput as error:
            if settles is None:
                raise
            return _handle_failure(agent, state, settles, error)  # Or it would wait for ever.

    if Action in type(action).__mro__:
        action = _stamp(action, clock, reply_to)
    state, first = agent.on_before_cmd(state, action)
    state, directives = contract.check_result(agent.cmd(state, action))
    if first or type(agent).on_after_cmd is not Agent.on_after_cmd:
        last_word = agent.on_after_cmd(state, action, [*first, *directives])
        state, directives = contract.check_result(last_word)
    return Step(action, state, directives, settles)


def _handle_failure(
    agent: Agent[Any, Any], state: State, directive: Directive, error: Exception
) -> Step:
    handled = agent.on_directive_failed(state, directive, error)
    return Step(None, *agent.contract.check_result(handled), directive)


def _stamp(action: Action, clock: Clock, reply_to: str | None) -> Action:
    if is_request(action):
        return action.evolve(at=clock.now(), reply_to=reply_to or new_id("reply"))
    return action.evolve(at=clock.now())
