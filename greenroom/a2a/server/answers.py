"""This module reads a message as answers to a task's pauses, unless it is ambiguous.

Ids are required when several pauses are open, once one of the task's pauses has expired or was
answered by somebody else, and for an approval when the `messageId` has been used before, since that
may be a retry.
"""

import re
from collections.abc import Mapping, Sequence

from a2a.types import Message
from pydantic import ValidationError

from greenroom import Approve, Deny, InvalidInput, Pause
from greenroom.a2a.parts import data_of, text_of
from greenroom.web.answers import PauseAnswer

Answer = str | Approve | Deny

_NAMED = re.compile(r"^[ \t]*(pause_[0-9a-f]{1,64}):", re.MULTILINE)
_APPROVAL = re.compile(r"approved?[.!]?", re.IGNORECASE)
_DENIAL = re.compile(r"den(?:y|ied)(?:[.!]?|[:,](.*))", re.IGNORECASE | re.DOTALL)


class UnclearAnswer(Exception):
    """The message is ambiguous, so nothing is answered and the caller is asked again."""


def read_answers(
    message: Message, pauses: Sequence[Pause], *, has_moved: bool
) -> dict[str, Answer]:
    """`has_moved` says that the sender may be answering a pause which somebody else has closed."""
    open_pauses = {pause.id: pause for pause in pauses}
    data = [data_of(part) for part in message.parts if part.HasField("data")]
    if structured := [each for each in data if isinstance(each, dict) and "pauseId" in each]:
        return _once_each([_from_data(each, open_pauses) for each in structured], InvalidInput)
    if any(part.HasField("raw") for part in message.parts):
        raise UnclearAnswer("A file answers nothing.")
    text = text_of(message.parts).strip()
    before, *named = _NAMED.split(text)
    if not named and len(pauses) == 1 and not has_moved:
        return {pauses[0].id: _from_text(text, pauses[0])}
    if before.strip() or not named:
        raise UnclearAnswer("That message does not say what it answers.")
    if closed := [id for id in named[::2] if id not in open_pauses]:
        raise UnclearAnswer(f"{closed[0]} is not open.")
    pairs = zip(named[::2], named[1::2], strict=True)
    answers = [(id, _from_text(said.strip(), open_pauses[id])) for id, said in pairs]
    return _once_each(answers, UnclearAnswer)


def _from_text(text: str, pause: Pause) -> Answer:
    if not text:
        raise UnclearAnswer("That answer is empty.")
    if pause.kind == "question":
        return text
    if _APPROVAL.fullmatch(text):
        return Approve()
    if denial := _DENIAL.fullmatch(text):
        return Deny((denial[1] or "").strip())
    raise UnclearAnswer("That neither approves nor denies the call.")


def _from_data(data: object, pauses: Mapping[str, Pause]) -> tuple[str, Answer]:
    try:
        given = PauseAnswer.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "an answer"
        raise InvalidInput(f"{where:.60}: {problem['msg']}") from None
    if (pause := pauses.get(given.pause_id)) is None:
        raise InvalidInput(f"this task has no open pause {given.pause_id!r:.60}")
    if given.approve is False:
        return pause.id, Deny(given.text or "")
    if bool(given.approve) != (pause.kind == "approval"):
        expected = "text" if pause.kind == "question" else "approve: true"
        raise InvalidInput(f"the {pause.kind} {pause.id} takes {expected} or approve: false")
    return pause.id, Approve(given.arguments) if given.approve else str(given.text)


def _once_each(answers: Sequence[tuple[str, Answer]], error: type[Exception]) -> dict[str, Answer]:
    if len(by_pause := dict(answers)) < len(answers):
        raise error("That message answers the same pause twice.")
    return by_pause
