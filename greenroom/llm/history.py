"""Keeping a history valid for any provider, and small enough for the model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache

from pydantic import TypeAdapter, ValidationError

from greenroom.base.errors import InvalidInput, explain
from greenroom.base.frozen import EMPTY
from greenroom.base.text import cut
from greenroom.llm.facts import HistoryCompacted
from greenroom.models.messages import Message

_SHORTEST_RESULT = 500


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


def plan_compaction(messages: Sequence[Message], prompt_index: int) -> HistoryCompacted | None:
    """How to halve a history, or `None` if only the prompt and a short last group are left."""
    sizes = [_size(message) for message in messages]
    sizes[prompt_index] = 0
    half = sum(sizes) / 2
    dropped = freed = total = 0
    for index, message in enumerate(messages):
        # Earlier turns go whole, and this turn's messages by groups of a call and its results.
        if message.role == "user" or (index > prompt_index and message.role == "assistant"):
            dropped, freed = index, total
            if freed >= half:
                return HistoryCompacted(dropped) if freed else None
        total += sizes[index]

    # The last group alone is most of it.
    longest = max((len(m.text) for m in messages[dropped:] if m.role == "tool"), default=0)
    if longest > 2 * _SHORTEST_RESULT:
        return HistoryCompacted(0, longest // 2)
    return HistoryCompacted(dropped) if freed else None


def compacted(
    messages: Sequence[Message], prompt_index: int, plan: HistoryCompacted
) -> tuple[list[Message], int]:
    """The messages that are kept, and where the prompt is among them."""
    kept = list(messages[plan.dropped :])
    if prompt_index < plan.dropped:
        kept.insert(0, messages[prompt_index])
    if (limit := plan.max_result_length) is not None:
        kept = [replace(m, content=cut(m.text, limit)) if m.role == "tool" else m for m in kept]
    return kept, max(prompt_index - plan.dropped, 0)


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


def _size(message: Message) -> int:
    return 1 + len(message.text) + sum(len(call.arguments) for call in message.tool_calls)
