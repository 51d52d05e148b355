"""A run: the tree of conversations that answers one request."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from greenroom.base.errors import StoreError
from greenroom.base.limiter import OverBudget
from greenroom.base.results import Pause, RunError, RunResult
from greenroom.base.runner import Seating
from greenroom.base.scope import Scope
from greenroom.base.text import well_formed
from greenroom.llm import facts
from greenroom.llm.budgets import Meter, budget_error
from greenroom.llm.middleware import AgentSetup
from greenroom.llm.node import CANCELLED, Node
from greenroom.llm.output import OutputType
from greenroom.llm.services import Recorder, Services
from greenroom.llm.state import ConversationState, fold
from greenroom.llm.tool_access import Catalogue, Outfit
from greenroom.models.messages import Message
from greenroom.registry.definition import Definition


@dataclass(kw_only=True, eq=False)
class Tree:
    services: Services
    recorder: Recorder
    scope: Scope
    request: facts.RunStarted
    catalogue: Catalogue
    meter: Meter
    output_type: OutputType | None
    pool: Seating | None
    session_history: Sequence[Message] = ()
    is_suspended: bool = False
    """Set when the run is left for another process, so stopping it must record nothing."""
    on_winding_down: Callable[[], object] | None = None
    """Once this is set no request or tool starts, and it is called whenever a call ends."""
    root: Node | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    _namesakes: Counter[str] = field(default_factory=Counter)
    _failure: RunError | None = None

    @property
    def seconds_worked(self) -> float:
        return 0.0 if self.root is None else self.root.seconds_worked

    @property
    def has_unrepeatable_work(self) -> bool:
        return any(node.has_unrepeatable_work for node in self.nodes.values())

    async def spend(self, spending: Awaitable[None]) -> None:
        """A tenant's budget is counted in the store, whose failure must not end the run."""
        try:
            await spending
        except StoreError as error:
            self.recorder.fail(error)
            raise

    async def work(self) -> None:
        """Go on until there is an answer, a failure, or nothing to do but wait for a person."""
        try:
            root = self.root or await self.begin(self.request.definitions[0], self.request.prompt)
        except OverBudget as error:
            self._failure = budget_error(error)
        else:
            await root.converse()

    async def begin(
        self,
        definition: Definition,
        prompt: Message,
        parent: Node | None = None,
        call_id: str | None = None,
        description: str = "",
    ) -> Node:
        """Add a conversation, or raise `OverBudget`."""
        meter, depth = (parent.meter, parent.meter.depth + 1) if parent else (self.meter, 0)
        meter.check_agent(depth)
        if (limiter := self.services.limiter) is not None:
            tenant = self.scope.tenant
            if (deepest := limiter.max_depth(tenant)) is not None and depth > deepest:
                raise OverBudget(f"tenant {tenant!r}", "depth", deepest)
            await self.spend(limiter.take(tenant, "agents"))
        outfit = self.catalogue.outfit(definition, is_child=parent is not None)
        above = parent.path if parent else None
        started = facts.ConversationStarted(
            definition, prompt, outfit.names, above, call_id, description, outfit.missing
        )
        if self.services.middleware:
            started = await self._prepared(started, outfit)
        meter.check_agent(depth)  # A sibling may have taken the last place meanwhile.
        node = self._add(self._new_path(above, definition.name), started)
        self.recorder.record(node.path, started)
        node.announce("start")
        if outfit.missing and definition.path and self.request.tools is None:
            self.services.report_missing(definition.path, outfit.missing)
        return node

    async def _prepared(
        self, started: facts.ConversationStarted, outfit: Outfit
    ) -> facts.ConversationStarted:
        setup = AgentSetup(
            scope=self.scope,
            definition=started.definition,
            prompt=started.prompt,
            parent=started.parent,
            tools=started.tools,
            delegates=tuple(outfit.delegates),
        )
        for middleware in self.services.middleware:
            setup = await middleware.prepare(setup)
        kept = outfit.limited_to(setup.tools, setup.delegates)
        is_narrowed = len(kept.delegates) < len(outfit.delegates)
        return replace(
            started,
            tools=kept.names,
            instructions=well_formed(setup.instructions),
            delegates=tuple(kept.delegates) if is_narrowed else None,
        )

    def answer(self, answers: Iterable[facts.PauseAnswered]) -> None:
        paths = {pause.id: pause.agent_path for pause in self.pauses()}
        for answer in answers:
            if answer.pause_id in paths:
                self.nodes[paths[answer.pause_id]].record(answer)

    def abort(self, reason: RunError) -> None:
        """Stop every conversation now, or a deep one could start a tool before it heard."""
        for node in self.nodes.values():
            node.abort(reason if node is self.root else CANCELLED)

    def close(self, reason: RunError) -> None:
        if self.root is None:
            self._failure = self._failure or reason
        else:
            self.root.close(reason)

    def pauses(self) -> tuple[Pause, ...]:
        calls = (each for node in self.nodes.values() for each in node.state.calls)
        return tuple(each.pause for each in calls if each.phase == "paused")

    def result(self) -> RunResult[Any]:
        run_id, usage = str(self.scope.run_id), self.meter.usage
        if self.root is None:
            assert self._failure is not None
            status: Any = "cancelled" if self._failure.kind == "cancelled" else "failed"
            return RunResult(run_id, status, error=self._failure)
        if (finished := self.root.state.finished) is None:
            return RunResult(run_id, "waiting", usage=usage, pauses=self.pauses())
        sources = tuple(self.root.state.sources) if finished.error is None else ()
        return RunResult(
            run_id, finished.status, finished.output, finished.error, usage, (), sources
        )

    def dissolve(self) -> None:
        """Undo its cycles, so that its histories are freed now and not at the next collection."""
        for node in self.nodes.values():
            node.children.clear()
        self.nodes.clear()
        self.root, self.is_suspended = None, True

    def restore(self, entries: Iterable[facts.Entry]) -> None:
        """Come to where the journal left off, with all that was spent."""
        last_seen: dict[Node, facts.Entry] = {}
        for entry in entries:
            fact = entry.fact
            if entry.agent_path is None:
                continue
            if isinstance(fact, facts.ConversationStarted):
                self._add(entry.agent_path, fact)
            node = self.nodes[entry.agent_path]
            if isinstance(fact, facts.ConversationFact):
                node.state = fold(node.state, fact)
            if isinstance(fact, facts.ModelReplied):
                node.meter.count(requests=1)
                node.meter.charge(fact.usage.of_model(fact.model))
                node.call_ids.update(call.id for call in fact.message.tool_calls)
            _count_time(node, entry, last_seen)

    def _add(self, path: str, started: facts.ConversationStarted) -> Node:
        parent = None if started.parent is None else self.nodes[started.parent]
        history = () if parent else (*self.session_history, *self.request.history)
        node = Node(self, path, parent, started, ConversationState.opening(history, started.prompt))
        node.meter.count(agents=1)
        self.nodes[path] = node
        if parent is None:
            self.root = node
        else:
            parent.children[started.call_id] = node
        return node

    def _new_path(self, parent: str | None, name: str) -> str:
        """`lead/clerk`, then `lead/clerk#2`."""
        path = first = name if parent is None else f"{parent}/{name}"
        while path in self.nodes:
            self._namesakes[first] += 1
            path = f"{first}#{self._namesakes[first] + 1}"
        return path


def _count_time(node: Node | None, entry: facts.Entry, last_seen: dict[Node, facts.Entry]) -> None:
    """The time between two owners was spent waiting, for a person or a restart, and is free."""
    while node is not None:
        before = last_seen.get(node)
        if before and before.sequence // facts.CLAIM_SPAN == entry.sequence // facts.CLAIM_SPAN:
            node.seconds_worked += entry.timestamp - before.timestamp
        last_seen[node] = entry
        node = node.parent
