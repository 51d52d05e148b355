"""A `RunTree` holds what a run has done so far, gathered from its signals or its facts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from greenroom import facts

_DRAFT_LENGTH = 20_000  # More than a screen holds.


@dataclass(kw_only=True)
class Step:
    """A step is one row of the tree, such as a tool call."""

    name: str
    detail: str
    started: float
    ended: float | None = None
    state: str = "working"
    """Or "waiting", "ok", or how it went wrong."""
    problem: str = ""
    arguments: Any = None


@dataclass(kw_only=True)
class Conversation(Step):
    """A conversation is an agent's row, with its own steps under it."""

    steps: dict[str, Step] = field(default_factory=dict)
    """By call id. A child takes the place of the `task` call that started it."""
    tokens: int = 0
    draft: str = ""
    """The end of the reply that is arriving."""
    todos: list[tuple[str, str]] = field(default_factory=list)
    """The status and text of each step in the last list that it wrote with TodoWrite."""


class RunTree:
    """A run's tree holds its conversations by path, and the last sequence number seen."""

    def __init__(self, past: Iterable[facts.Entry] = ()) -> None:
        self.conversations: dict[str, Conversation] = {}
        self.cursor = 0
        self._root_path = ""
        for entry in past:
            self.add(entry.fact.signal_type, entry.fact, entry.agent_path, entry.timestamp)
            self.cursor = entry.sequence

    @property
    def root(self) -> Conversation | None:
        """The conversation that answers, which a hand-off changes."""
        return self.conversations.get(self._root_path)

    def add(self, type: str, data: Any, path: str | None, at: float) -> None:
        if isinstance(data, facts.ConversationStarted):
            self._begin(data, str(path), at)
        elif isinstance(data, facts.RunWaiting):
            for each in self.conversations.values():
                each.state = "waiting" if each.ended is None else each.state
        elif (conversation := self.conversations.get(path or "")) is not None:
            if conversation.ended is None:
                conversation.state = "working"
            if type == "model.delta":
                conversation.draft = (conversation.draft + data.text)[-_DRAFT_LENGTH:]
            elif type in ("model.requested", "model.reset"):
                conversation.draft = ""
            else:
                _apply(conversation, data, at)

    def stop(self) -> None:
        """Nobody follows it any further, so nothing should look busy."""
        for conversation in self.conversations.values():
            for step in (conversation, *conversation.steps.values()):
                step.state = "stopped" if step.state == "working" else step.state

    def _begin(self, fact: facts.ConversationStarted, path: str, at: float) -> None:
        detail = "" if fact.parent is None else fact.description or fact.prompt.text
        begun = Conversation(name=fact.definition.name, detail=detail, started=at)
        self.conversations[path] = begun
        if fact.parent is None:
            begun.started = self.root.started if self.root else at
            self._root_path = path
        elif fact.parent in self.conversations:
            self.conversations[fact.parent].steps[str(fact.call_id)] = begun


def todo_list(tool: str, arguments: Any) -> list[tuple[str, str]] | None:
    """Return the list that a call writes, or `None` if it is not such a call."""
    todos = (arguments or {}).get("todos") if tool == "TodoWrite" else None
    if not isinstance(todos, list) or not all(isinstance(each, dict) for each in todos):
        return None
    return [(str(each.get("status", "pending")), str(each.get("content"))) for each in todos]


def brief(arguments: Any) -> str:
    """A call's arguments as a person would skim them."""
    if len(arguments) == 1:
        return str(*arguments.values())
    return ", ".join(f"{name}={value!s:.200}" for name, value in arguments.items())


def _apply(conversation: Conversation, fact: Any, at: float) -> None:
    steps = conversation.steps
    match fact:
        case facts.ModelReplied():
            conversation.tokens += fact.usage.total_tokens
            conversation.draft = ""
        case facts.ToolStarted() if not isinstance(steps.get(fact.call_id), Conversation):
            steps[fact.call_id] = Step(name=fact.tool, detail=brief(fact.arguments), started=at)
            steps[fact.call_id].arguments = fact.arguments
        case facts.PauseOpened():
            tool, detail = fact.pause.tool, brief(fact.pause.arguments)
            steps[fact.call_id] = Step(name=tool, detail=detail, started=at, state="waiting")
        case facts.ToolFinished() if not isinstance(steps.get(fact.call_id), Conversation):
            step = steps.setdefault(fact.call_id, Step(name=fact.tool, detail="", started=at))
            step.ended, step.state = at, fact.outcome
            step.problem = "" if fact.outcome == "ok" else fact.text.removeprefix("Error: ")
            if not step.problem and (todos := todo_list(step.name, step.arguments)) is not None:
                conversation.todos = todos
                del steps[fact.call_id]  # The list is shown in place of the calls that wrote it.
        case facts.ConversationFinished():
            conversation.ended, conversation.draft = at, ""
            conversation.state = "ok" if fact.status == "completed" else fact.status
            conversation.problem = fact.error.message if fact.error else ""
