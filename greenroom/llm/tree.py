"""A run is a tree of conversations, each an actor under the one that delegated to it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

from greenroom.actors.effects import Result
from greenroom.actors.events import AgentStarted
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.server import AgentServer
from greenroom.base.clock import call_later_alone
from greenroom.base.errors import Refused, StoreError
from greenroom.base.frozen import FrozenDict
from greenroom.base.journal import Step
from greenroom.base.limiter import OverBudget
from greenroom.base.log import log_error
from greenroom.base.results import Pause, RunError, RunResult
from greenroom.base.runner import WorkerPool
from greenroom.base.scope import Scope
from greenroom.directives.directive import Directive
from greenroom.llm import facts
from greenroom.llm.budgets import Meter, budget_error
from greenroom.llm.conversation import (
    BLANK,
    Conversation,
    ConversationState,
    Proceed,
    closing_facts,
    first_state,
    fold,
)
from greenroom.llm.middleware import prepare
from greenroom.llm.output import OutputType
from greenroom.llm.services import ConversationContext, Recorder, Services, spend
from greenroom.llm.tool_access import ToolResolver
from greenroom.models.messages import Message
from greenroom.registry.definition import Definition
from greenroom.registry.tool_names import TASK
from greenroom.supervision.spec import ChildSpec
from greenroom.supervision.supervisor import DynamicSupervisor

RunPhase = Literal["working", "draining", "stopping", "suspended"]
"""Where a run stands in this process. It only ever moves down this list.

working:   all goes on as usual.
draining:  no request or tool starts. It is suspended once that cuts no unrepeatable call short.
stopping:  it is being ended for good, and each conversation records its end.
suspended: it is left as its journal has it, so conversations stop and record nothing.
"""

CANCELLED = RunError("cancelled", "it was cancelled")
_REVOKED = RunError("cancelled", "its worker was taken back by the pool")


@dataclass(kw_only=True, eq=False)
class ConversationTree:
    """The tree holds one run's conversations. It starts them, finds them by path and stops them."""

    services: Services
    recorder: Recorder
    scope: Scope
    request: facts.RunStarted
    resolver: ToolResolver
    meter: Meter
    output_type: OutputType | None
    pool: WorkerPool | None
    earlier_runs: Callable[[], AsyncIterator[Sequence[facts.Entry]]]
    """Gives the journals of the session's earlier runs, newest first."""
    collect_input: Callable[[], asyncio.Future[None] | None] = lambda: None
    """Has the answers and messages in the store delivered, or returns `None` if there are none."""
    session_history: Sequence[Message] = ()
    phase: RunPhase = "working"
    root: "ConversationServer | None" = None
    conversations: dict[str, "ConversationServer"] = field(default_factory=dict)
    _stop_reason: RunError = CANCELLED
    _too_late: list[str] = field(default_factory=list)
    """The ids of messages that came when nobody was left to read them."""
    _task: asyncio.Task[None] | None = None
    _namesakes: Counter[str] = field(default_factory=Counter)

    async def work(self) -> None:
        """Go on until there is an answer, a failure, or nothing to do but wait for a person."""
        if self.is_active:
            # In a task of its own, so that stopping it can never interrupt the caller.
            task = self._task = self.services.supervisor.system.start_task(self._answer_prompt())
            await asyncio.wait([task])
            self._task = None
            if task.cancelled():
                self.stop(CANCELLED)
            elif isinstance(error := task.exception(), StoreError):
                raise error
            elif isinstance(error, OverBudget):
                self.stop(budget_error(error))
            elif error is not None:
                log_error("run failed", error, tenant=self.scope.tenant, run=self.scope.run_id)
                self.stop(RunError("internal", f"{type(error).__name__} was raised; see the log"))
        if not self.is_active and self.root is not None and self.root.state.finished is None:
            self.root.abort(self._stop_reason)
            await self.root.ended

    async def _answer_prompt(self) -> None:
        await self.converse(self.root or await self.add(self._first_agent(), self.request.prompt))

    def _first_agent(self) -> Definition:
        """A hand-off in an earlier turn of the session still holds."""
        asked = self.request.definitions[0]
        holder = self.session_history[-1].agent if self.session_history else None
        return self.resolver.handoff_targets(asked).get(holder, asked) if holder else asked

    async def converse(self, server: "ConversationServer") -> "ConversationServer":
        """Work on a conversation, through its hand-offs. Returns the one that ended or waits."""
        while (finished := await server.advance()) is not None and finished.handed_to is not None:
            server = await self._continue(server, self.resolver.definitions[finished.handed_to])
        return server

    async def _continue(
        self, ended: "ConversationServer", definition: Definition
    ) -> "ConversationServer":
        prompt, call_id = ended.started.prompt, ended.started.call_id
        return await self.add(definition, prompt, ended.parent, call_id, continues=ended.path)

    async def add(
        self,
        definition: Definition,
        prompt: Message,
        parent: "ConversationServer | None" = None,
        call_id: str | None = None,
        **more: Any,
    ) -> "ConversationServer":
        """Record a new conversation, or raise `OverBudget`. `more` are fields of its first fact."""
        meter, depth = (parent.meter, parent.meter.depth + 1) if parent else (self.meter, 0)
        meter.check_agent(depth)
        if (limiter := self.services.limiter) is not None:
            tenant = self.scope.tenant
            if (deepest := limiter.max_depth(tenant)) is not None and depth > deepest:
                raise OverBudget(f"tenant {tenant!r}", "depth", deepest)
            await spend(self.recorder, limiter.take(tenant, "agents"))
        toolset = self.resolver.toolset(definition, is_child=parent is not None)
        above = parent.path if parent else None
        started = facts.ConversationStarted(
            definition, prompt, toolset.names, above, call_id, missing_tools=toolset.missing, **more
        )
        if self.services.middleware or toolset.instructions:
            history = self._history_of(started)
            started = await prepare(self.services.middleware, self.scope, started, toolset, history)
        meter.check_agent(depth)  # A sibling may have taken the last place meanwhile.
        server = self._make_server(self._new_path(above, definition.name), started)
        self.recorder.record(server.path, started)
        server.emit_declared("start")
        if toolset.missing and definition.path and self.request.tools is None:
            self.services.report_missing(definition.path, toolset.missing)
        for notice in toolset.notices:
            self.resolver.environment.warn(notice)
        return server

    def restore(self, entries: Iterable[facts.Entry]) -> None:
        """Come to where the journal left off, with all that was spent."""
        last_seen: dict[Meter, facts.Entry] = {}
        for entry in entries:
            if entry.agent_path is None:
                if isinstance(entry.fact, facts.MessageReceived):
                    self._too_late.append(entry.fact.id)
                continue
            if isinstance(entry.fact, facts.ConversationStarted):
                self._make_server(entry.agent_path, entry.fact)
            server = self.conversations[entry.agent_path]
            if isinstance(entry.fact, facts.ConversationFact):
                server.replay(entry.fact)
            if isinstance(entry.fact, facts.ModelReplied | facts.ReplyDiscarded):
                server.meter.count(requests=min(entry.fact.usage.requests, 1))
                server.meter.charge(entry.fact.usage.of_model(entry.fact.model))
            _count_time(server.meter, entry, last_seen)

    async def deliver(
        self,
        answers: Iterable[facts.PauseAnswered],
        messages: Iterable[tuple[str | None, facts.MessageReceived]],
    ) -> None:
        """Pass on what people have said. Whatever is not recorded now stays in the store."""
        paths = {pause.id: pause.agent_path for pause in self.pauses()}
        for answer in answers:
            if answer.pause_id in paths and self.phase != "suspended":
                await self.conversations[paths[answer.pause_id]].take(answer)
        for path, fact in messages:
            if self.phase == "suspended" or not await self._deliver_message(path, fact):
                return  # So that messages stay in order.

    async def _deliver_message(self, path: str | None, fact: facts.MessageReceived) -> bool:
        addressee = server = self.conversations.get(path or "", self.root)
        while server is not None and server.state.finished is not None:
            if (next_in_line := server.successor or server.parent) is None:
                break
            server = next_in_line
        if server is not None and addressee is not None and server.depth < addressee.depth:
            fact = replace(fact, message=_forwarded(fact.message, addressee.path))
        if server is not None and server.state.finished is None:
            return await server.take(fact)
        if self.is_active and (server is None or server.state.finished.handed_to is not None):
            return False  # The conversation that is about to start will ask for it.
        if self.is_active and server is not None and server.state.finished.status == "completed":
            try:  # It raced with the answer, so the same agent goes on.
                return await (await self._continue(server, server.definition)).take(fact)
            except StoreError:
                raise
            except Exception as error:  # From a budget or middleware. The answer stands.
                log_error(
                    "message not read", error, tenant=self.scope.tenant, run=self.scope.run_id
                )
        self.recorder.record(None, fact)
        self._too_late.append(fact.id)
        return True

    @property
    def has_work(self) -> bool:
        """Whether `work` should be called again, as when input came while the run came to rest."""
        if (root := self.root) is None or root.state.finished is not None:
            return False
        reached = [root]
        for server in reached:
            if not (self.is_active and server.state.is_waiting):
                return True
            calls = (each.call.id for each in server.state.open_calls)
            reached += filter(None, map(server.sub_agents.get, calls))
        return False

    def pauses(self) -> tuple[Pause, ...]:
        return tuple(pause for each in self.conversations.values() for pause in each.state.pauses)

    def result(self) -> RunResult[Any]:
        root = self.root
        result = partial(
            RunResult,
            str(self.scope.run_id),
            usage=self.meter.usage,
            agent=None if root is None else root.name,
            warnings=self._warnings(),
        )
        if root is not None and root.state.finished is None:
            last = root.state.messages[-1]
            has_replied = last.role == "assistant" and not last.tool_calls and not self.output_type
            return result("waiting", last.text if has_replied else None, pauses=self.pauses())
        if root is None or (finished := root.state.finished).handed_to is not None:
            reason = self._stop_reason
            return result("cancelled" if reason.kind == "cancelled" else "failed", error=reason)
        sources = tuple(root.state.sources) if finished.error is None else ()
        return result(finished.status, finished.output, finished.error, sources=sources)

    def _warnings(self) -> tuple[RunError, ...]:
        warnings, unread = list[RunError](), list(self._too_late)
        for server in self.conversations.values():
            warnings += server.state.warnings
            if server.state.inbox and server.successor is None:
                unread += (each.id for each in server.state.inbox if not each.is_result)
        return (*warnings, *(RunError("unread", f"message {id} was never read") for id in unread))

    # Its phases.

    @property
    def is_active(self) -> bool:
        return self.phase in ("working", "draining")

    def drain(self) -> None:
        """Suspend as soon as that leaves no call's outcome unknown, and start nothing meanwhile."""
        if self.is_active:
            self.phase = "draining"
            if not any(each.has_unrepeatable_work for each in self.conversations.values()):
                self.suspend()

    def stop(self, reason: RunError) -> None:
        if self.is_active:
            self.phase, self._stop_reason = "stopping", reason
            self._interrupt()

    def suspend(self) -> None:
        self.phase = "suspended"
        self._interrupt()

    def close(self) -> None:
        """Stop the actors that wait for a person, and free the histories without the collector."""
        self.phase = "suspended"
        if self.root is not None:
            self.root.abort(CANCELLED)
        for server in self.conversations.values():
            server.ended.when_done(server.forget) if server.phase == "dead" else server.forget()
        self.conversations.clear()
        self.root, self.session_history, self.collect_input = None, (), lambda: None

    def _interrupt(self) -> None:
        # Between two calls of `work` the run's last entry may be on its way to the store.
        if self._task is not None:
            if self.root is not None:
                self.root.abort(self._stop_reason)
            self._task.cancel()

    def _history_of(self, started: facts.ConversationStarted) -> Sequence[Message]:
        """The earlier messages that a conversation starts with."""
        if started.continues is not None:
            return self.conversations[started.continues].state.messages
        return started.history if started.parent else (*self.session_history, *self.request.history)

    def _make_server(self, path: str, started: facts.ConversationStarted) -> "ConversationServer":
        parent = None if started.parent is None else self.conversations[started.parent]
        history = self._history_of(started)
        predecessor = self.conversations.get(started.continues or "")
        state = first_state(started, history, predecessor.state if predecessor else None)
        server = self.conversations[path] = ConversationServer(self, path, parent, started, state)
        server.meter.count(agents=1)
        if predecessor is not None:
            predecessor.successor = server
        if parent is None:
            self.root = server
        else:
            parent.sub_agents[started.call_id] = server
        return server

    def _new_path(self, parent: str | None, name: str) -> str:
        """`lead/clerk`, then `lead/clerk#2`."""
        path = first = name if parent is None else f"{parent}/{name}"
        while path in self.conversations:
            self._namesakes[first] += 1
            path = f"{first}#{self._namesakes[first] + 1}"
        return path


@dataclass(frozen=True, slots=True)
class _Aborted(Exit):
    """This is the exit of a conversation cut short, with the reason that its end records."""

    error: RunError = CANCELLED


_CONVERSATION = Conversation()


class ConversationServer(AgentServer):
    """This actor owns one conversation's state, and writes its facts to the run's journal.

    The journal never holds it up. An executor that acts on the world waits until it is saved.
    """

    state: ConversationState
    child_supervisor: DynamicSupervisor | None = None
    """Supervises its sub-agents, from the first one on."""
    successor: "ConversationServer | None" = None
    """The conversation that has taken its place."""
    _seat: Any = None
    _next_step: asyncio.Event | None = None
    _at_rest: asyncio.Future[None] | None = None

    def __init__(
        self,
        tree: ConversationTree,
        path: str,
        parent: "ConversationServer | None",
        started: facts.ConversationStarted,
        state: ConversationState,
    ) -> None:
        system, id = tree.services.supervisor.system, f"{tree.scope.run_id}/{path}"
        super().__init__(system, _CONVERSATION, id, tree.scope, state)
        self.tree, self.parent, self.started, self.journal = tree, parent, started, self
        self.path = self.agent_path = path
        self.definition = started.definition
        self.sub_agents: dict[str | None, ConversationServer] = {}
        """By the id of the call that started each."""
        self._inherited_calls: set[str] = set()
        above, self.depth = (parent.meter, parent.depth + 1) if parent else (tree.meter, 0)
        self.meter: Meter = Meter(f"agent {path!r}", self.definition.budget, above, self.depth)

    @property
    def name(self) -> str:
        return self.definition.name

    @cached_property
    def context(self) -> ConversationContext:
        tree = self.tree
        toolset = tree.resolver.toolset(self.definition, is_child=self.parent is not None)
        return ConversationContext(
            services=tree.services,
            recorder=tree.recorder,
            scope=tree.scope,
            request=tree.request,
            path=self.path,
            definition=self.definition,
            system=self.started.system,
            # Never more than it started with, even if the process that resumes it has more.
            toolset=toolset.limited_to(self.started.tools, self.started.delegates),
            meter=self.meter,
            output_type=None if self.parent else tree.output_type,
        )

    @property
    def has_unrepeatable_work(self) -> bool:
        """Whether stopping now would leave a call's outcome unknown."""
        return not self.state.is_parked and any(
            each.phase == "started" and not self.context.toolset.may_repeat(each.call.name)
            for each in self.state.open_calls
        )

    # Working.

    async def advance(self) -> facts.ConversationFinished | None:
        """Work until the conversation ends, or return `None` when it has to wait for a person."""
        if self.state.finished is None:
            try:
                if (pool := self.tree.pool) is None:
                    await self._run_in_time()
                else:
                    above, revoke = self.parent and self.parent._seat, partial(self.abort, _REVOKED)
                    if self.parent is None:
                        self.tree.recorder.set_queued(is_queued=True)
                    async with pool.seat(self.scope, self.path, above, revoke) as self._seat:
                        if self.parent is None:
                            self.tree.recorder.set_queued(is_queued=False)
                        await self._run_in_time()
            except asyncio.CancelledError:
                self.abort(CANCELLED)
                raise
            except Refused as refusal:  # By the pool or the supervisor.
                self.abort(RunError("unavailable", str(refusal), retryable=True))
                await self.ended
        finished: facts.ConversationFinished | None = self.state.finished
        return finished

    async def _run_in_time(self) -> None:
        clock, deadline = self.system.clock, None
        # An ancestor keeps its own time, so only the root looks at the run's.
        meters = (self.meter,) if self.parent else (self.meter, self.tree.meter)
        if timed := [meter for meter in meters if meter.budget.seconds is not None]:
            tightest = min(timed, key=Meter.seconds_left)
            expire = partial(self._run_out_of_time, tightest)
            if (left := tightest.seconds_left()) <= 0:
                expire()
            else:
                deadline = call_later_alone(clock, left, expire)
        began = clock.now()
        try:
            if self.phase != "dead":
                if self.supervisor is None:
                    self._start_under_supervisor()
                self._at_rest = self.system.home.loop.create_future()
                self.proceed()
                await self._at_rest
        except asyncio.CancelledError:
            self.abort(CANCELLED)
            raise
        finally:
            if deadline is not None:
                deadline.cancel()
            if self.phase == "dead":
                await self.ended  # Its seat is not free until its tools have stopped.
            for meter in meters:
                meter.seconds += clock.now() - began

    def _start_under_supervisor(self) -> None:
        supervisor = self.tree.services.supervisor
        if (parent := self.parent) is not None:
            parent.child_supervisor = parent.child_supervisor or supervisor.branch(parent.id)
            supervisor = parent.child_supervisor
        supervisor.start_child(ChildSpec(self, self.scope.tenant, "transient"))

    def proceed(self) -> None:
        """Have the actor issue what is due. The mailbox calls `AgentServer.receive` with this."""
        self.mailbox.hand_over(Proceed(), None, "reserved")

    async def take(self, fact: facts.ConversationFact) -> bool:
        """Give it a fact from outside, and wake it. Returns whether it was there to record that."""
        taken: ActorFuture[Any] = ActorFuture()
        try:
            self.mailbox.hand_over(fact, taken, "reserved")
            await taken
        except AgentDied:
            return False
        # One that has parked is set to work again by its parent's call.
        above: ConversationServer | None = self
        while above is not None and above.state.is_parked:
            above = above.parent
        if above is not None and above is not self:
            above.proceed()
        return True

    async def until(self, condition: Callable[[ConversationState], object]) -> None:
        while not condition(self.state):
            self._next_step = self._next_step or asyncio.Event()
            await self._next_step.wait()

    def report_rest(self) -> None:
        """End the wait in `advance`: the conversation has parked, or ended."""
        if self._at_rest is not None and not self._at_rest.done():
            self._at_rest.set_result(None)

    # What its executors use.

    async def until_saved(self) -> None:
        """Wait for the journal, since no side effect starts before its cause is recorded."""
        if (saving := self.tree.recorder.saved()) is not None:
            await asyncio.shield(saving)  # Other runs may wait for the same commit.
        await self.tree.recorder.confirm()  # The process may have been paused since.

    async def halt(self) -> None:
        """Give no result, and wait to be stopped. The run's next owner issues the directive."""
        await asyncio.Event().wait()

    def deliver(self, directive: Directive, fact: facts.ConversationFact) -> None:
        """Give the result of a directive that needed no waiting."""
        self.effects.deliver(Result(self.effects.reserve(directive), fact))

    # Its journal and signals.

    def append(self, step: Step) -> None:
        """It is its own actor's `journal`: it passes each new fact to the run's, the `recorder`."""
        if step.state is not self.state and isinstance(step.action, facts.ConversationFact):
            self._record(step.action)
        if self._next_step is not None:
            self._next_step.set()
            self._next_step = None

    def replay(self, fact: facts.ConversationFact) -> None:
        """Take a step that the journal has already, before the actor starts."""
        self.state = fold(self.state, fact)
        if isinstance(fact, facts.ToolStarted) and fact.tool != TASK:
            self._inherited_calls.add(fact.call_id)

    def _record(self, fact: facts.ConversationFact) -> None:
        tree = self.tree
        if type(fact) is not facts.ConversationFinished:
            tree.recorder.record(self.path, fact)
            if tree.phase == "draining":
                self.system.home.loop.call_soon(tree.drain)
            return
        tree.recorder.record(self.path, replace(fact, usage=self.meter.usage))
        if fact.status != "completed":
            self.emit_declared("error", error=fact.error)
        elif fact.handed_to is None:
            self.emit_declared("complete", output=fact.output)

    def emit_declared(self, event: str, **details: Any) -> None:
        """Send the signals that the definition declares for `start`, `complete` or `error`."""
        for type in self.definition.signals_on(event):
            self.broadcast(type, FrozenDict(agent=self.name, **details))

    def broadcast(self, type: str, data: Any) -> None:
        self.tree.recorder.signal(self.path, type, data, self.definition.channels.broadcast_to)

    def announce(self, type: str, data: Any, channels: tuple[str, ...] | None = None) -> None:
        if type == "agent.crashed":
            self.tree.recorder.signal(self.path, type, data)
        # Its facts tell of each change of state, without repeating the whole history.
        elif type not in ("agent.restarted", "agent.state_changed"):
            super().announce(type, data, channels)

    def restart(self) -> None:
        self.tree.recorder.signal(self.path, "agent.restarted", AgentStarted(self.id, self.name))
        super().restart()

    # Ending.

    def abort(self, reason: RunError) -> None:
        """Stop now. It records its end once its tools and sub-agents have stopped."""
        if self.phase != "dead" and self.state.finished is None:
            exit = _Aborted(self.id, "stopped" if self.state.is_parked else "killed", "", reason)
            if isinstance(self.supervisor, DynamicSupervisor):
                self.supervisor.terminate_child(self.scope.tenant, self.id, exit)
            else:  # It was restored, or waits for a pool's worker, and has not started.
                self.terminate(exit)

    def _run_out_of_time(self, meter: Meter) -> None:
        self.abort(budget_error(OverBudget(meter.owner, "seconds", meter.budget.seconds or 0)))

    def wind_down(self, exit: Exit) -> Any:
        # All at once, or a deep one could start a tool meanwhile. Recursion could fill the stack.
        below = [self]
        for each in below:
            below += (child for child in each.sub_agents.values() if child.phase != "dead")
        for each in below[:0:-1]:
            each.abort(CANCELLED)
        for child in self.sub_agents.values():
            if child.phase == "dead":
                self.effects.wait_on_stop(child.ended)
        return super().wind_down(exit)

    def finish(self, exit: Exit) -> None:
        if self.state.finished is None and self.tree.phase != "suspended":
            why = f"its actor ended ({exit.reason}); see the log"  # The detail may hold a secret.
            reason = exit.error if isinstance(exit, _Aborted) else RunError("crashed", why, True)
            # While the run goes on, a pause must not stay open with nobody to take its answer.
            pauses = self.state.pauses if self.parent and self.tree.is_active else ()
            withdrawn = [facts.PauseAnswered(pause.id, "expired") for pause in pauses]
            for fact in (*withdrawn, *closing_facts(self.state, reason, self._inherited_calls)):
                self._record(fact)
                self.state = fold(self.state, fact)
        super().finish(Exit(exit.id, exit.reason, exit.detail))
        self.report_rest()

    def forget(self) -> None:
        """Break the cycles that it is in, so that the run is freed without the collector."""
        self.state, self.journal, self.sub_agents = BLANK, None, {}
        for name in ("tree", "context", "started", "effects"):
            vars(self).pop(name, None)
        for actor in filter(None, (self, self.child_supervisor)):
            actor.mailbox.let_go()


def _forwarded(message: Message, addressee: str) -> Message:
    parts = (message.content,) if isinstance(message.content, str) else message.content
    return Message.user([f"[This was sent to {addressee}, which had already ended.]", *parts])


def _count_time(
    meter: Meter | None, entry: facts.Entry, last_seen: dict[Meter, facts.Entry]
) -> None:
    """The time between two owners was spent waiting, for a person or a restart, and is free."""
    while meter is not None:
        before = last_seen.get(meter)
        if before and before.sequence // facts.CLAIM_SPAN == entry.sequence // facts.CLAIM_SPAN:
            meter.seconds += entry.timestamp - before.timestamp
        last_seen[meter] = entry
        meter = meter.parent
