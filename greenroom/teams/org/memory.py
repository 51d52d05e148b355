"""What an agent remembers of a conversation: what was said, and nothing that was looked up."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile, groupby

from greenroom import File, Image, Message
from greenroom.teams.org.chat.models import ChatMessage

REMEMBERED_MESSAGES = 50

_BLAMED_ON_THE_PROMPT = ("bad_request", "context_overflow", "refused")


def recall(
    earlier: Sequence[ChatMessage], reply: ChatMessage, seconds: float, files: Mapping[str, File]
) -> tuple[list[Message], Sequence[str | File | Image]]:
    """The history and the prompt for a reply. Roles alternate, as some models need.

    Time is counted back from the turn's start, so that one which has waited forgets nothing.
    `files` are the attachments that the model is shown, by name.
    """
    turn = [each for each in earlier if each.turn_id == reply.turn_id and each.message]
    # A message that a provider refused would spoil every later request.
    refused = {m.turn_id for m in earlier if m.error and m.error.kind in _BLAMED_ON_THE_PROMPT}
    left_out = refused - {m.turn_id for m in earlier if m.sender_type != "user" and m.message}
    recent = (
        each
        for each in earlier
        if each.message
        and each.turn_id not in (reply.turn_id, *left_out)
        and (turn[0].created_at - each.created_at).total_seconds() <= seconds
    )
    past = list(dropwhile(lambda each: each.sender_type != "user", recent))

    def is_own(message: ChatMessage) -> bool:
        return message.sender_type != "user" and message.agent_id == reply.agent_id

    is_group = len({(m.agent_id, m.sender_name) for m in (*past, *turn) if not is_own(m)}) > 1

    def merged(said: Sequence[ChatMessage]) -> list[Message]:
        messages = []
        for own, group in groupby(said, is_own):
            run = list(group)
            text = "\n\n".join(_line(each, named=is_group and not own) for each in run)
            names = (file.name for each in run for file in each.artifacts)
            shown = [files[name] for name in names if name in files]
            messages.append(
                Message.assistant(text) if own else Message.user([text, *shown] if shown else text)
            )
        return messages

    history = merged(past)
    if history and history[-1].role == "user":
        history.append(Message.assistant("Noted."))  # Only what precedes a prompt can be compacted.
    history += merged(turn)
    if history[-1].role == "assistant":
        return history, "Continue."
    return history[:-1], history[-1].content


def _line(message: ChatMessage, *, named: bool) -> str:
    text = f"{message.sender_name or 'User'}: {message.message}" if named else message.message
    files = ", ".join(artifact.name for artifact in message.artifacts)
    return f"{text}\n(Files: {files})" if files else text
