"""`Progress` folds a remote task's events into what is known of it."""

from collections.abc import Callable, Iterable

from a2a.types import Artifact, Message, Part, Role, StreamResponse, Task, TaskState
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES

from greenroom import LimitReached
from greenroom.a2a.parts import text_of

MAX_TEXT_LENGTH = 100_000
MAX_ARTIFACTS = 100
MAX_ID_LENGTH = 1000


class Progress:
    """A task's progress is its state, its latest message and the text of its artifacts."""

    def __init__(self, task_id: str = "", context_id: str = "") -> None:
        self.task_id, self.context_id = task_id, context_id
        self.state: int = TaskState.TASK_STATE_UNSPECIFIED
        self.said = ""
        """The agent's latest message: a question, a reason, or an answer with no artifact."""
        self.message_ids: set[str] = set()
        self.on_written: Callable[[str], None] = lambda _: None
        self._artifacts: dict[str, str] = {}

    @property
    def has_ended(self) -> bool:
        return self.state in TERMINAL_TASK_STATES

    @property
    def is_settled(self) -> bool:
        return self.has_ended or self.state in INTERRUPTED_TASK_STATES

    @property
    def written(self) -> str:
        return "\n\n".join(filter(None, self._artifacts.values()))

    @property
    def answer(self) -> str:
        return _cut(self.written.rstrip("\n") or self.said)

    def take(self, event: StreamResponse) -> None:
        if event.HasField("task"):
            self.take_task(event.task)
        elif event.HasField("message"):
            self.take_message(event.message)
        elif event.HasField("status_update"):
            self.state = event.status_update.status.state
            self.said = _said(event.status_update.status.message.parts)
        elif event.HasField("artifact_update"):
            self._write(event.artifact_update.artifact, append=event.artifact_update.append)
            self.on_written(self.written)

    def take_message(self, message: Message) -> None:
        self.state, self.said = TaskState.TASK_STATE_COMPLETED, _said(message.parts)

    def take_task(self, task: Task) -> None:
        if not self.task_id:
            if not task.id or max(len(task.id), len(task.context_id)) > MAX_ID_LENGTH:
                raise LimitReached(f"a task's ids have 1 to {MAX_ID_LENGTH:,} characters")
            self.task_id, self.context_id = task.id, task.context_id
        self.state, self.said = task.status.state, _said(task.status.message.parts)
        self.message_ids = {message.message_id for message in task.history}
        if not self.said and task.history and task.history[-1].role == Role.ROLE_AGENT:
            self.said = _said(task.history[-1].parts)
        self._artifacts = {}
        for artifact in task.artifacts:
            self._write(artifact, append=False)
        self.on_written(self.written)

    def _write(self, artifact: Artifact, *, append: bool) -> None:
        key = artifact.artifact_id[:MAX_ID_LENGTH]
        if key not in self._artifacts and len(self._artifacts) >= MAX_ARTIFACTS:
            raise LimitReached(f"a task may have {MAX_ARTIFACTS} artifacts")
        before = self._artifacts.get(key, "") if append else ""
        self._artifacts[key] = ""
        # One character more than the limit, so that `_cut` can tell that there was more.
        room = MAX_TEXT_LENGTH + 1 - sum(map(len, self._artifacts.values()))
        self._artifacts[key] = (before + text_of(artifact.parts, ""))[:room]


def _said(parts: Iterable[Part]) -> str:
    return _cut(text_of(parts).strip())


def _cut(text: str) -> str:
    if len(text) <= MAX_TEXT_LENGTH:
        return text
    return f"{text[:MAX_TEXT_LENGTH]}\n[Cut: the remote agent wrote more.]"
