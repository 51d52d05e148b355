"""This module takes in a message, which starts a run or answers one that waits."""

import secrets
from dataclasses import dataclass
from typing import Any

from a2a.types import Message, Part, Role, SendMessageRequest
from a2a.utils import errors
from a2a.utils.task import validate_history_length

from greenroom import Approve, File, Image, InvalidInput, Run, Scope, check_name, facts
from greenroom.a2a.parts import digest, text_of
from greenroom.a2a.server.answers import UnclearAnswer, read_answers
from greenroom.a2a.server.context import CONTEXT_ID, MESSAGE_ID, RequestContext
from greenroom.a2a.server.views import input_request
from greenroom.base.fairness import to_thread
from greenroom.models import VIEWABLE_TYPES
from greenroom.teams.org.files import store_of
from greenroom.web.errors import ApiError
from greenroom.web.ownership import run_metadata

TEXT_TYPES = ("text/plain", "text/markdown", "text/csv", "application/json")
WORKBOOK_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@dataclass(frozen=True, slots=True)
class Received:
    """This is the run that a message went to, and the question to repeat if it was unclear."""

    run: Run[Any]
    asks_again: Message | None = None


def input_types(*, has_files: bool) -> list[str]:
    return [*TEXT_TYPES, *VIEWABLE_TYPES, *([WORKBOOK_TYPE] if has_files else [])]


async def receive(ctx: RequestContext, request: SendMessageRequest) -> Received:
    message = request.message
    validate_history_length(request.configuration)
    if request.configuration.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError
    check_name("messageId", message.message_id)
    if message.role != Role.ROLE_USER:
        raise InvalidInput("a message's role must be ROLE_USER")
    accepted = input_types(has_files=ctx.served.artifacts is not None)
    for part in message.parts:
        if part.WhichOneof("content") is None:
            raise InvalidInput("a part must have text, raw, url or data")
        if (part.media_type or part.HasField("raw")) and _type(part) not in accepted:
            raise errors.ContentTypeNotSupportedError(
                f"the mediaType {part.media_type!r:.80} is not one of {', '.join(accepted)}"
            )
    if message.task_id:
        return await _answer(ctx, message)
    return Received(await _start(ctx, message))


async def _start(ctx: RequestContext, message: Message) -> Run[Any]:
    served, caller = ctx.served, ctx.caller
    if message.context_id:
        check_name("contextId", message.context_id)
    # With its content, so that an id used again for another question never gets the old answer.
    content = (part.SerializeToString(deterministic=True).hex() for part in message.parts)
    nonce = "" if served.deduplicate else secrets.token_hex()
    key = ctx.own(message.message_id, message.context_id, nonce, *content)
    context = message.context_id or f"ctx_{digest(caller.organization, key)}"
    metadata = {**run_metadata(caller), CONTEXT_ID: context, MESSAGE_ID: message.message_id}
    scope = Scope(caller.organization, ctx.own(context), metadata=metadata)
    if served.agent not in served.runtime.registry.offered(scope):
        raise ApiError(403, "this agent is not open to the caller")
    served.counters.runs.take(caller.organization)
    prompt = [await _prompt_part(ctx, scope, part) for part in message.parts]
    texts = [each for each in prompt if isinstance(each, str)]
    if len(texts) == len(prompt) and not "".join(texts).strip():
        raise InvalidInput("the message is empty")
    return await served.runtime.start(
        served.agent,
        "\n".join(texts) if len(texts) == len(prompt) else prompt,
        tenant=scope.tenant,
        session=scope.session,
        idempotency_key=key,
        metadata=metadata,
        pool=served.pool,
    )


async def _prompt_part(ctx: RequestContext, scope: Scope, part: Part) -> str | Image | File:
    if not part.HasField("raw"):
        return text_of([part]).removesuffix("\n")
    if (kind := _type(part)) in VIEWABLE_TYPES:
        if kind.startswith("image/"):
            return Image.from_bytes(part.raw, kind)
        return File.from_bytes(part.raw, kind, part.filename or None)
    if kind in (WORKBOOK_TYPE, "text/csv") and (store := store_of(ctx.served.artifacts, scope)):
        name = part.filename or ("table.csv" if kind == "text/csv" else "workbook.xlsx")
        saved = await to_thread(store.save, scope, name, part.raw)
        return f"[Attached: {saved.name}]"
    try:
        return part.raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"the file {part.filename!r:.60} is not UTF-8 text") from None


async def _answer(ctx: RequestContext, message: Message) -> Received:
    run, info = await ctx.find(message.task_id)
    if message.context_id not in ("", info.metadata[CONTEXT_ID]):
        raise InvalidInput("that task belongs to another contextId")
    user = ctx.caller.user
    earlier = [e.fact for e in await run.entries() if isinstance(e.fact, facts.PauseAnswered)]
    is_repeat = any((each.message_id, each.by) == (message.message_id, user) for each in earlier)
    if is_repeat and ctx.served.deduplicate:
        return Received(run)
    if info.status != "waiting" or info.result is None:
        raise errors.UnsupportedOperationError(
            f"the task is {info.status}, and takes a message only when it needs input; "
            "to go on in its context, send the contextId alone"
        )
    has_moved = any(each.message_id is None or each.by != user for each in earlier)
    # It may be a retry, whose "approve" was meant for the call before.
    has_moved |= is_repeat and any(pause.kind == "approval" for pause in info.result.pauses)
    try:
        answers = read_answers(message, info.result.pauses, has_moved=has_moved)
    except UnclearAnswer as problem:
        return Received(run, input_request(info, info.result.pauses, str(problem)))
    if not ctx.caller.is_admin and any(isinstance(each, Approve) for each in answers.values()):
        raise ApiError(403, "only an admin may approve a tool call")
    for pause_id, answer in answers.items():
        await run.answer(pause_id, answer, by=user, message_id=message.message_id)
    return Received(run)


def _type(part: Part) -> str:
    return part.media_type.partition(";")[0].strip().lower()
