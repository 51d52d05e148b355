"""This module reads an AG-UI request: its messages, and its answers to interrupts."""

import base64
from collections.abc import Sequence
from typing import Any

from ag_ui import core as ag
from fastapi.exceptions import RequestValidationError
from pydantic import StrictBool, ValidationError

from greenroom import Approve, Deny, File, InvalidInput, Message, Pause, check_name
from greenroom.web.schema import Body
from greenroom.web.uploads import prompt_file

Spoken = ag.UserMessage | ag.AssistantMessage


class Approval(Body):
    """This is the answer to a tool call that waits for approval."""

    approved: StrictBool
    edited_args: dict[str, Any] | None = None
    reason: str = ""


def read_request(body: bytes) -> ag.RunAgentInput:
    try:
        request = ag.RunAgentInput.model_validate_json(body)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)
        raise RequestValidationError([{**e, "loc": ("body", *e["loc"])} for e in found]) from None
    check_name("threadId", request.thread_id)
    check_name("runId", request.run_id)
    for message in request.messages:
        if isinstance(message, ag.UserMessage):
            check_name("a message's id", message.id)
    return request


def spoken(request: ag.RunAgentInput) -> list[Spoken]:
    """What the person and the agent have said to each other, without the sub-agents."""
    return [m for m in request.messages if isinstance(m, Spoken) and m.subagent_run_id is None]


def unused(request: ag.RunAgentInput) -> list[str]:
    """Name what a request has that no agent is shown: its tools and prompt are the host's."""
    roles = {message.role for message in request.messages} & {"system", "developer"}
    given = {"tools": request.tools, "state": request.state}
    return [*(name for name in given if given[name]), *(f"{r} messages" for r in sorted(roles))]


def as_prompt(
    messages: Sequence[ag.UserMessage], context: Sequence[ag.Context] | None
) -> str | list[str | File]:
    parts = [part for message in messages for part in _parts(message)]
    if all(isinstance(part, str) and not part.strip() for part in parts):
        raise InvalidInput("the last of the messages must be the user's, and not be empty")
    parts += (f"[Context: {each.description}]\n{each.value}" for each in context or ())
    texts = [part for part in parts if isinstance(part, str)]
    return "\n\n".join(texts) if len(texts) == len(parts) else parts


def as_history(messages: Sequence[Spoken]) -> list[Message]:
    """Tool calls are left out, so that a client cannot make up what a tool returned."""
    return [
        Message.user(each.content if isinstance(each.content, str) else _parts(each))
        if isinstance(each, ag.UserMessage)
        else Message.assistant(str(each.content))
        for each in messages
        if each.content
    ]


def as_answer(entry: ag.ResumeEntry, pause: Pause) -> str | Approve | Deny:
    if entry.status == "cancelled":
        return Deny()
    if pause.kind == "question":
        if not (isinstance(entry.payload, str) and entry.payload.strip()):
            raise InvalidInput(f"the payload for {pause.id} must be the answer, as text")
        return entry.payload
    try:
        approval = Approval.model_validate(entry.payload)
    except ValidationError:
        raise InvalidInput(
            f'the payload for {pause.id} must be {{"approved": true}} or {{"approved": false}}, '
            "and may also have editedArgs or reason"
        ) from None
    return Approve(approval.edited_args) if approval.approved else Deny(approval.reason)


def _parts(message: ag.UserMessage) -> list[str | File]:
    if isinstance(message.content, str):
        return [message.content]
    return [
        part.text if isinstance(part, ag.TextPart) else _file(part.source)
        for part in message.content
    ]


def _file(source: ag.PartSource) -> File:
    if not isinstance(source, ag.DataSource):
        raise InvalidInput("send a file as data; links and a provider's file ids are not opened")
    try:
        data = base64.b64decode(source.value, validate=True)
    except ValueError:
        raise InvalidInput("a file's data must be in base64") from None
    return prompt_file(data, source.mime_type, None)
