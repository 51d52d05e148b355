"""`take_step` is the pure half of a step: it turns a message into a state and directives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from greenroom.actors.agent import Agent
from greenroom.actors.effects import Result
from greenroom.actors.state import Action, State, is_request
from greenroom.actors.subscriptions import SignalMessage
from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.base.ids import new_id
from greenroom.base.journal import Step
from greenroom.directives.directive import Directive


@dataclass(frozen=True, slots=True)
class FirstStep:
    """This message carries what `on_start` or `on_restart` returned."""

    state: State
    directives: Sequence[Directive]


class StoredMail:
    """Stored mail is kept by a store until it is handled, so it is never a dead letter."""

    __slots__ = ()


_NOT_ACTIONS = frozenset({Result, SignalMessage, FirstStep})


def take_step(
    agent: Agent[Any, Any], state: State, message: Any, clock: Clock, reply_to: str | None = None
) -> Step:
    if type(message) not in _NOT_ACTIONS:
        return _act(agent, state, agent.contract.check_action(message), clock, None, reply_to)
    if isinstance(message, FirstStep):
        return Step(None, message.state, message.directives)

    settles = None
    if isinstance(message, Result):
        settles = message.effect.directive
        if message.error is not None and settles is not None:
            return _handle_failure(agent, state, settles, message.error)
    action = message.value if message.then is None else message.then(message.value)
    if action is None:
        return Step(None, state, (), settles)
    try:
        action = agent.contract.check_action(action)
    except InvalidInput as error:
        if settles is None:
            raise
        return _handle_failure(agent, state, settles, error)  # Or it would wait for ever.
    return _act(agent, state, action, clock, settles)


def _act(
    agent: Agent[Any, Any],
    state: State,
    action: Any,
    clock: Clock,
    settles: Any,
    reply_to: str | None = None,
) -> Step:
    check = agent.contract.check_result
    if Action in type(action).__mro__:
        action = _stamp(action, clock, reply_to)
    state, first = agent.on_before_cmd(state, action)
    state, directives = check(agent.cmd(state, action))
    if first or type(agent).on_after_cmd is not Agent.on_after_cmd:
        state, directives = check(agent.on_after_cmd(state, action, [*first, *directives]))
    return Step(action, state, directives, settles)


def _handle_failure(
    agent: Agent[Any, Any], state: State, directive: Directive, error: Exception
) -> Step:
    handled = agent.on_directive_failed(state, directive, error)
    return Step(None, *agent.contract.check_result(handled), directive)


def _stamp(action: Action, clock: Clock, reply_to: str | None) -> Action:
    if is_request(action):
        return action.evolve(at=clock.now(), reply_to=reply_to or new_id("reply"))
    return action.evolve(at=clock.now())
