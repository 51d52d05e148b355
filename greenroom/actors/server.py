"""The actor that runs an agent.

A step is always: `cmd`; append to the journal; publish the state; carry out the directives in
order, `Stop` last; reply. So no side effect starts before its cause is recorded.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from typing import Any

from greenroom.actors.actor import FAILURES, PYKKA_MESSAGES, LoopActor
from greenroom.actors.agent import Agent
from greenroom.actors.effects import Effect, Effects, Result
from greenroom.actors.events import AgentError, AgentStarted, DeadLetter, StateChanged
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.hearing import listen
from greenroom.actors.replies import OpenRequests, answer
from greenroom.actors.state import Request, State
from greenroom.actors.steps import Heard, Hook, take_step
from greenroom.actors.system import ActorSystem
from greenroom.base.errors import Conflict, Refused, StoreError, summarise
from greenroom.base.journal import Journal, Step
from greenroom.base.log import log_error, logger
from greenroom.base.scope import Scope
from greenroom.directives.builtin import Reply, Stop
from greenroom.directives.directive import Directive


class AgentServer(LoopActor):
    # Defaults live on the class, so an agent that never needs them does not pay for them.
    journal: Journal | None = None
    agent_path: str | None = None
    reset_on_restart = False
    errors = 0
    pending_exit: Exit | None = None
    """Set by a directive, and acted on once the step's other directives are done."""
    _last_exit: Exit | None = None
    _recording: ActorFuture[Any] | None = None
    _unsubscribe: Sequence[Callable[[], None]] = ()

    def __init__(
        self, system: ActorSystem, agent: Agent[Any, Any], id: str, scope: Scope, state: State
    ) -> None:
        super().__init__(system, id, agent.mailbox_size)
        self.agent = agent
        self.scope = scope
        self.state = self._initial_state = state
        self.channels = tuple(agent.channels)

    @cached_property
    def effects(self) -> Effects:
        return Effects(self)

    @cached_property
    def requests(self) -> OpenRequests:
        return OpenRequests(self, {})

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

    def carry_out(self, directive: Directive, work: Callable[[], Awaitable[Any]]) -> None:
        self.effects.start(directive, work)

    def report_error(self, message: str) -> None:
        logger(**self.labels).warning("agent reported an error", error=message)
        self.announce("agent.error", AgentError(self.id, message))

    # A step.

    def receive(self, message: Any, reply: ActorFuture[Any] | None) -> None:
        if isinstance(message, PYKKA_MESSAGES):
            return super().receive(message, reply)
        if isinstance(message, Result) and not self._settle(message.effect):
            return None
        try:
            step = take_step(self.agent, self.state, message, self.system.clock)
            if reply is not None and Request in type(step.action).__mro__:
                self.requests.check_room()
        except Refused as refusal:
            if reply is None:
                return self.on_undelivered(message, f"refused: {refusal}")
            return reply.fail(refusal)
        except FAILURES as error:
            exit = self.crash(error)
            died = AgentDied(exit)
            died.__cause__ = error
            return None if reply is None else reply.fail(died)
        return self._record(step, reply)

    def _settle(self, effect: Effect) -> bool:
        return effect.key is None or self.effects.settle(effect)

    def _record(self, step: Step, reply: ActorFuture[Any] | None) -> None:
        try:
            recording = None if self.journal is None else self.journal.append(step)
        except Exception as error:
            return self._not_recorded(error, reply)
        if recording is None:
            return self._commit(step, reply)
        self.mailbox.hold()
        self._recording = reply
        return asyncio.ensure_future(recording).add_done_callback(
            partial(self._recorded, step, reply)
        )

    def _recorded(
        self, step: Step, reply: ActorFuture[Any] | None, recording: asyncio.Future[object]
    ) -> None:
        self._recording = None
        error = asyncio.CancelledError() if recording.cancelled() else recording.exception()
        if self.phase == "dead":
            return
        if error is None:
            self._commit(step, reply)
        else:
            self._not_recorded(error, reply)
        if self.phase in ("running", "stopping"):
            self.mailbox.release()

    def _not_recorded(self, cause: BaseException, reply: ActorFuture[Any] | None) -> None:
        error = StoreError(f"agent {self.id!r} could not record a step: {summarise(cause)}")
        error.__cause__ = cause
        self.crash(error)
        if reply is not None:
            reply.fail(error)

    def _commit(self, step: Step, asker: ActorFuture[Any] | None) -> None:
        self._set_state(step.state)
        if asker is not None and Request in type(step.action).__mro__:
            self.requests.open(step.action.reply_to, asker)
        replies = self._carry_out_all(step.directives)
        waiting = [(self.requests.futures.get(reply.to or ""), reply) for reply in replies]
        if asker is not None:
            direct = next((reply for reply in replies if reply.to is None), None)
            if direct is not None or Request not in type(step.action).__mro__:
                waiting.append((asker, direct))
        # Waking an asker takes a turn of the loop, so it still finds the agent stopped.
        for future, reply in waiting:
            if future is not None:
                answer(future, reply, step.state, step.directives)
        if (exit := self.pending_exit) is not None:
            self.pending_exit = None
            self.exit(exit)

    def _set_state(self, state: State) -> None:
        previous, self.state = self.state, state
        # Comparing states is slow, so it comes last, and only when somebody listens.
        wanted = state is not previous and self.system.bus.wants("agent.state_changed")
        if wanted and state != previous:
            changed = StateChanged(self.id, state, self.system.clock.now())
            self.announce("agent.state_changed", changed)

    def _carry_out_all(self, directives: Sequence[Directive]) -> list[Reply]:
        if len(directives) > 1:
            directives = sorted(directives, key=lambda directive: isinstance(directive, Stop))
        replies = []
        for directive in directives:
            try:
                self.system.router.route(directive, self)
            except Exception as error:
                self.mailbox.post(Result(Effect(directive), error=error), lane="reserved")
            if isinstance(directive, Reply):
                replies.append(directive)
        return replies

    # Its life.

    def begin(self) -> None:
        key = (self.scope.tenant, self.id)
        if key in self.system.agents:
            raise Conflict(f"an agent with the id {self.id!r} is already running")
        first = self._first_step()
        if self.agent.subscriptions:
            self._unsubscribe = listen(self)
        self.system.agents[key] = self
        self.announce("agent.started", AgentStarted(self.id, self.name))
        self._take_first(first)

    def restart(self) -> None:
        assert self._last_exit is not None
        if self.reset_on_restart or self._last_exit.reason != "crashed":
            self._cancel_everything(self._last_exit)
            first = self._first_step()
        else:
            in_flight = tuple(effect.directive for effect in self.effects if effect.directive)
            first = self.agent.contract.check_result(self.agent.on_restart(self.state, in_flight))
        self.errors = 0
        self.announce("agent.restarted", AgentStarted(self.id, self.name))
        self._take_first(first)
        super().restart()

    def _first_step(self) -> tuple[State, Sequence[Directive]]:
        state = self._initial_state if self.reset_on_restart else self.state
        return self.agent.contract.check_result(self.agent.on_start(state))

    def _take_first(self, result: tuple[State, Sequence[Directive]]) -> None:
        if result[0] is not self.state or result[1]:
            self.mailbox.hand_over(Hook(lambda _: result), None, "urgent")

    def on_failure(self, exception_type: Any, exception_value: Any, traceback: Any) -> None:
        log_error("agent crashed", exception_value, **self.labels)
        self.announce("agent.crashed", Exit(self.id, "crashed", summarise(exception_value)))

    def exit(self, exit: Exit) -> None:
        self._last_exit = exit
        if self.reset_on_restart or exit.reason != "crashed":
            self._cancel_everything(exit)
        super().exit(exit)

    def on_undelivered(self, message: Any, reason: str) -> None:
        if isinstance(message, Result) and message.error is not None:
            failed = type(message.effect.directive).__name__
            self.report_error(f"{failed} failed: {summarise(message.error)}")
        elif isinstance(message, Heard) and message.value.type == "dead_letter":
            return
        elif not isinstance(message, Result | Hook) or self.phase != "dead":
            content = message.value if isinstance(message, Result | Heard) else message
            self.announce("dead_letter", DeadLetter(self.id, type(content).__name__, reason))

    def wind_down(self, exit: Exit) -> Awaitable[object] | None:
        for unsubscribe in self._unsubscribe:
            unsubscribe()
        if self._recording is not None:
            self._recording.fail(AgentDied(exit))
        return self.effects.wait_for_cancelled() if self._cancel_everything(exit) else None

    def _cancel_everything(self, exit: Exit) -> bool:
        if "requests" in vars(self):
            self.requests.fail_all(exit)
        return "effects" in vars(self) and self.effects.cancel_all()

    def finish(self, exit: Exit) -> None:
        del self.system.agents[self.scope.tenant, self.id]
        self.announce("agent.stopped", exit)
        super().finish(exit)
