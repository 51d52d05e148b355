"""These are the answers that a person can give to a run that waits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import frozen_json
from greenroom.base.results import Pause
from greenroom.base.text import well_formed
from greenroom.llm.facts import PauseAnswered
from greenroom.tools.tool import Tool, tool

ASK_USER = "ask_user_question"


@dataclass(frozen=True, slots=True)
class Approve:
    """This answer lets a call run, as in `await run.answer(pause.id, Approve())`."""

    arguments: Mapping[str, Any] | None = None
    """Run the call with these in place of the model's."""


@dataclass(frozen=True, slots=True)
class Deny:
    """This answer refuses a call or a question. The model reads `Deny("Too much.").reason`."""

    reason: str = ""


Answer = str | Approve | Deny


def answer_fact(pause: Pause, answer: Answer, by: str | None) -> PauseAnswered:
    match pause.kind, answer:
        case _, Deny(str(reason)):
            return PauseAnswered(pause.id, "denied", well_formed(reason), by=by)
        case "question", str(text):
            return PauseAnswered(pause.id, "answered", well_formed(text), by=by)
        case "approval", Approve(arguments):
            edited = None if arguments is None else frozen_json("arguments", arguments)
            return PauseAnswered(pause.id, "approved", arguments=edited, by=by)
    expected = "text" if pause.kind == "question" else "Approve()"
    raise InvalidInput(f"this {pause.kind} takes {expected} or Deny(reason), not {answer!r:.60}")


@cache
def question_tool() -> Tool:
    def ask_user_question(question: str) -> str:
        """Ask the user something that only they can tell you, and wait for the answer."""
        raise AssertionError("a question is answered by a person, and never called")

    return tool(ask_user_question)
