"""`check_history` refuses a history that a provider would refuse, or a store could not keep."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache

from pydantic import TypeAdapter, ValidationError

from greenroom.base.errors import InvalidInput, explain
from greenroom.base.frozen import EMPTY
from greenroom.models.messages import Message


def check_history(history: Sequence[Message]) -> None:
    """Refuse a history in which calls and results do not pair up."""
    unanswered: set[str | None] = set()
    for index, message in enumerate(history):
        if not isinstance(message, Message):
            raise InvalidInput(
                f"history[{index}] must be a Message, such as Message.user('Hello'), "
                f"not {message!r:.60}"
            )
        if not unanswered and _is_plain_text(message):
            continue
        try:  # Or a store would take what it cannot read back.
            _message_type().validate_python(asdict(message))
        except ValidationError as error:
            raise InvalidInput(f"history[{index}] is not valid: {explain(error)}") from None
        if message.role == "tool":
            if message.call_id not in unanswered:
                raise InvalidInput(f"history[{index}] answers no open call: {message.call_id!r}")
            unanswered.remove(message.call_id)
        elif unanswered:
            break
        else:
            unanswered = {call.id for call in message.tool_calls}
    if unanswered:
        raise InvalidInput(f"the call {unanswered.pop()!r} in history has no result after it")


@cache
def _message_type() -> TypeAdapter[Message]:
    return TypeAdapter(Message)


def _is_plain_text(message: Message) -> bool:
    """Most of a long history is, and validating it would cost more than the run's turns."""
    return (
        message.role in ("user", "assistant")
        and type(message.content) is str
        and message.tool_calls == ()
        and message.call_id is None
        and message.extra is EMPTY
    )
