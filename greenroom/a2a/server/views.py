"""These functions show a run as a task. Every view is made from the store."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus
from google.protobuf.json_format import ParseDict
from pydantic_core import to_jsonable_python

from greenroom import Pause, RunInfo, RunResult, facts
from greenroom.a2a.parts import digest
from greenroom.a2a.server.context import CONTEXT_ID, MESSAGE_ID, RequestContext
from greenroom.base.fairness import to_thread
from greenroom.teams import bi
from greenroom.teams.org.faults import shown_error
from greenroom.teams.org.files import made_by

ANSWER = "answer"
INLINE_BYTES = 4 << 20
"""Of one task's files together. Those that do not fit are links."""

STATES = {
    "queued": TaskState.TASK_STATE_SUBMITTED,
    "running": TaskState.TASK_STATE_WORKING,
    "waiting": TaskState.TASK_STATE_INPUT_REQUIRED,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}


def task_of(info: RunInfo, entries: Sequence[facts.Entry]) -> Task:
    """Without its artifacts."""
    return Task(
        id=info.id,
        context_id=info.metadata[CONTEXT_ID],
        status=status_of(info, info.status, info.updated_at, info.result),
        history=_history(info, entries),
    )


def status_of(
    info: RunInfo, name: str, at: float, result: RunResult[Any] | None = None
) -> TaskStatus:
    status = TaskStatus(state=STATES[name])
    status.timestamp.FromMilliseconds(int(at * 1000))
    if result is not None and result.pauses:
        status.message.CopyFrom(input_request(info, result.pauses))
    elif result is not None and (error := result.error) is not None:
        why = Part(text=shown_error(error.kind, error.message))
        status.message.CopyFrom(_message(info, f"{info.id}-error", [why]))
        status.message.metadata.update({"kind": error.kind, "retryable": error.retryable})
    return status


def input_request(info: RunInfo, pauses: Sequence[Pause], problem: str = "") -> Message:
    """Text that is enough to answer by, and the same in `metadata` for programs."""
    if len(pauses) == 1 and not problem:
        text = _question(pauses[0])
    else:
        how = "Begin each answer on a new line, with its id and a colon as here."
        lines = [f"{pause.id}: {_question(pause)}" for pause in pauses]
        text = "\n".join([f"{problem} {how}".strip(), *lines])
    message = _message(info, digest(problem, *(pause.id for pause in pauses)), [Part(text=text)])
    listed = [
        {"pauseId": p.id, "kind": p.kind, "tool": p.tool, "argumentsJson": _arguments(p)}
        for p in pauses
    ]
    ParseDict({"pauses": listed}, message.metadata)
    return message


def answer_artifact(text: str) -> Artifact:
    return Artifact(artifact_id=ANSWER, name=ANSWER, parts=[Part(text=text)])


def answer_text(result: RunResult[Any] | None) -> str | None:
    return str(result.output) if result is not None and result.status == "completed" else None


async def artifacts_of(
    ctx: RequestContext, info: RunInfo, room: int = INLINE_BYTES
) -> list[Artifact]:
    answer = answer_text(info.result)
    files = await file_artifacts(ctx, info, room)
    return files if answer is None else [answer_artifact(answer), *files]


async def file_artifacts(
    ctx: RequestContext, info: RunInfo, room: int = INLINE_BYTES
) -> list[Artifact]:
    found = []
    for file in await files_of(ctx, info):
        part = Part(filename=file.name, media_type=file.media_type)
        if file.size <= room:
            room -= file.size
            part.raw = await to_thread(file.path.read_bytes)
        else:
            part.url = f"{ctx.base_url}/tasks/{info.id}/files/{quote(file.name, safe='')}"
        found.append(Artifact(artifact_id=f"file:{file.name}", name=file.name, parts=[part]))
    return found


async def files_of(ctx: RequestContext, info: RunInfo) -> list[bi.Artifact]:
    made = await made_by(ctx.served.artifacts, info.scope)
    return [file for file in made if file.kind in ("chart", "export")]


def _history(info: RunInfo, entries: Sequence[facts.Entry]) -> list[Message]:
    """What the caller and the task said to each other. The agents' own turns stay private."""
    history: dict[str, Message] = {}
    waited_for: Sequence[Pause] = ()
    for entry in entries:
        match entry.fact:
            case facts.RunStarted(prompt=prompt):
                parts = [Part(text=prompt.text or "[An image]")]
                history[""] = _message(info, info.metadata[MESSAGE_ID], parts, Role.ROLE_USER)
            case facts.RunWaiting(result):
                waited_for = result.pauses
            case facts.PauseAnswered() as answer:
                id = answer.message_id or f"{answer.pause_id}-answer"
                if id not in history:
                    if waited_for:
                        question = input_request(info, waited_for)
                        history[question.message_id], waited_for = question, ()
                    history[id] = _message(info, id, [], Role.ROLE_USER)
                said = f"{answer.decision}: {answer.text}".removesuffix(": ")
                history[id].parts.add(text=answer.text if answer.decision == "answered" else said)
    return list(history.values())


def _message(info: RunInfo, id: str, parts: list[Part], role: Role = Role.ROLE_AGENT) -> Message:
    context = info.metadata[CONTEXT_ID]
    return Message(message_id=id, task_id=info.id, context_id=context, role=role, parts=parts)


def _question(pause: Pause) -> str:
    if pause.kind == "question":
        return str(pause.arguments["question"])
    return f'May {pause.tool} be called with {_arguments(pause)}? Answer "approve" or "deny".'


def _arguments(pause: Pause) -> str:
    """As text, since protobuf would round long numbers and refuse deep nesting."""
    return json.dumps(to_jsonable_python(pause.arguments), ensure_ascii=False)
