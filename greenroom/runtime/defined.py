"""A definition spawned by name: a long-lived agent that answers each prompt with a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import model_validator

from greenroom.actors.agent import Agent
from greenroom.actors.state import Request, State
from greenroom.base.results import RunResult
from greenroom.directives.builtin import Reply, RunAgent
from greenroom.directives.directive import Directive
from greenroom.registry.definition import Definition


class Ask(Request):
    prompt: str

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"prompt": given} if isinstance(given, str) else given


@dataclass(frozen=True, slots=True)
class Answered:
    reply_to: str
    result: RunResult[Any]


class DefinedAgent(Agent[State, Ask | Answered]):
    reply_timeout = None  # The run's budget bounds the wait.

    def __init__(self, definition: Definition) -> None:
        self.name = definition.name

    def cmd(self, state: State, action: Ask | Answered) -> tuple[State, Sequence[Directive]]:
        if isinstance(action, Answered):
            return state, [Reply(action.result, to=action.reply_to)]
        return state, [RunAgent(self.name, action.prompt, then=partial(Answered, action.reply_to))]
