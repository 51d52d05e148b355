"""The pure half of a step: from a message and a state to a new state and its directives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from greenroom.actors.agent import Agent
from greenroom.actors.effects import Result
from greenroom.actors.state import Action, Request, State
from greenroom.base.clock import Clock
from greenroom.base.ids import new_id
from greenroom.base.journal import Step
from greenroom.directives.builtin import ToAction
from greenroom.directives.directive import Directive
from greenroom.signals.signal import Signal


@dataclass(frozen=True, slots=True)
class Hook:
    """Mail that calls one of the agent's hooks in place of `cmd`."""

    call: Callable[[Any], tuple[State, Sequence[Directive]]]


@dataclass(frozen=True, slots=True)
class Heard:
    """Mail that carries a signal the agent subscribed to."""

    value: Signal
    then: ToAction | None


def take_step(agent: Agent[Any, Any], state: State, message: Any, clock: Clock) -> Step:
    check = agent.contract.check_result
    settles = None
    if isinstance(message, Hook):
        return Step(None, *check(message.call(state)))
    if isinstance(message, Result):
        settles = message.effect.directive
        if message.error is not None and settles is not None:
            handled = agent.on_directive_failed(state, settles, message.error)
            return Step(None, *check(handled), settles)
    if isinstance(message, Result | Heard):
        message = message.value if message.then is None else message.then(message.value)
        if message is None:
            return Step(None, state, (), settles)

    action = _stamp(agent.contract.check_action(message), clock)
    state, first = agent.on_before_cmd(state, action)
    state, directives = check(agent.cmd(state, action))
    if type(agent).on_after_cmd is Agent.on_after_cmd and not first:
        return Step(action, state, directives, settles)
    return Step(action, *check(agent.on_after_cmd(state, action, [*first, *directives])), settles)


def _stamp(action: Any, clock: Clock) -> Any:
    # Checking the bases directly skips the slow `isinstance` of pydantic's metaclass.
    bases = type(action).__mro__
    if Request in bases:
        return action.evolve(at=clock.now(), reply_to=new_id("reply"))
    if Action in bases:
        return action.evolve(at=clock.now())
    return action
