"""One conversation's place in a run. It outlasts its actor, which lives only while it works."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from greenroom.actors.events import AgentStarted
from greenroom.actors.exits import Exit
from greenroom.actors.server import AgentServer
from greenroom.base.errors import Refused
from greenroom.base.frozen import FrozenDict
from greenroom.base.journal import Step
from greenroom.base.limiter import OverBudget
from greenroom.base.results import RunError
from greenroom.llm import facts
from greenroom.llm.budgets import Meter, budget_error
from greenroom.llm.conversation import AskModel, CallTool, Conversation
from greenroom.llm.state import ConversationState, fold
from greenroom.llm.tool_access import Outfit
from greenroom.supervision.spec import ChildSpec

if TYPE_CHECKING:
    from greenroom.llm.tree import Tree

CANCELLED = RunError("cancelled", "it was cancelled")
_REVOKED = RunError("cancelled", "its worker was taken back by the pool")


class Node:
    def __init__(
        self,
        tree: "Tree",
        path: str,
        parent: "Node | None",
        started: facts.ConversationStarted,
        state: ConversationState,
    ) -> None:
        self.tree = tree
        self.path = path
        self.parent = parent
        self.definition = started.definition
        self.state = state
        """Ahead of the actor's, which changes only once a step is safe in the journal."""
        self.children: dict[str | None, Node] = {}
        """By the id of the call that started each."""
        above, depth = (parent.meter, parent.meter.depth + 1) if parent else (tree.meter, 0)
        self.meter: Meter = Meter(f"agent {path!r}", self.definition.budget, above, depth)
        self.seconds_worked = 0.0
        self.call_ids = {call.id for message in state.messages for call in message.tool_calls}
        self.system = started.system
        self._granted, self._delegates = started.tools, started.delegates
        self._seat: Any = None
        self._server: AgentServer | None = None
        self._abort_reason: RunError | None = None

    @cached_property
    def outfit(self) -> Outfit:
        """Never more than it started with, even if the process that resumes it has more."""
        outfit = self.tree.catalogue.outfit(self.definition, is_child=self.parent is not None)
        if outfit.names == self._granted and self._delegates is None:
            return outfit
        return outfit.limited_to(self._granted, self._delegates)

    @property
    def has_unrepeatable_work(self) -> bool:
        """Whether stopping now would leave a call's outcome unknown."""
        return self._server is not None and any(
            each.phase == "started" and not self.may_repeat(each.call.name)
            for each in self.state.calls
        )

    def may_repeat(self, tool: str) -> bool:
        return tool not in self.outfit.tools or self.outfit.tools[tool].idempotent

    async def converse(self) -> facts.ConversationFinished | None:
        """Work until the conversation ends, or return `None` when it has to wait for a person."""
        if self.state.finished is None:
            try:
                await self._work_in_a_seat()
            except asyncio.CancelledError:
                self.close(self._abort_reason or CANCELLED)
                raise
            except Refused as refusal:  # By the pool or the supervisor.
                self.close(RunError("unavailable", str(refusal), retryable=True))
        finished: facts.ConversationFinished | None = self.state.finished
        return finished

    def abort(self, reason: RunError) -> None:
        self._abort_reason = self._abort_reason or reason
        if self._server is not None:
            self._server.kill()

    def close(self, reason: RunError) -> None:
        """Give each open call below and here its result, and each conversation its end."""
        if self.tree.is_suspended:
            return
        unfinished = [self] if self.state.finished is None else []
        for node in unfinished:  # Not by recursion, which a deep tree would exhaust.
            unfinished += (each for each in node.children.values() if each.state.finished is None)
        for node in reversed(unfinished):
            node._finish(reason if node is self else CANCELLED)

    def record(self, fact: facts.ConversationFact) -> None:
        """Take a step while the actor is not running."""
        self.append(Step(fact, fold(self.state, fact), ()))

    def announce(self, event: str, **details: Any) -> None:
        """Send the signals that the definition declares for `start`, `complete` or `error`."""
        for type in self.definition.signals_on(event):
            self.broadcast(type, FrozenDict(agent=self.definition.name, **details))

    def broadcast(self, type: str, data: Any) -> None:
        self.tree.recorder.signal(self.path, type, data, self.definition.channels.broadcast_to)

    def append(self, step: Step) -> Awaitable[object] | None:
        """The actor's journal."""
        self.state, fact = step.state, step.action
        if isinstance(fact, facts.ConversationFinished):
            fact = replace(fact, usage=self.meter.usage)
        if fact is not None:
            self.tree.recorder.record(self.path, fact)
        if isinstance(fact, facts.ConversationFinished):
            if fact.status == "completed":
                self.announce("complete", output=fact.output)
            else:
                self.announce("error", error=fact.error)
        if self.tree.on_winding_down is not None and isinstance(fact, facts.ToolFinished):
            self.tree.on_winding_down()
        # Facts are committed in order, so only a step that acts on the world has to wait.
        if any(isinstance(directive, AskModel | CallTool) for directive in step.directives):
            return self.tree.recorder.saved()
        return None

    def _finish(self, reason: RunError) -> None:
        for each in self.state.open_calls:
            why = "cancelled before it finished." if each.phase == "started" else "cancelled."
            self.record(facts.failed_call(each.call.id, each.call.name, why, "cancelled"))
        status: Any = "cancelled" if reason.kind == "cancelled" else "failed"
        self.record(facts.ConversationFinished(status, error=reason))

    async def _work_in_a_seat(self) -> None:
        if (pool := self.tree.pool) is None:
            return await self._work()
        above = self.parent and self.parent._seat
        revoke = partial(self.abort, _REVOKED)
        async with pool.seat(self.tree.scope, self.path, above, revoke) as self._seat:
            return await self._work()

    async def _work(self) -> None:
        supervisor = self.tree.services.supervisor
        clock = supervisor.system.clock
        began, deadline = clock.now(), None
        if (tightest := self._tightest_time_budget()) is not None:
            assert tightest.budget.seconds is not None
            late = budget_error(OverBudget(tightest.owner, "seconds", tightest.budget.seconds))
            if (left := tightest.budget.seconds - self.seconds_worked) <= 0:
                return self.close(late)
            deadline = clock.call_later(left, partial(self.abort, late))
        server = self._server = ConversationServer(self)
        try:
            supervisor.start_child(ChildSpec(server, self.tree.scope.tenant, "transient"))
            try:
                exit = await server.ended
            finally:
                server.kill()
                await server.ended
        finally:
            self._server = None
            self.seconds_worked += clock.now() - began
            if deadline is not None:
                deadline.cancel()
        if self._abort_reason is not None or not self.state.is_waiting:
            why = f"its actor ended ({exit.reason}); see the log"  # The detail may hold a secret.
            self.close(self._abort_reason or RunError("crashed", why, retryable=True))
        return None

    def _tightest_time_budget(self) -> Meter | None:
        """An ancestor keeps its own time, so only the root looks at the run's."""
        meters = (self.meter,) if self.parent else (self.meter, self.tree.meter)
        timed = [meter for meter in meters if meter.budget.seconds is not None]
        return min(timed, key=lambda meter: meter.budget.seconds or 0, default=None)


class ConversationServer(AgentServer):
    def __init__(self, node: Node) -> None:
        scope, system = node.tree.scope, node.tree.services.supervisor.system
        super().__init__(system, Conversation(), f"{scope.run_id}/{node.path}", scope, node.state)
        self.node = self.journal = node
        self.agent_path, self._name = node.path, node.definition.name

    @property
    def name(self) -> str:
        return self._name

    def finish(self, exit: Exit) -> None:
        super().finish(exit)
        del self.node, self.journal  # An actor is in a cycle, which must not keep the run alive.

    def restart(self) -> None:
        restarted = AgentStarted(self.id, self.name)
        self.node.tree.recorder.signal(self.agent_path, "agent.restarted", restarted)
        super().restart()

    def announce(self, type: str, data: Any, channels: tuple[str, ...] | None = None) -> None:
        if type == "agent.crashed":
            self.node.tree.recorder.signal(self.agent_path, type, data)
        # Its facts tell of each change of state, without repeating the whole history.
        elif type not in ("agent.restarted", "agent.state_changed"):
            super().announce(type, data, channels)
