"""A `Reply` turns one reply of a model into AG-UI events, as it is written."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ag_ui import core as ag

from greenroom import Message

Events = Iterator[ag.BaseEvent]


class Reply:
    """This is a reply as the client has it: its reasoning, its text and its tool calls.

    Its ids come from its place in the run. They are the same from any process, and unique in a
    thread, which a provider's call ids are not.
    """

    def __init__(self, id: str, agent: str, subagent_run_id: str | None) -> None:
        self.id, self._agent = id, agent
        self._message_id = f"{id}:text"
        self._owner: dict[str, Any] = {"subagent_run_id": subagent_run_id}
        self._thoughts: dict[str, list[str]] = defaultdict(list)
        self._open_thought: str | None = None
        self._text: list[str] = []
        self._tools: dict[int, str] = {}
        self._arguments: dict[int, list[str]] = defaultdict(list)

    @property
    def has_content(self) -> bool:
        return bool(self._text or self._tools)

    def call_id(self, index: int) -> str:
        return f"{self.id}:call{index}"

    def think(self, text: str, sequence: int) -> Events:
        if (id := self._open_thought) is None:
            id = self._open_thought = f"{self.id}:thought{sequence}"
            yield ag.ReasoningStartEvent(message_id=id, **self._owner)
            yield ag.ReasoningMessageStartEvent(message_id=id, **self._owner)
        self._thoughts[id].append(text)
        yield ag.ReasoningMessageContentEvent(message_id=id, delta=text, **self._owner)

    def write(self, text: str) -> Events:
        if not text:
            return
        yield from self._end_thought()
        id = self._message_id
        if not self._text:
            yield ag.TextMessageStartEvent(
                message_id=id, role="assistant", name=self._agent, **self._owner
            )
        self._text.append(text)
        yield ag.TextMessageContentEvent(message_id=id, delta=text, **self._owner)

    def call(self, index: int, tool: str, text: str) -> Events:
        yield from self._end_thought()
        id = self.call_id(index)
        if index not in self._tools:
            self._tools[index] = tool
            yield ag.ToolCallStartEvent(
                tool_call_id=id,
                tool_call_name=tool,
                parent_message_id=self._message_id,
                **self._owner,
            )
        if text:
            self._arguments[index].append(text)
            yield ag.ToolCallArgsEvent(tool_call_id=id, delta=text, **self._owner)

    def is_start_of(self, message: Message) -> bool:
        """It is not if pieces were missed, or if middleware changed the reply."""
        calls = message.tool_calls
        return message.text.startswith("".join(self._text)) and all(
            index < len(calls)
            and calls[index].name == tool
            and calls[index].arguments.startswith("".join(self._arguments[index]))
            for index, tool in self._tools.items()
        )

    def complete(self, message: Message, reasoning: str) -> Events:
        """Send whatever the recorded reply has beyond the pieces."""
        if reasoning and not self._thoughts:
            yield from self.think(reasoning, 0)
        yield from self.write(message.text[sum(map(len, self._text)) :])
        for index, call in enumerate(message.tool_calls):
            sent = sum(map(len, self._arguments[index]))
            yield from self.call(index, call.name, call.arguments[sent:])
        yield from self.close()

    def close(self) -> Events:
        yield from self._end_thought()
        if self._text:
            yield ag.TextMessageEndEvent(message_id=self._message_id, **self._owner)
        for index in self._tools:
            yield ag.ToolCallEndEvent(tool_call_id=self.call_id(index), **self._owner)

    def erase(self) -> None:
        """Forget the text and the calls. A client keeps reasoning, so that stays."""
        self._text.clear()
        self._tools.clear()
        self._arguments.clear()

    def messages(self) -> Iterator[ag.Message]:
        for id, pieces in self._thoughts.items():
            yield ag.ReasoningMessage(id=id, content="".join(pieces), **self._owner)
        calls = [
            ag.ToolCall(
                id=self.call_id(index),
                function=ag.FunctionCall(name=tool, arguments="".join(self._arguments[index])),
            )
            for index, tool in self._tools.items()
        ]
        if self.has_content:
            yield ag.AssistantMessage(
                id=self._message_id,
                name=self._agent,
                content="".join(self._text) or None,
                tool_calls=calls or None,
                **self._owner,
            )

    def _end_thought(self) -> Events:
        if (id := self._open_thought) is not None:
            self._open_thought = None
            yield ag.ReasoningMessageEndEvent(message_id=id, **self._owner)
            yield ag.ReasoningEndEvent(message_id=id, **self._owner)
