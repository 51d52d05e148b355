"""The half of a step that has effects.

After `cmd`, the order is always: append to the journal; publish the state; carry out the directives
in order, `Stop` last; reply. So no side effect starts before its cause is recorded.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, Any

from greenroom.actors.agent import Outcome
from greenroom.actors.events import StateChanged
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.replies import answer, claim_askers
from greenroom.actors.state import State, is_request
from greenroom.base.errors import StoreError, summarise
from greenroom.base.journal import Step
from greenroom.directives.builtin import Reply, Stop
from greenroom.directives.directive import Directive

if TYPE_CHECKING:
    from greenroom.actors.server import AgentServer

Asker = ActorFuture[Any] | None


def commit(server: "AgentServer", step: Step, asker: Asker) -> None:
    try:
        writing = None if server.journal is None else server.journal.append(step)
    except Exception as error:
        _not_recorded(server, error, asker)
        return
    if writing is None:
        _apply(server, step, asker)
    else:
        server.recording = Recording(server, step, asker, writing)


class Recording:
    """A step that waits for a slow journal. The agent takes no mail in the meantime."""

    __slots__ = ("_asker", "_server", "_step", "_task")

    def __init__(
        self, server: "AgentServer", step: Step, asker: Asker, writing: Awaitable[object]
    ) -> None:
        self._server, self._step, self._asker = server, step, asker
        server.mailbox.hold()
        # A future may be shared by a whole batch of steps, so only a task made here is cancelled.
        self._task = server.system.start_task(writing) if asyncio.iscoroutine(writing) else None
        asyncio.ensure_future(self._task or writing).add_done_callback(self._written)

    def abandon(self, exit: Exit) -> None:
        if self._asker is not None:
            self._asker.fail(AgentDied(exit))
        if self._task is not None:
            self._task.cancel()
            self._server.effects.outlast(self._task)

    def _written(self, writing: asyncio.Future[Any]) -> None:
        server = self._server
        server.recording = None
        error = asyncio.CancelledError() if writing.cancelled() else writing.exception()
        if server.phase == "dead":
            return
        if error is None:
            _apply(server, self._step, self._asker)
        else:
            _not_recorded(server, error, self._asker)
        server.take_mail_again()


def _not_recorded(server: "AgentServer", cause: BaseException, asker: Asker) -> None:
    error = StoreError(f"agent {server.id!r} could not record a step: {summarise(cause)}")
    error.__cause__ = cause
    server.crash(error)
    if asker is not None:
        asker.fail(error)


def _apply(server: "AgentServer", step: Step, asker: Asker) -> None:
    server.is_fresh = False
    if step.state is not server.state:
        _publish(server, step.state)
    if not step.directives and not is_request(step.action):  # Most steps, so it has a short way.
        if asker is not None:
            asker.set(Outcome(step.state, None, step.directives))
        return
    replies = _carry_out(server, step.directives)
    # Claimed before any exit, which fails every request that is still open.
    askers = claim_askers(server, step.action, asker, replies)
    if (exit := server.pending_exit) is not None:
        server.pending_exit = None
        server.exit(exit)
    for future, reply in askers:
        answer(future, reply, step)


def _publish(server: "AgentServer", state: State) -> None:
    previous, server.state = server.state, state
    # Comparing states is slow, so it is done only when somebody listens.
    if server.system.bus.wants("agent.state_changed") and _differs(state, previous):
        changed = StateChanged(server.id, state, server.system.clock.now())
        server.announce("agent.state_changed", changed)


def _differs(state: State, previous: State) -> bool:
    try:
        return state != previous
    except Exception:  # Arrays refuse to be compared, and a listener must never harm an agent.
        return True


def _carry_out(server: "AgentServer", directives: Sequence[Directive]) -> list[Reply]:
    if len(directives) > 1:
        directives = sorted(directives, key=lambda directive: isinstance(directive, Stop))
    replies = []
    for directive in directives:
        try:
            server.issue(directive)
        except Exception as error:
            server.effects.report_at_once(directive, error)
        else:
            if isinstance(directive, Reply):
                replies.append(directive)
    return replies
