"""`PoolUpdate` moves workers from available to allocated, busy, resting and available."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from greenroom.actors.server import AgentServer
from greenroom.base.errors import GreenroomError
from greenroom.base.fairness import may_take, reserve_of
from greenroom.base.frozen import FrozenDict, FrozenList
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.directives.builtin import CancelSchedule, Reply, Schedule
from greenroom.directives.directive import Directive
from greenroom.pool.actions import Allocate, Claim, RestEnded, WaitEnded
from greenroom.pool.state import Assignment, PoolState, Rest
from greenroom.pool.status import WorkerMoved


@dataclass(frozen=True, slots=True)
class PoolEvent(Directive):
    """This directive publishes a signal about the pool, to the one tenant that may hear it."""

    type: str
    data: Any
    tenant: str | None = None
    """With none, only the host hears it."""


def publish(event: PoolEvent, manager: AgentServer) -> None:
    manager.system.bus.announce(event.type, event.data, source=manager.id, tenant=event.tenant)


class PoolUpdate:
    """An update is a mutable copy of the state for one step. A refusal drops it."""

    def __init__(self, pool: PoolState, now: float) -> None:
        self.pool = pool
        self.now = now
        self.names = [*pool.names]
        self.available = [*pool.available]
        self.held = dict(pool.held)
        self.resting = dict(pool.resting)
        self.waiting = dict(pool.waiting)
        self.queues = dict(pool.queues)
        self.is_shared = pool.is_shared
        self.directives: list[Directive] = []

    def state(self) -> PoolState:
        return self.pool.evolve(
            names=FrozenList(self.names),
            available=FrozenList(self.available),
            held=FrozenDict(self.held),
            resting=FrozenDict(self.resting),
            waiting=FrozenDict(self.waiting),
            queues=FrozenDict(self.queues),
            is_shared=self.is_shared,
        )

    def held_by(self, ticket: str) -> list[tuple[str, Assignment]]:
        return [
            (name, assignment)
            for name, assignments in self.held.items()
            for assignment in assignments
            if assignment.claim.ticket == ticket
        ]

    # The queue.

    def join_queue(self, request: Allocate) -> None:
        """Answer the request now if it can be, and otherwise leave it waiting."""
        ticket, tenant = request.claim.ticket, request.claim.tenant
        if ticket not in self.waiting:
            self.queues[tenant] = (*self.queues.get(tenant, ()), ticket)
        self.waiting[ticket] = request
        self.is_shared |= tenant != DEFAULT_TENANT
        if request.claim.parent is not None:
            for name, assignment in self.held_by(request.claim.parent):
                if assignment is self.held[name][-1]:
                    self._grant(request, [name])
        self.serve_queue()

    def serve_queue(self) -> None:
        """Give free workers to the tenant that uses the fewest, in the order that it asked.

        A request for three, once its turn has come, holds up later requests for one.
        """
        if not (self.available and self.waiting):
            return
        holders = [assignments[0].claim for assignments in self.held.values()]
        by_session = Counter(map(_session, holders))
        by_tenant = Counter(claim.tenant for claim in holders)
        by_tenant.update(rest.tenant for rest in self.resting.values())
        while self.available and (found := self._next_request(by_tenant, by_session)):
            request, count = found
            if count > len(self.available):
                return  # Or smaller requests would keep it waiting for ever.
            names, self.available = self.available[:count], self.available[count:]
            tenant = request.claim.tenant
            by_tenant[tenant] += count
            by_session[_session(request.claim)] += count
            self.queues[tenant] = self.queues.pop(tenant)
            self._grant(request, names)

    def _next_request(
        self, by_tenant: Counter[str], by_session: Counter[tuple[str, str]]
    ) -> tuple[Allocate, int] | None:
        """Return whose turn it is, and its count. A session at its cap holds nobody else up."""
        cap, free = self.pool.max_per_session, len(self.available)
        reserve = reserve_of(len(self.names)) if self.is_shared else 0
        for tenant in sorted(self.queues, key=by_tenant.__getitem__):
            for ticket in self.queues[tenant]:
                request = self.waiting[ticket]
                if request.claim.is_run and not may_take(by_tenant[tenant], free, reserve):
                    break
                room = cap - by_session[_session(request.claim)] if cap else len(self.names)
                count = request.count if request.wait else min(request.count, room, free)
                if count <= room:
                    return request, count
        return None

    def excess_request(self, asker: Claim) -> str:
        """Return the ticket to refuse when the queue is full: the longest queue's latest."""
        for tenant in sorted(self.queues, key=lambda t: (-len(self.queues[t]), t != asker.tenant)):
            for ticket in reversed(self.queues[tenant]):
                if self.waiting[ticket].claim.parent is None:
                    return ticket
        return asker.ticket

    def answer(
        self, ticket: str, names: list[str] | None = None, error: GreenroomError | None = None
    ) -> None:
        request = self.waiting.pop(ticket)
        tenant = request.claim.tenant
        place = (queue := self.queues[tenant]).index(ticket)
        self.queues[tenant] = queue[:place] + queue[place + 1 :]
        if not self.queues[tenant]:
            del self.queues[tenant]
        if request.timeout is not None:
            self.directives.append(CancelSchedule(f"wait:{ticket}"))
        self.directives.append(Reply(names or [], to=request.reply_to, error=error))

    def _grant(self, request: Allocate, names: list[str]) -> None:
        for name in names:
            self.held[name] = (*self.held.get(name, ()), Assignment(request.claim, self.now))
            self._announce("agent.allocated", name, request.claim)
        self.answer(request.claim.ticket, names)

    # Workers.

    def amend(self, name: str, old: Assignment, new: Assignment) -> None:
        self.held[name] = tuple(
            new if assignment is old else assignment for assignment in self.held[name]
        )

    def promote(self, name: str, task: str) -> None:
        assignment = self.held[name][-1]
        self.amend(
            name,
            assignment,
            replace(assignment, claim=replace(assignment.claim, task=task), since=self.now),
        )

    def end_assignment(self, name: str, ended: Assignment) -> None:
        """A lent worker goes back to its lender, and on to the lender's next waiting child."""
        left = tuple(assignment for assignment in self.held[name] if assignment is not ended)
        if not left:
            self.release(name)
            return
        self.held[name] = left
        self._ended(name, ended)
        lender = left[-1].claim.ticket
        if child := next((r for r in self.waiting.values() if r.claim.parent == lender), None):
            self._grant(child, [name])

    def release(self, name: str, *, rest: bool = True) -> None:
        assignments = self.held.pop(name)
        for assignment in reversed(assignments):
            self._ended(name, assignment)
        if rest and (cooldown := self.pool.cooldown):
            self.resting[name] = Rest(self.now, self.now + cooldown, assignments[0].claim.tenant)
            self.directives.append(rest_timer(name, self.resting[name], cooldown))
        else:
            self.available.append(name)

    def end_rest(self, name: str) -> None:
        del self.resting[name]
        self.available.append(name)
        self.directives.append(CancelSchedule(f"rest:{name}"))

    def _ended(self, name: str, assignment: Assignment) -> None:
        self._announce("agent.released", name, assignment.claim)
        if assignment.watcher is not None:
            self.directives.append(Reply(to=assignment.watcher))

    def _announce(self, type: str, name: str, claim: Claim) -> None:
        moved = WorkerMoved(self.pool.name, name, claim.session, claim.workflow, claim.role)
        self.directives.append(PoolEvent(type, moved, claim.tenant))


def rest_timer(name: str, rest: Rest, delay: float) -> Schedule:
    return Schedule(delay, RestEnded(name=name, until=rest.until), key=f"rest:{name}")


def wait_timer(ticket: str, delay: float) -> Schedule:
    return Schedule(delay, WaitEnded(ticket=ticket), key=f"wait:{ticket}")


def _session(claim: Claim) -> tuple[str, str]:
    return claim.tenant, claim.session
