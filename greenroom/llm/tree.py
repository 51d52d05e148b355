"""A run is a tree of conversations, each an actor under the one that delegated to it."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

from greenroom.actors.events import AgentStarted
from greenroom.actors.exits import Exit
from greenroom.actors.server import AgentServer
from greenroom.base.errors import Refused, StoreError
from greenroom.base.frozen import FrozenDict
from greenroom.base.journal import Step
from greenroom.base.limiter import OverBudget
from greenroom.base.log import log_error
from greenroom.base.results import Pause, RunError, RunResult
from greenroom.base.runner import Seating
from greenroom.base.scope import Scope
from greenroom.llm import facts
from greenroom.llm.budgets import Meter, budget_error
from greenroom.llm.conversation import (
    Conversation,
    ConversationState,
    Proceed,
    closing_facts,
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
    """The conversations of one run. It starts them, finds them by path, and stops them all."""

    services: Services
    recorder: Recorder
    scope: Scope
    request: facts.RunStarted
    resolver: ToolResolver
    meter: Meter
    output_type: OutputType | None
    pool: Seating | None
    session_history: Sequence[Message] = ()
    phase: RunPhase = "working"
    root: "ConversationServer | None" = None
    conversations: dict[str, "ConversationServer"] = field(default_factory=dict)
    _stop_reason: RunError = CANCELLED
    _task: asyncio.Task[None] | None = None
    _namesakes: Counter[str] = field(default_factory=Counter)

    async def work(self) -> None:
        """Go on until there is an answer, a failure, or nothing to do but wait for a person."""
        if self.is_active:
            # In a task of its own, so that stopping it can never interrupt the caller.
            task = self._task = self.services.supervisor.system.start_task(self._work())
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

    async def _work(self) -> None:
        root = self.root or await self.add(self.request.definitions[0], self.request.prompt)
        await root.work()

    async def add(
        self,
        definition: Definition,
        prompt: Message,
        parent: "ConversationServer | None" = None,
        call_id: str | None = None,
        description: str = "",
    ) -> "ConversationServer":
        """Record a new conversation, or raise `OverBudget`."""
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
            definition, prompt, toolset.names, above, call_id, description, toolset.missing
        )
        if self.services.middleware or toolset.instructions:
            started = await prepare(self.services.middleware, self.scope, started, toolset)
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
                continue
            if isinstance(entry.fact, facts.ConversationStarted):
                self._make_server(entry.agent_path, entry.fact)
            server = self.conversations[entry.agent_path]
            if isinstance(entry.fact, facts.ConversationFact):
                server.replay(entry.fact)
            _count_time(server, entry, last_seen)

    def answer(self, answers: Iterable[facts.PauseAnswered]) -> None:
        paths = {pause.id: pause.agent_path for pause in self.pauses()}
        for answer in answers:
            if answer.pause_id in paths:
                self.conversations[paths[answer.pause_id]].send(answer)

    def pauses(self) -> tuple[Pause, ...]:
        calls = (each for server in self.conversations.values() for each in server.state.calls)
        return tuple(each.pause for each in calls if each.phase == "paused")

    def result(self) -> RunResult[Any]:
        run_id, usage = str(self.scope.run_id), self.meter.usage
        if self.root is None:
            status: Any = "cancelled" if self._stop_reason.kind == "cancelled" else "failed"
            return RunResult(run_id, status, error=self._stop_reason)
        if (finished := self.root.state.finished) is None:
            return RunResult(run_id, "waiting", usage=usage, pauses=self.pauses())
        sources = tuple(self.root.state.sources) if finished.error is None else ()
        output, error = finished.output, finished.error
        return RunResult(run_id, finished.status, output, error, usage, sources=sources)

    @property
    def seconds_worked(self) -> float:
        return 0.0 if self.root is None else self.root.meter.seconds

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
        self.root, self.session_history = None, ()

    dissolve = close

    def _interrupt(self) -> None:
        # Between two calls of `work` the run's last entry may be on its way to the store.
        if self._task is not None:
            if self.root is not None:
                self.root.abort(self._stop_reason)
            self._task.cancel()

    def _make_server(self, path: str, started: facts.ConversationStarted) -> "ConversationServer":
        parent = None if started.parent is None else self.conversations[started.parent]
        history = () if parent else (*self.session_history, *self.request.history)
        state = ConversationState.opening(history, started.prompt, is_parked=True)
        server = self.conversations[path] = ConversationServer(self, path, parent, started, state)
        server.meter.count(agents=1)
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
    """The exit of a conversation that was cut short, with the reason that its end records."""

    error: RunError = CANCELLED


_CONVERSATION = Conversation()
_FORGOTTEN = ConversationState.model_construct()


class ConversationServer(AgentServer):
    """The actor that owns one conversation's state, and writes its facts to the run's journal.

    The journal never holds it up. An executor that acts on the world waits until it is saved.
    """

    state: ConversationState
    child_supervisor: DynamicSupervisor | None = None
    """Supervises its sub-agents, from the first one on."""
    _seat: Any = None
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
        above, depth = (parent.meter, parent.meter.depth + 1) if parent else (tree.meter, 0)
        self.meter: Meter = Meter(f"agent {path!r}", self.definition.budget, above, depth)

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

    async def work(self) -> facts.ConversationFinished | None:
        """Work until the conversation ends, or return `None` when it has to wait for a person."""
        if self.state.finished is None:
            try:
                if (pool := self.tree.pool) is None:
                    await self._work()
                else:
                    above, revoke = self.parent and self.parent._seat, partial(self.abort, _REVOKED)
                    async with pool.seat(self.scope, self.path, above, revoke) as self._seat:
                        await self._work()
            except asyncio.CancelledError:
                self.abort(CANCELLED)
                raise
            except Refused as refusal:  # By the pool or the supervisor.
                self.abort(RunError("unavailable", str(refusal), retryable=True))
                await self.ended
        finished: facts.ConversationFinished | None = self.state.finished
        return finished

    async def _work(self) -> None:
        clock, deadline = self.system.clock, None
        # An ancestor keeps its own time, so only the root looks at the run's.
        meters = (self.meter,) if self.parent else (self.meter, self.tree.meter)
        if limits := [(m.budget.seconds, m.owner) for m in meters if m.budget.seconds is not None]:
            seconds, owner = min(limits)
            expire = partial(self._run_out_of_time, owner, seconds)
            if (left := seconds - self.meter.seconds) <= 0:
                expire()
            else:
                deadline = clock.call_later(left, expire)
        began = clock.now()
        try:
            if self.phase != "dead":
                if self.supervisor is None:
                    self._start()
                self._at_rest = self.system.home.loop.create_future()
                self.send(Proceed())
                await self._at_rest
        except asyncio.CancelledError:
            self.abort(CANCELLED)
            raise
        finally:
            if deadline is not None:
                deadline.cancel()
            if self.phase == "dead":
                await self.ended  # Its seat is not free until its tools have stopped.
            self.meter.seconds += clock.now() - began

    def _start(self) -> None:
        supervisor = self.tree.services.supervisor
        if (parent := self.parent) is not None:
            parent.child_supervisor = parent.child_supervisor or supervisor.branch(parent.id)
            supervisor = parent.child_supervisor
        supervisor.start_child(ChildSpec(self, self.scope.tenant, "transient"))

    def send(self, action: facts.ConversationFact | Proceed) -> None:
        self.mailbox.hand_over(action, None, "reserved")

    def report_rest(self) -> None:
        """End the wait in `work`: the conversation has parked, or ended."""
        if self._at_rest is not None and not self._at_rest.done():
            self._at_rest.set_result(None)

    # Its journal and signals.

    def append(self, step: Step) -> None:
        if step.action is not None and type(step.action) is not Proceed:
            self._record(step.action)

    def replay(self, fact: facts.ConversationFact) -> None:
        """Take a step that the journal has already, before the actor starts."""
        self.state = fold(self.state, fact)
        if isinstance(fact, facts.ToolStarted) and fact.tool != TASK:
            self._inherited_calls.add(fact.call_id)
        elif isinstance(fact, facts.ModelReplied):
            self.meter.count(requests=1)
            self.meter.charge(fact.usage.of_model(fact.model))

    def _record(self, fact: facts.ConversationFact) -> None:
        tree = self.tree
        if type(fact) is not facts.ConversationFinished:
            tree.recorder.record(self.path, fact)
            if tree.phase == "draining":
                self.system.home.loop.call_soon(tree.drain)
            return
        tree.recorder.record(self.path, replace(fact, usage=self.meter.usage))
        if fact.status == "completed":
            self.emit_declared("complete", output=fact.output)
        else:
            self.emit_declared("error", error=fact.error)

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

    def _run_out_of_time(self, owner: str, seconds: float) -> None:
        self.abort(budget_error(OverBudget(owner, "seconds", seconds)))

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
            for fact in closing_facts(self.state, reason, self._inherited_calls):
                self._record(fact)
                self.state = fold(self.state, fact)
        super().finish(Exit(exit.id, exit.reason, exit.detail))
        self.report_rest()

    def forget(self) -> None:
        """An actor is in a cycle, which must not keep the run's history and signals alive."""
        self.state = _FORGOTTEN
        for name in ("tree", "context", "started"):
            vars(self).pop(name, None)


def _count_time(
    server: ConversationServer | None, entry: facts.Entry, last_seen: dict[Meter, facts.Entry]
) -> None:
    """The time between two owners was spent waiting, for a person or a restart, and is free."""
    while server is not None:
        before = last_seen.get(server.meter)
        if before and before.sequence // facts.CLAIM_SPAN == entry.sequence // facts.CLAIM_SPAN:
            server.meter.seconds += entry.timestamp - before.timestamp
        last_seen[server.meter] = entry
        server = server.parent
