"""Compaction shortens a history that has grown too long for the model."""

from collections.abc import Sequence
from dataclasses import replace

from greenroom.base.text import cut
from greenroom.llm.facts import HistoryCompacted
from greenroom.models.messages import Message

_SHORTEST_RESULT = 500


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


def _size(message: Message) -> int:
    return 1 + len(message.text) + sum(len(call.arguments) for call in message.tool_calls)
