"""The pool manager: an ordinary agent, whose timers are `Schedule` directives."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from greenroom.actors.agent import Agent
from greenroom.base.errors import Conflict, LimitReached, Refused, TimedOut
from greenroom.directives.builtin import Reply, Schedule, Stop
from greenroom.directives.directive import Directive
from greenroom.pool import actions
from greenroom.pool.events import PoolEvent
from greenroom.pool.moves import Moves, rest_timer, wait_timer
from greenroom.pool.names import fresh_names
from greenroom.pool.state import Hold, PoolState, unknown_worker
from greenroom.pool.status import Resized, WorkerStatus, held_worker, status_of, summary_of


class PoolManager(Agent[PoolState, actions.PoolAction]):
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
        moves = Moves(state, action.at)
        if (result := _HANDLERS[type(action)](moves, action)) is not None:
            moves.directives.append(Reply(result))
        # These free no worker, so a long queue need not be read again.
        if not isinstance(action, actions.Allocate | actions.Promote | actions.Watch):
            moves.serve_queue()
        changed = moves.state()
        if not isinstance(action, actions.Watch) and changed != state:
            moves.directives.append(PoolEvent("pool.changed", summary_of(changed)))
        return changed, moves.directives

    def on_restart(
        self, state: PoolState, in_flight: Sequence[Directive]
    ) -> tuple[PoolState, list[Directive]]:
        """Timers outlive a crash, except one whose own message caused it. That one is due."""
        timers = [rest_timer(name, rest, 0) for name, rest in state.resting.items()]
        timers += [wait_timer(ticket, 0) for ticket, r in state.waiting.items() if r.timeout]
        running = {each.key for each in in_flight if isinstance(each, Schedule)}
        return state, [timer for timer in timers if timer.key not in running]


def _allocate(moves: Moves, request: actions.Allocate) -> None:
    pool, ticket = moves.pool, request.claim.ticket
    if request.wait and (error := _never_enough(moves, request)):
        raise error
    moves.join_queue(request)
    if ticket not in moves.waiting:
        return
    if not (request.wait and request.count):
        moves.answer(ticket)
    elif request.timeout == 0:
        _wait_ended(moves, actions.WaitEnded(ticket=ticket))
    # A child is part of work that was already let in, and that work must be able to finish.
    elif len(moves.waiting) > pool.max_waiting and request.claim.parent is None:
        raise LimitReached(
            f"pool {pool.name!r} has {pool.max_waiting} requests waiting; "
            "try later, or raise max_waiting"
        )
    elif request.timeout is not None:
        moves.directives.append(wait_timer(ticket, request.timeout))


def _never_enough(moves: Moves, request: actions.Allocate) -> LimitReached | None:
    size = len(moves.names)
    most = min(size, moves.pool.max_per_session or size)
    if request.count <= most:
        return None
    return LimitReached(
        f"a session can hold at most {most} of pool {moves.pool.name!r}, "
        f"so a wait for {request.count} workers would never end"
    )


def _wait_ended(moves: Moves, action: actions.WaitEnded) -> None:
    if request := moves.waiting.get(action.ticket):
        wanted = "a worker" if request.count == 1 else f"{request.count} workers"
        error = TimedOut(
            f"pool {moves.pool.name!r} could not give {wanted} within {request.timeout:g} s; "
            f"{len(moves.available)} of {len(moves.names)} are available"
        )
        moves.answer(action.ticket, error=error)


def _promote(moves: Moves, action: actions.Promote) -> WorkerStatus:
    if _own_hold(moves, action.name, action.tenant, action.workflow).claim.task is not None:
        raise Conflict(f"worker {action.name!r} is already busy")
    moves.promote(action.name, action.task)
    return held_worker(action.name, moves.held[action.name][-1], action.tenant)


def _release(moves: Moves, action: actions.Release) -> list[str]:
    names = list(dict.fromkeys(action.names))
    for name in names:
        _own_hold(moves, name, action.tenant, action.workflow)
        moves.release(name)
    return names


def _own_hold(moves: Moves, name: str, tenant: str, workflow: str | None) -> Hold:
    """The errors never say whose worker it is, as that may be another tenant."""
    if name not in moves.held:
        _check_known(moves, name)
        state = "resting" if name in moves.resting else "available"
        raise Conflict(f"worker {name!r} is {state}, so nobody holds it")
    hold = moves.held[name][-1]
    if hold.claim.tenant != tenant or workflow not in (None, hold.claim.workflow):
        asker = "" if workflow is None else f"workflow {workflow!r} of "
        raise Conflict(f"worker {name!r} is not held by {asker}tenant {tenant!r}")
    return hold


def _check_known(moves: Moves, name: str) -> None:
    if name not in moves.names:
        raise unknown_worker(moves.pool.name, name)


def _release_session(moves: Moves, action: actions.ReleaseSession) -> list[str]:
    def is_ours(claim: actions.Claim) -> bool:
        return (claim.tenant, claim.session) == (action.tenant, action.session)

    for ticket in [ticket for ticket, each in moves.waiting.items() if is_ours(each.claim)]:
        moves.answer(ticket, error=Refused(f"session {action.session!r} was released"))
    names = [name for name, holds in moves.held.items() if is_ours(holds[0].claim)]
    for name in names:
        moves.release(name)
    return names


def _force_release(moves: Moves, action: actions.ForceRelease) -> bool:
    _check_known(moves, action.name)
    if action.name in moves.held:
        moves.release(action.name, rest=False)
    elif action.name in moves.resting:
        moves.end_rest(action.name)
    else:
        return False
    return True


def _withdraw(moves: Moves, action: actions.Withdraw) -> None:
    if action.ticket in moves.waiting:
        moves.answer(action.ticket)
    for name, hold in moves.held_by(action.ticket):
        moves.end_hold(name, hold)


def _watch(moves: Moves, action: actions.Watch) -> None:
    if not (held := moves.held_by(action.ticket)):
        moves.directives.append(Reply(to=action.reply_to))
    for name, hold in held:
        moves.amend(name, hold, replace(hold, watcher=action.reply_to))


def _resize(moves: Moves, action: actions.Resize) -> Resized:
    extra = action.size - len(moves.names)
    added = fresh_names(max(extra, 0), set(moves.names))
    free = set(moves.available)
    removed = [name for name in reversed(moves.names) if name in free][: max(-extra, 0)]
    gone = set(removed)
    moves.names = [name for name in moves.names if name not in gone] + added
    moves.available = [name for name in moves.available if name not in gone] + added
    for ticket, request in list(moves.waiting.items()):
        if error := _never_enough(moves, request):
            moves.answer(ticket, error=error)
    return Resized(added, removed)


def _process_resting(moves: Moves, action: actions.ProcessResting) -> list[str]:
    names = [name for name, rest in moves.resting.items() if rest.until <= action.at]
    for name in names:
        moves.end_rest(name)
    return names


def _rest_ended(moves: Moves, action: actions.RestEnded) -> None:
    if (rest := moves.resting.get(action.name)) and rest.until == action.until:
        moves.end_rest(action.name)


def _close(moves: Moves, action: actions.Close) -> None:
    for ticket in list(moves.waiting):
        moves.answer(ticket, error=Refused(f"pool {moves.pool.name!r} was stopped"))
    for name in list(moves.held):
        moves.release(name, rest=False)
    moves.directives.append(Stop())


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
