"""The pool manager is an ordinary agent, whose timers are `Schedule` directives."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from greenroom.actors.agent import Agent
from greenroom.base.errors import Conflict, LimitReached, Refused, TimedOut
from greenroom.directives.builtin import Reply, Schedule, Stop
from greenroom.directives.directive import Directive
from greenroom.pool import actions
from greenroom.pool.state import Assignment, PoolState, fresh_names, unknown_worker
from greenroom.pool.status import Resized, WorkerStatus, held_worker, status_of, summary_of
from greenroom.pool.update import PoolEvent, PoolUpdate, rest_timer, wait_timer


class PoolManager(Agent[PoolState, actions.PoolAction]):
    """The manager owns one pool's workers, queue and cooldowns."""

    reply_timeout = None
    # The pool's size and `max_waiting` are the bounds. A release must never find it too busy.
    mailbox_size = max_outstanding = sys.maxsize

    def cmd(
        self, state: PoolState, action: actions.PoolAction
    ) -> tuple[PoolState, list[Directive]]:
        if isinstance(action, actions.GetStatus):
            return state, [Reply(status_of(state, action.at, action.tenant))]
        if isinstance(action, actions.GetSummary):
            return state, [Reply(summary_of(state))]
        update = PoolUpdate(state, action.at)
        if (result := _HANDLERS[type(action)](update, action)) is not None:
            update.directives.append(Reply(result))
        # These free no worker, so a long queue need not be read again.
        if not isinstance(action, actions.Allocate | actions.Promote | actions.Watch):
            update.serve_queue()
        changed = update.state()
        if not isinstance(action, actions.Watch) and changed != state:
            update.directives.append(PoolEvent("pool.changed", summary_of(changed)))
        return changed, update.directives

    def on_restart(
        self, state: PoolState, in_flight: Sequence[Directive]
    ) -> tuple[PoolState, list[Directive]]:
        """Timers outlive a crash, except one whose own message caused it. That one is due."""
        timers = [rest_timer(name, rest, 0) for name, rest in state.resting.items()]
        timers += [wait_timer(ticket, 0) for ticket, r in state.waiting.items() if r.timeout]
        running = {each.key for each in in_flight if isinstance(each, Schedule)}
        return state, [timer for timer in timers if timer.key not in running]


def _allocate(update: PoolUpdate, request: actions.Allocate) -> None:
    pool, ticket = update.pool, request.claim.ticket
    if request.wait and (error := _never_enough(update, request)):
        raise error
    update.join_queue(request)
    if ticket not in update.waiting:
        return
    if not (request.wait and request.count):
        update.answer(ticket)
    elif request.timeout == 0:
        _wait_ended(update, actions.WaitEnded(ticket=ticket))
    else:
        if request.timeout is not None:
            update.directives.append(wait_timer(ticket, request.timeout))
        # A child is part of work that was already let in, and that work must be able to finish.
        if len(update.waiting) > pool.max_waiting and request.claim.parent is None:
            _refuse_excess(update, request.claim)


def _refuse_excess(update: PoolUpdate, asker: actions.Claim) -> None:
    error = LimitReached(
        f"pool {update.pool.name!r} has {update.pool.max_waiting} requests waiting; "
        "try later, or raise max_waiting"
    )
    if (ticket := update.excess_request(asker)) == asker.ticket:
        raise error
    update.answer(ticket, error=error)
    update.serve_queue()


def _never_enough(update: PoolUpdate, request: actions.Allocate) -> LimitReached | None:
    size = len(update.names)
    most = min(size, update.pool.max_per_session or size)
    if request.count <= most:
        return None
    return LimitReached(
        f"a session can hold at most {most} of pool {update.pool.name!r}, "
        f"so a wait for {request.count} workers would never end"
    )


def _wait_ended(update: PoolUpdate, action: actions.WaitEnded) -> None:
    if request := update.waiting.get(action.ticket):
        wanted = "a worker" if request.count == 1 else f"{request.count} workers"
        error = TimedOut(
            f"pool {update.pool.name!r} could not give {wanted} within {request.timeout:g} s; "
            f"{len(update.available)} of {len(update.names)} are available"
        )
        update.answer(action.ticket, error=error)


def _promote(update: PoolUpdate, action: actions.Promote) -> WorkerStatus:
    if _own_assignment(update, action.name, action.tenant, action.workflow).claim.task is not None:
        raise Conflict(f"worker {action.name!r} is already busy")
    update.promote(action.name, action.task)
    return held_worker(action.name, update.held[action.name][-1], action.tenant)


def _release(update: PoolUpdate, action: actions.Release) -> list[str]:
    names = list(dict.fromkeys(action.names))
    for name in names:
        _own_assignment(update, name, action.tenant, action.workflow)
        update.release(name)
    return names


def _own_assignment(update: PoolUpdate, name: str, tenant: str, workflow: str | None) -> Assignment:
    """The errors never say whose worker it is, as that may be another tenant."""
    if name not in update.held:
        _check_known(update, name)
        state = "resting" if name in update.resting else "available"
        raise Conflict(f"worker {name!r} is {state}, so nobody holds it")
    assignment = update.held[name][-1]
    if assignment.claim.tenant != tenant or workflow not in (None, assignment.claim.workflow):
        asker = "" if workflow is None else f"workflow {workflow!r} of "
        raise Conflict(f"worker {name!r} is not held by {asker}tenant {tenant!r}")
    return assignment


def _check_known(update: PoolUpdate, name: str) -> None:
    if name not in update.names:
        raise unknown_worker(update.pool.name, name)


def _release_session(update: PoolUpdate, action: actions.ReleaseSession) -> list[str]:
    def is_ours(claim: actions.Claim) -> bool:
        return (claim.tenant, claim.session) == (action.tenant, action.session)

    for ticket in [ticket for ticket, each in update.waiting.items() if is_ours(each.claim)]:
        update.answer(ticket, error=Refused(f"session {action.session!r} was released"))
    names = [name for name, assignments in update.held.items() if is_ours(assignments[0].claim)]
    for name in names:
        update.release(name)
    return names


def _force_release(update: PoolUpdate, action: actions.ForceRelease) -> bool:
    _check_known(update, action.name)
    if action.name in update.held:
        update.release(action.name, rest=False)
    elif action.name in update.resting:
        update.end_rest(action.name)
    else:
        return False
    return True


def _withdraw(update: PoolUpdate, action: actions.Withdraw) -> None:
    if action.ticket in update.waiting:
        update.answer(action.ticket)
    for name, assignment in update.held_by(action.ticket):
        update.end_assignment(name, assignment)


def _watch(update: PoolUpdate, action: actions.Watch) -> None:
    if not (held := update.held_by(action.ticket)):
        update.directives.append(Reply(to=action.reply_to))
    for name, assignment in held:
        update.amend(name, assignment, replace(assignment, watcher=action.reply_to))


def _resize(update: PoolUpdate, action: actions.Resize) -> Resized:
    extra = action.size - len(update.names)
    added = fresh_names(max(extra, 0), set(update.names))
    free = set(update.available)
    removed = [name for name in reversed(update.names) if name in free][: max(-extra, 0)]
    gone = set(removed)
    update.names = [name for name in update.names if name not in gone] + added
    update.available = [name for name in update.available if name not in gone] + added
    for ticket, request in list(update.waiting.items()):
        if error := _never_enough(update, request):
            update.answer(ticket, error=error)
    return Resized(added, removed)


def _process_resting(update: PoolUpdate, action: actions.ProcessResting) -> list[str]:
    names = [name for name, rest in update.resting.items() if rest.until <= action.at]
    for name in names:
        update.end_rest(name)
    return names


def _rest_ended(update: PoolUpdate, action: actions.RestEnded) -> None:
    if (rest := update.resting.get(action.name)) and rest.until == action.until:
        update.end_rest(action.name)


def _close(update: PoolUpdate, action: actions.Close) -> None:
    for ticket in list(update.waiting):
        update.answer(ticket, error=Refused(f"pool {update.pool.name!r} was stopped"))
    for name in list(update.held):
        update.release(name, rest=False)
    update.directives.append(Stop())


_HANDLERS: dict[type, Any] = {
    actions.Allocate: _allocate,
    actions.Close: _close,
    actions.ForceRelease: _force_release,
    actions.ProcessResting: _process_resting,
    actions.Promote: _promote,
    actions.Release: _release,
    actions.ReleaseSession: _release_session,
    actions.Resize: _resize,
    actions.RestEnded: _rest_ended,
    actions.WaitEnded: _wait_ended,
    actions.Watch: _watch,
    actions.Withdraw: _withdraw,
}
