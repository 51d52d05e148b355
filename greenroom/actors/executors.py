"""These executors carry out the directives that concern one agent and its mail."""

import inspect
import math
from collections.abc import Awaitable
from contextvars import copy_context
from functools import partial
from typing import Any

from greenroom.actors.effects import Result
from greenroom.actors.exits import Exit
from greenroom.actors.server import AgentServer
from greenroom.actors.subscriptions import forget_causes, report_dead_letter
from greenroom.base.errors import GreenroomError, InvalidInput, NotFound, TimedOut, WouldDeadlock
from greenroom.base.scope import check_name
from greenroom.base.threads import in_thread
from greenroom.directives.builtin import (
    CancelSchedule,
    Emit,
    Error,
    Monitor,
    Perform,
    Reply,
    Schedule,
    Stop,
    Tell,
)
from greenroom.directives.router import Router
from greenroom.signals.signal import custom_type, sealed


def add_agent_executors(router: Router) -> None:
    router.add(CancelSchedule, _cancel_schedule)
    router.add(Emit, _emit)
    router.add(Error, _error)
    router.add(Monitor, _monitor)
    router.add(Perform, _perform)
    router.add(Reply, _reply)
    router.add(Schedule, _schedule)
    router.add(Stop, _stop)
    router.add(Tell, _tell)


def _emit(emit: Emit, server: AgentServer) -> None:
    channels = None
    if emit.channel is not None:
        check_name("a channel", emit.channel)
        channels = (emit.channel,)
    signal_type = custom_type(emit.type)
    if server.system.bus.wants(signal_type):
        server.announce(signal_type, sealed(emit.data), channels)


def _reply(reply: Reply, server: AgentServer) -> None:
    """Replies leave when the step ends, so that an asker finds its other directives done."""
    if reply.error is not None and not isinstance(reply.error, Exception):
        raise InvalidInput(f"a Reply's error must be an exception, not {reply.error!r}")


def _tell(tell: Tell, server: AgentServer) -> Awaitable[None] | None:
    try:
        if (tell_durably := server.system.tell_durably) is not None:
            if (storing := tell_durably(tell, server)) is not None:
                return storing
        elif tell.agent is not None:
            raise NotFound("Tell's agent= needs a runtime with durable=[...]")
        addressee = server.system.find(server.scope.tenant, tell.id)
        addressee.mailbox.post(addressee.agent.contract.check_action(tell.action))
    except GreenroomError as error:
        report_dead_letter(server, tell.id, tell.action, str(error))
        raise
    return None


def check_delay(delay: float) -> None:
    if not (isinstance(delay, int | float) and 0 <= delay < math.inf):
        raise InvalidInput(f"a delay must be 0 or more seconds, not {delay!r}")


def _schedule(schedule: Schedule, server: AgentServer) -> None:
    check_delay(schedule.delay)
    key = None if schedule.key is None else ("timer", schedule.key)
    effect = server.effects.reserve(schedule, key)

    def fire() -> None:
        forget_causes()  # A loop that waits between turns is deliberate, not a signal storm.
        server.effects.deliver(Result(effect, schedule.action))

    context = copy_context()
    effect.cancel = server.system.clock.call_later(schedule.delay, lambda: context.run(fire)).cancel


def _cancel_schedule(cancel: CancelSchedule, server: AgentServer) -> None:
    server.effects.cancel(("timer", cancel.key))


async def _perform(perform: Perform, server: AgentServer) -> Any:
    deadline = server.system.clock.timeout(perform.timeout)
    try:
        async with deadline:
            if inspect.iscoroutinefunction(perform.function):
                value = perform.function(*perform.args)
            else:
                value = await in_thread(partial(perform.function, *perform.args))
            if inspect.isawaitable(value):
                value = await value
    except TimeoutError:
        if deadline.expired:
            raise TimedOut(f"no result within {perform.timeout} s") from None
        raise
    return value if perform.then is None else perform.then(value)


def _monitor(monitor: Monitor, server: AgentServer) -> None:
    if monitor.id == server.id:
        raise WouldDeadlock(f"agent {server.id!r} cannot monitor itself")
    effect = server.effects.reserve(monitor)
    watched = server.system.agents.get((server.scope.tenant, monitor.id))
    if watched is None:
        server.effects.deliver(Result(effect, Exit(monitor.id, "not_found"), monitor.then))
        return
    ended, context = watched.ended, copy_context()

    def report() -> None:
        context.run(server.effects.deliver, Result(effect, ended.result(), monitor.then))

    ended.when_done(report)
    effect.cancel = lambda: ended.forget(report)


def _error(error: Error, server: AgentServer) -> None:
    server.report_error(error.message)
    server.errors += 1
    limit = server.agent.error_policy.limit
    if limit is not None and server.errors >= limit:
        server.pending_exit = Exit(server.id, "stopped", f"error policy: {error.message}")


def _stop(stop: Stop, server: AgentServer) -> None:
    server.pending_exit = Exit(server.id, "stopped", stop.reason)
