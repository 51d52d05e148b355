"""These are the tools by which a model reaches its definition's state and signals."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import ValidationError
from pydantic_core import to_json

from greenroom.actors.events import StateChanged
from greenroom.actors.ref import AgentRef
from greenroom.actors.state import State
from greenroom.base.errors import Refused
from greenroom.base.frozen import freeze
from greenroom.defined.agent import DefinedAgent, Update, updated
from greenroom.defined.host import OWNER, DefinedHost
from greenroom.llm.tree import ConversationServer
from greenroom.models.messages import Message
from greenroom.registry.definition import Definition
from greenroom.registry.tool_names import matching
from greenroom.runs.manager import Runs
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import Tool, ToolError

READ_STATE, UPDATE_STATE, EMIT_SIGNAL = "read_state", "update_state", "emit_signal"


class DefinedTools:
    """This is the source of the tools that a definition gets by declaring a schema or signals.

    State belongs to the long-lived agent that started the run, or else to the conversation.
    Each result is the whole state, so a conversation's own is recorded along with its messages.
    """

    def __init__(self, runs: Runs, host: DefinedHost) -> None:
        self._runs = runs
        self._host = host
        self._states: WeakKeyDictionary[ConversationServer, State] = WeakKeyDictionary()

    def __call__(self, definition: Definition) -> list[Tool]:
        tools = [*self._state_tools(definition), *self._signal_tools(definition)]
        forbidden = definition.disallowed_tools
        return [t for t in tools if not any(matching(f, [t.name], denying=True) for f in forbidden)]

    def _state_tools(self, definition: Definition) -> Iterator[Tool]:
        if not definition.schema:
            return
        schema = self._host.contract(definition.schema).state_type.model_json_schema()
        for field in schema["properties"].values():
            field.pop("title", None)
        del schema["title"]
        yield Tool(
            name=READ_STATE,
            description=f"Read your state: {', '.join(definition.schema)}.",
            parameters={"type": "object", "properties": {}},
            handler=self._read,
            idempotent=True,
        )
        yield Tool(
            name=UPDATE_STATE,
            description="Replace the fields of your state that you give. Returns the new state.",
            parameters=schema,
            handler=self._update,
            idempotent=True,
        )

    def _signal_tools(self, definition: Definition) -> Iterator[Tool]:
        if not (choices := definition.chosen_signals):
            return
        hints = {
            each.type: each.description or (f"on {each.on}" if each.on else "")
            for each in definition.signals.emit
        }
        listed = "".join(f"\n- {type}: {hints[type]}" for type in choices if hints.get(type))
        yield Tool(
            name=EMIT_SIGNAL,
            description=f"Send a signal to whoever listens for it.{listed}",
            parameters={
                "type": "object",
                "properties": {
                    "type": {"type": "string", "enum": list(choices)},
                    "data": {"type": "object", "description": "What listeners need to know"},
                },
                "required": ["type"],
            },
            handler=partial(self._emit, choices),
        )

    async def _read(self, _: dict[str, Any], context: ToolContext[Any]) -> str:
        conversation = self._conversation(context)
        owner = self._owner(conversation)
        return to_json(owner.state if owner else await self._own_state(conversation)).decode()

    async def _update(self, changes: dict[str, Any], context: ToolContext[Any]) -> str:
        conversation = self._conversation(context)
        try:
            if owner := self._owner(conversation):
                return to_json((await owner.ask(Update(changes))).state).decode()
            before = await self._own_state(conversation)
            state = self._states[conversation] = updated(before, changes)
        except Refused as refusal:
            raise ToolError(f"Nothing was changed: {refusal}") from None
        if state != before:
            id, now = f"{context.run_id}/{conversation.path}", self._runs.system.clock.now()
            conversation.broadcast("agent.state_changed", StateChanged(id, state, now))
        return to_json(state).decode()

    async def _emit(
        self,
        choices: dict[str, tuple[str, ...]],
        arguments: dict[str, Any],
        context: ToolContext[Any],
    ) -> str:
        chosen = str(arguments.get("type")).replace("/", ".")
        if chosen not in choices:
            raise ToolError(f"Invalid arguments: type must be one of {', '.join(choices)}")
        for signal_type in choices[chosen]:
            self._conversation(context).broadcast(signal_type, freeze(arguments.get("data")))
        return "Sent."

    def _conversation(self, context: ToolContext[Any]) -> ConversationServer:
        return self._runs.drivers[str(context.run_id)].tree.conversations[context.agent_path]

    def _owner(self, conversation: ConversationServer) -> AgentRef[State, Any] | None:
        scope = conversation.scope
        server = self._runs.system.agents.get((scope.tenant, str(scope.metadata.get(OWNER, ""))))
        if (
            server is None
            or conversation.parent is not None
            or not isinstance(server.agent, DefinedAgent)
        ):
            return None
        return AgentRef(server) if server.name == conversation.definition.name else None

    async def _own_state(self, conversation: ConversationServer) -> State:
        if conversation not in self._states:
            kind = self._host.contract(conversation.definition.schema).state_type
            recorded = _last_recorded(await self._whole_history(conversation), conversation, kind)
            self._states.setdefault(conversation, recorded)  # Another call may have been quicker.
        return self._states[conversation]

    async def _whole_history(self, conversation: ConversationServer) -> Sequence[Message]:
        """Not what the model is shown, from which compaction may have cut the state."""
        own, tree, scope = conversation.state.whole_history, conversation.tree, conversation.scope
        if conversation.parent is not None or not tree.session_history:
            return own
        earlier = await self._runs.store.whole_history(scope.tenant, str(scope.session))
        return [*earlier, *own[len(tree.session_history) :]]


def _last_recorded(
    history: Sequence[Message], conversation: ConversationServer, kind: type[State]
) -> State:
    """From before a pause or a crash, or from an earlier run of the session."""
    names: dict[str | None, str] = {}
    results = []
    for message in history:
        names.update((call.id, call.name) for call in message.tool_calls)
        results.append((names.get(message.call_id), message.text))
    results += [(each.call.name, each.result) for each in conversation.state.calls]
    for name, text in reversed(results):
        if name in (READ_STATE, UPDATE_STATE):
            with suppress(ValidationError):  # A refusal, or the state of another schema.
                return kind.model_validate_json(text)
    return kind()
