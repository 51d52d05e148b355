"""The actor that runs an agent. A step's two halves are in steps.py and commit.py."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from typing import Any

from greenroom.actors.actor import FAILURES, PYKKA_MESSAGES, LoopActor
from greenroom.actors.agent import Agent
from greenroom.actors.commit import Recording, commit
from greenroom.actors.effects import Effects, Result
from greenroom.actors.events import AgentError, AgentStarted
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.replies import OpenRequests
from greenroom.actors.state import State, is_request
from greenroom.actors.steps import Heard, take_step
from greenroom.actors.subscriptions import listen, report_dead_letter
from greenroom.actors.system import ActorSystem
from greenroom.base.errors import Conflict, Refused, summarise
from greenroom.base.journal import Journal, Step
from greenroom.base.log import log_error, logger
from greenroom.base.scope import Scope
from greenroom.directives.directive import Directive


class AgentServer(LoopActor):
    # Defaults live on the class, so an agent that never needs them does not pay for them.
    journal: Journal | None = None
    agent_path: str | None = None
    reset_on_restart = False
    errors = 0
    pending_exit: Exit | None = None
    """Set by a directive, and acted on once the step's other directives are done."""
    recording: Recording | None = None
    is_fresh = False
    """Whether `on_start` has yet to take effect, so that a restart must begin with it."""
    depth = 0
    """How many `Spawn`s lie between it and an agent that the host started."""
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
        return Effects(self)

    @property
    def has_effects(self) -> bool:
        return "effects" in vars(self)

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

    def issue(self, directive: Directive) -> None:
        self.system.router.route(directive, self)

    def carry_out(self, directive: Directive, work: Callable[[], Awaitable[Any]]) -> None:
        self.effects.start(directive, work)

    def report_error(self, message: str) -> None:
        logger(**self.labels).warning("agent reported an error", error=message)
        self.announce("agent.error", AgentError(self.id, message))

    def receive(self, message: Any, reply: ActorFuture[Any] | None) -> None:
        if type(message) in PYKKA_MESSAGES:
            return super().receive(message, reply)
        if type(message) is Result and not self.effects.settle(message.effect):
            # A failure is still worth a report, though whoever caused it has gone.
            return None if message.error is None else self.on_undelivered(message, "stale")
        try:
            step = take_step(self.agent, self.state, message, self.system.clock)
            if reply is not None and is_request(step.action):
                self.requests.check_room()
        except Refused as refusal:
            if reply is None:
                return self.on_undelivered(message, f"refused: {refusal}")
            return reply.fail(refusal)
        except FAILURES as error:
            died = AgentDied(self.crash(error))
            died.__cause__ = error
            return None if reply is None else reply.fail(died)
        return commit(self, step, reply)

    def take_mail_again(self) -> None:
        if self.recording is None and self.phase in ("running", "stopping"):
            self.mailbox.release()

    def on_undelivered(self, message: Any, reason: str) -> None:
        if isinstance(message, Result) and message.error is not None:
            failed = type(message.effect.directive).__name__
            self.report_error(f"{failed} failed: {summarise(message.error)}")
        elif not isinstance(message, Result) or self.phase != "dead":
            content = message.value if isinstance(message, Result | Heard) else message
            report_dead_letter(self, self.id, content, reason)

    def begin(self) -> None:
        key = (self.scope.tenant, self.id)
        if key in self.system.agents:
            raise Conflict(f"an agent with the id {self.id!r} is already running")
        first = self.agent.contract.check_result(self.agent.on_start(self.state))
        if self.reset_on_restart:
            self._initial_state = self.state
        if self.agent.subscriptions:
            self._unsubscribe = listen(self)
        self.system.agents[key] = self
        self._take_first_step("agent.started", *first, is_fresh=True)

    def restart(self) -> None:
        if self.is_fresh:
            state = self._initial_state if self.reset_on_restart else self.state
            first = self.agent.on_start(state)
        else:
            in_flight = tuple(effect.directive for effect in self.effects if effect.directive)
            first = self.agent.on_restart(self.state, in_flight)
        first = self.agent.contract.check_result(first)
        self.errors, self.phase = 0, "running"
        proceed = partial(self._take_first_step, "agent.restarted", *first, self.is_fresh)
        if self.is_fresh and self.has_effects and self.effects.cancel_all():
            self.system.start_task(self._after_leftovers(proceed))
        else:
            proceed()

    async def _after_leftovers(self, proceed: Callable[[], None]) -> None:
        """A child that is still ending holds its id, which `on_start` may be about to reuse."""
        await self.effects.wait_for_cancelled()
        if self.phase != "dead":
            proceed()

    def _take_first_step(
        self, signal_type: str, state: State, directives: Sequence[Directive], is_fresh: bool
    ) -> None:
        if self.system.bus.wants(signal_type):
            self.announce(signal_type, AgentStarted(self.id, self.name))
        self.is_fresh = False
        if state is not self.state or directives:
            self.is_fresh = is_fresh
            self.mailbox.hold()
            commit(self, Step(None, state, directives), None)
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
        if self.recording is not None:
            self.recording.abandon(exit)
        return self.effects.wait_for_cancelled() if self._cancel_everything(exit) else None

    def _cancel_everything(self, exit: Exit) -> bool:
        if "requests" in vars(self):
            self.requests.fail_all(exit)
        return self.has_effects and self.effects.cancel_all()

    def finish(self, exit: Exit) -> None:
        del self.system.agents[self.scope.tenant, self.id]
        self.announce("agent.stopped", exit)
        super().finish(exit)
