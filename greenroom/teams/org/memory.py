"""An agent remembers what was said in a conversation, and nothing that was looked up."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile, groupby

from greenroom import File, Image, Message
from greenroom.teams.org.chat.models import AnsweredPause, ChatMessage

REMEMBERED_MESSAGES = 50

_BLAMED_ON_THE_PROMPT = ("bad_request", "context_overflow", "refused")
_STOPPED = "(No reply: a person stopped this request.)"
_FAILED = "(No reply: this request failed.)"


def recall(
    earlier: Sequence[ChatMessage], reply: ChatMessage, seconds: float, files: Mapping[str, File]
) -> tuple[list[Message], Sequence[str | File | Image]]:
    """The history and the prompt for a reply. Roles alternate, as some models need.

    Time is counted back from the turn's start, so that one which has waited forgets nothing.
    `files` are the attachments that the model is shown, by name.
    """
    earlier = [line for each in earlier for line in _with_follow_ups(each)]
    turn = [each for each in earlier if each.turn_id == reply.turn_id and each.message]
    # A message that a provider refused would spoil every later request.
    refused = {m.turn_id for m in earlier if m.error and m.error.kind in _BLAMED_ON_THE_PROMPT}
    left_out = refused - {m.turn_id for m in earlier if m.sender_type != "user" and m.message}

    def is_own(message: ChatMessage) -> bool:
        return message.sender_type != "user" and message.agent_id == reply.agent_id

    recent = (
        each
        for each in earlier
        if (each.message or is_own(each))
        and each.turn_id not in (reply.turn_id, *left_out)
        and (turn[0].created_at - each.created_at).total_seconds() <= seconds
    )
    past = list(dropwhile(lambda each: each.sender_type != "user", recent))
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
        # Only what precedes a prompt can be compacted.
        history.append(Message.assistant("(I did not reply to this.)"))
    history += merged(turn)
    if history[-1].role == "assistant":
        return history, "Continue."
    return history[:-1], history[-1].content


def _with_follow_ups(message: ChatMessage) -> Iterator[ChatMessage]:
    """Yield a reply after what was said, on both sides, while it was being written."""
    for each in message.follow_ups:
        plain = {"answered": (), "artifacts": (), "error": None}
        if each.after:
            yield message.model_copy(update={**plain, "message": each.after})
        person = {"sender_type": "user", "sender_name": each.sender_name, "agent_id": None}
        yield message.model_copy(update={**plain, **person, "message": each.message})
    yield message


def _line(message: ChatMessage, *, named: bool) -> str:
    said = message.message or (_STOPPED if message.status == "cancelled" else _FAILED)
    text = "\n".join([*map(_exchange, message.answered), said])
    text = f"{message.sender_name or 'User'}: {text}" if named else text
    files = ", ".join(artifact.name for artifact in message.artifacts)
    return f"{text}\n(Files: {files})" if files else text


def _exchange(pause: AnsweredPause) -> str:
    """An approval's arguments are left out, since they may hold what was looked up."""
    asked = pause.arguments["question"] if pause.kind == "question" else f"May I call {pause.tool}?"
    outcome = f"{pause.by or 'User'} {pause.decision}: {pause.text}".removesuffix(": ")
    return (
        f"(Asked: {asked} {'Nobody answered in time.' if pause.decision == 'expired' else outcome})"
    )
