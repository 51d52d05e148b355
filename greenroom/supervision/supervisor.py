"""A supervisor is an actor that starts children on demand, and restarts those that fail.

A fresh start waits until what was cancelled has ended, so `on_start` can reuse its children's ids.

A stopping supervisor tells all its children before it waits for any, and restarts none.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any

from greenroom.actors.actor import FAILURES, LoopActor
from greenroom.actors.exits import Exit
from greenroom.actors.system import ActorSystem
from greenroom.base.clock import Timer
from greenroom.base.errors import Conflict, LimitReached, NotFound, Refused, summarise
from greenroom.base.log import log_error, logger
from greenroom.supervision.policy import RestartPolicy, should_restart
from greenroom.supervision.spec import Child, ChildCounts, ChildInfo, ChildSpec


@dataclass(slots=True)
class _Capacity:
    """This counts the children of a supervisor and its branches, against their limit."""

    owner: str
    limit: int | None
    used: int = 0


@dataclass(slots=True, eq=False)
class _Slot:
    """This is a child's place, which it holds until it has ended for good."""

    supervisor: "DynamicSupervisor"
    spec: ChildSpec
    recent_restarts: Sequence[float] = ()
    restarts: int = 0
    timer: Timer | None = None

    def report_exit(self, exit: Exit) -> None:
        # Not mail: a child that is not coming back must be dead by the time its step ends.
        self.supervisor.child_exited(self, exit)

    def vacate(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
        del self.supervisor.slots[self.spec.tenant, self.spec.child.id]
        self.supervisor._capacity.used -= 1


class DynamicSupervisor(LoopActor):
    """This is a one-for-one supervisor: a child's failure touches no sibling.

    Every agent starts through `start_child`, and a reference stops one through `stop_child`.
    Code on the loop calls the methods, and a `SupervisorRef` sends the same calls as messages.
    """

    def __init__(
        self, system: ActorSystem, id: str, policy: RestartPolicy, max_children: int | None
    ) -> None:
        # Each message has a caller waiting for it, which is bound enough.
        super().__init__(system, id, mailbox_size=1_000_000)
        self.slots: dict[tuple[str, str], _Slot] = {}
        self._policy = policy
        self._capacity = _Capacity(id, max_children)
        self._failing = False

    @property
    def _is_open(self) -> bool:
        return self.phase == "running" and not self._failing

    def on_receive(self, message: Callable[[], Any]) -> Any:
        return message()

    def branch(self, id: str) -> "DynamicSupervisor":
        """A supervisor for a child's own children. They count towards this one's limit."""
        branch = DynamicSupervisor(self.system, id, self._policy, None)
        branch._capacity = self._capacity
        return branch

    def start_child(self, spec: ChildSpec) -> None:
        child, key, capacity = spec.child, (spec.tenant, spec.child.id), self._capacity
        if not self._is_open:
            raise Refused(f"supervisor {self.id!r} is stopping, so it starts no more children")
        if key in self.slots:
            raise Conflict(f"an agent with the id {child.id!r} is already running")
        if capacity.limit is not None and capacity.used >= capacity.limit:
            raise LimitReached(f"supervisor {capacity.owner!r} has its {capacity.limit} children")
        capacity.used += 1
        slot = self.slots[key] = _Slot(self, spec)
        child.supervisor, child.report_exit = self, slot.report_exit
        child.ended.when_done(slot.vacate)
        try:
            child.begin()
        except FAILURES:
            child.ended.forget(slot.vacate)
            child.supervisor = child.report_exit = None
            slot.vacate()
            raise

    def stop_child(self, child: Child, *, now: bool = False) -> None:
        """End a child for good, whatever its `restart`: after its queued mail, unless `now`."""
        child.kill() if now else child.stop()

    def terminate_child(self, tenant: str, id: str, exit: Exit | None = None) -> Child:
        """Find a child and stop it or, given its `exit`, end it with that at once."""
        if (slot := self.slots.get((tenant, id))) is None:
            raise NotFound(f"supervisor {self.id!r} has no child {id!r}")
        child = slot.spec.child
        self.stop_child(child) if exit is None else child.terminate(exit)
        return child

    def which_children(self) -> tuple[ChildInfo, ...]:
        by_parent: dict[Child | None, list[_Slot]] = {}
        for slot in self.slots.values():
            by_parent.setdefault(slot.spec.parent, []).append(slot)
        return tuple(_describe(slot, by_parent) for slot in by_parent.get(None, ()))

    def count_children(self) -> ChildCounts:
        phases = [slot.spec.child.phase for slot in self.slots.values()]
        return ChildCounts(len(phases), phases.count("running"), phases.count("restarting"))

    def child_exited(self, slot: _Slot, exit: Exit) -> None:
        child, policy, now = slot.spec.child, self._policy, self.system.clock.now()
        if child.phase != "restarting":
            return
        if not (self._is_open and should_restart(slot.spec.restart, exit)):
            child.terminate(exit)
            return
        recent = [at for at in slot.recent_restarts if now - at < policy.within]
        if len(recent) >= policy.max_restarts:
            self._give_up(slot, exit)
            return
        slot.recent_restarts = [*recent, now]
        # A restart is nobody's request, so it must not see the crashed sender's variables.
        due = partial(
            Context().run, self.mailbox.post, partial(self._restart, slot), None, "reserved"
        )
        slot.timer = self.system.clock.call_later(policy.delay(len(recent)), due)

    def _restart(self, slot: _Slot) -> None:
        child, slot.timer = slot.spec.child, None
        if child.phase != "restarting" or not self._is_open:
            return
        slot.restarts += 1
        try:
            child.restart()
        except FAILURES as error:
            log_error("restart failed", error, tenant=slot.spec.tenant, agent=child.id)
            self.child_exited(slot, Exit(child.id, "crashed", summarise(error)))

    def _give_up(self, slot: _Slot, exit: Exit) -> None:
        policy = self._policy
        budget = f"{policy.max_restarts} restarts in {policy.within:g} s"
        final = Exit(exit.id, "crashed", f"{exit.detail or exit.reason} (gave up after {budget})")
        logger(tenant=slot.spec.tenant, agent=exit.id).error("not restarting", reason=final.detail)
        slot.spec.child.terminate(final)
        if policy.escalate and not self._failing:
            self._failing = True
            self.system.start_task(
                self._escalate(self._stop_children(Exit(self.id, "stopped")), final)
            )

    async def _escalate(self, children: list[Child], cause: Exit) -> None:
        await _all_ended(children)
        self._failing = False
        self.exit(Exit(self.id, "crashed", str(cause)))

    def kill(self) -> None:
        if self.phase == "dead":  # A gentle stop is under way, and this cuts it short.
            self._stop_children(Exit(self.id, "killed"))
        super().kill()

    def wind_down(self, exit: Exit) -> Awaitable[object] | None:
        children = self._stop_children(exit)
        return _all_ended(children) if children else None

    def _stop_children(self, exit: Exit) -> list[Child]:
        """Tell every child before waiting for any, and return those that have yet to end."""
        for slot in list(self.slots.values()):
            self.stop_child(slot.spec.child, now=exit.reason == "killed")
        return [slot.spec.child for slot in self.slots.values()]


async def _all_ended(children: list[Child]) -> None:
    for child in children:
        await child.ended


def _describe(slot: _Slot, by_parent: Mapping[Child | None, Sequence[_Slot]]) -> ChildInfo:
    spec, child = slot.spec, slot.spec.child
    name = getattr(child, "name", type(child).__name__)
    own = getattr(child, "child_supervisor", child)
    spawned = tuple(_describe(each, by_parent) for each in by_parent.get(child, ()))
    below = own.which_children() if isinstance(own, DynamicSupervisor) else spawned
    return ChildInfo(child.id, spec.tenant, name, child.phase, spec.restart, slot.restarts, below)
