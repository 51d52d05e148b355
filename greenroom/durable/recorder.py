"""The recorder turns a durable agent's step into one change to the store."""

from collections import Counter
from collections.abc import Sequence

from greenroom.actors.state import State, is_request
from greenroom.base.errors import InvalidInput, NotFound, Refused
from greenroom.base.ids import new_id
from greenroom.base.journal import Step
from greenroom.base.scope import check_name
from greenroom.directives.builtin import (
    CancelSchedule,
    Emit,
    Error,
    Monitor,
    Reply,
    Spawn,
    Stop,
    StopChild,
    Tell,
)
from greenroom.directives.directive import Directive
from greenroom.durable.codec import Kind
from greenroom.durable.context import DurableContext
from greenroom.durable.outcomes import REPLY_PREFIX, dump_outcome
from greenroom.durable.pending import PendingDirectives
from greenroom.store.agents.ledger import check_kind, check_room
from greenroom.store.agents.records import (
    Address,
    Change,
    OutgoingMessage,
    Record,
    Snapshot,
    StoredMessage,
)


class Recorder:
    """This keeps one agent's pending directives, and decides which of a step's are issued."""

    def __init__(self, context: DurableContext, kind: Kind, tenant: str) -> None:
        self.pending = PendingDirectives(kind, context.runs.planner)
        self.verdicts: dict[int, Refused | None] = {}
        """By `id`, the last step's directives not to be carried out: refused, or done already."""
        self._context, self._kind, self._tenant = context, kind, tenant

    def change(
        self,
        step: Step,
        consumed: StoredMessage | None,
        refusal: Refused | None,
        outbox: Sequence[OutgoingMessage] = (),
    ) -> Change:
        """Raises `InvalidInput`, with nothing changed, if the state or a reply cannot be stored."""
        state = self._kind.dump_state(step.state)
        outcomes = _outcomes(step, consumed, refusal)
        self.pending.settle(step.settles)
        for directive in step.directives:
            try:
                self._note(directive)
            except Refused as error:
                self.verdicts[id(directive)] = error
                self.pending.add_by_name(directive)  # Until the agent has been told.
        if any(isinstance(each, Stop) for each in step.directives):
            self.pending.clear()
        return self._change(state, consumed, outcomes, outbox)

    async def outbox(self, step: Step) -> Sequence[OutgoingMessage]:
        """Return the messages that a step sends. Call it before `change` if it has directives."""
        self.verdicts = {}
        tells = [each for each in step.directives if isinstance(each, Tell)]
        return await self._outgoing(tells) if tells else ()

    def requeue(self, to: Address, state: State, directive: Directive, action: object) -> Change:
        """A directive's result becomes a message, which is kept until it has been handled."""
        message = StoredMessage(new_id("message"), self._kind.dump_action(action))
        stored = self._kind.dump_state(state)
        self.pending.settle(directive)
        return self._change(stored, None, {}, [OutgoingMessage(to, self._kind.name, message)])

    def _change(
        self,
        state: str,
        consumed: StoredMessage | None,
        outcomes: dict[str, str],
        outbox: Sequence[OutgoingMessage],
    ) -> Change:
        snapshot, due_at = Snapshot(state, self.pending.dump()), self.pending.due_at
        return Change(snapshot, self._kind.version, due_at, consumed, outcomes, outbox)

    def _note(self, directive: Directive) -> None:
        if (error := self.verdicts.get(id(directive))) is not None:
            raise error
        if isinstance(directive, Spawn | StopChild | Monitor):
            raise InvalidInput(
                f"a durable agent cannot issue {type(directive).__name__}, which would not outlive "
                "its process; use Tell(id, action, agent=) to reach another durable agent"
            )
        if isinstance(directive, CancelSchedule):
            self.pending.cancel_timer(directive.key)
        elif not isinstance(directive, Emit | Error | Reply | Stop | Tell):
            self.pending.add(directive, self._context.runs.system.clock.now())

    async def _outgoing(self, tells: list[Tell]) -> list[OutgoingMessage]:
        context, outbox = self._context, []
        candidates = {}
        for tell in tells:
            try:
                check_name("an id", tell.id)
            except InvalidInput as error:
                self.verdicts[id(tell)] = error
                continue
            if tell.agent is not None or not context.is_plain(Address(self._tenant, tell.id)):
                candidates[id(tell)] = (tell, Address(self._tenant, tell.id))
        addresses = {address for _, address in candidates.values()}
        records = await context.ledger.backend.read(
            lambda rows: {a: rows.record(a) for a in addresses}
        )
        added: Counter[Address] = Counter()
        for tell, address in candidates.values():
            record = records[address]
            try:
                if (agent := tell.agent or (record.kind if record else None)) is None:
                    raise NotFound(f"there is no agent with the id {tell.id!r}; give agent=")
                kind = context.kinds.find(agent)
                record = records[address] = record or Record(kind.name)
                check_kind(address, record, kind.name)
                check_room(address, record.waiting + added[address], kind.agent.mailbox_size)
                outbox.append(context.outgoing(kind, address, tell.action, None))
                added[address] += 1
                self.verdicts[id(tell)] = None
            except Refused as error:
                self.verdicts[id(tell)] = error
        return outbox


def _outcomes(
    step: Step, consumed: StoredMessage | None, refusal: Refused | None
) -> dict[str, str]:
    outcomes: dict[str, str] = {}
    for reply in step.directives:
        if not isinstance(reply, Reply):
            continue
        if reply.to is None and consumed is not None:
            outcomes.setdefault(consumed.id, dump_outcome(reply.value, reply.error))
        elif isinstance(reply.to, str) and reply.to.startswith(REPLY_PREFIX):
            id = reply.to.removeprefix(REPLY_PREFIX)
            outcomes.setdefault(id, dump_outcome(reply.value, reply.error))
    if consumed is not None and not is_request(step.action):
        outcomes.setdefault(consumed.id, dump_outcome(error=refusal))
    return outcomes
