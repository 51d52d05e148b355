"""For a pipe or a file, a run is shown as one line for each event."""

from contextlib import nullcontext
from typing import Any

from greenroom import Signal, Usage, facts
from greenroom.cli.terminal import duration, note, one_line
from greenroom.cli.tree import RunTree, brief, todo_list

_WIDTH = 160


class PlainLines(nullcontext[None]):
    """This view writes a line for each signal that a person would want to see."""

    def __init__(self, tree: RunTree) -> None:
        super().__init__()
        self._tree = tree

    def show(self, signal: Signal) -> None:
        self._tree.add(signal.type, signal.data, signal.agent_path, signal.timestamp)
        if (root := self._tree.root) and (summary := _summary(signal.data)):
            elapsed = duration(signal.timestamp - root.started)
            note(f"{elapsed:>7}  {one_line(f'{signal.agent_path}: {summary}', _WIDTH)}")


def spending(usage: Usage) -> str:
    requests = f"{usage.requests:,} request{'' if usage.requests == 1 else 's'}"
    return f"{requests}, {usage.total_tokens:,} tokens"


def _summary(fact: Any) -> str | None:
    match fact:
        case facts.ConversationStarted():
            return "started"
        case facts.MessageReceived():
            return f"gets a message: {fact.message.text}"
        case facts.ToolStarted() if todos := todo_list(fact.tool, fact.arguments):
            done = sum(status == "completed" for status, _ in todos)
            left = "; ".join(text for status, text in todos if status in ("pending", "in_progress"))
            return f"has done {done} of {len(todos)} steps{left and f'. To do: {left}'}"
        case facts.ToolStarted():
            return f"calls {fact.tool}({brief(fact.arguments)})"
        case facts.ToolFinished(outcome="ok"):
            return f"{fact.tool} ok"
        case facts.ToolFinished():
            return f"{fact.tool} {fact.outcome}: {fact.text.removeprefix('Error: ')}"
        case facts.PauseOpened():
            return f"waits for a person: {fact.pause.tool}"
        case facts.ConversationFinished():
            return f"{fact.status}, {spending(fact.usage)}"
    return None
