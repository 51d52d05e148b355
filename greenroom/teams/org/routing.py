"""Routing sends each agent to its own endpoint, and delegates where the model does not."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from greenroom import Message, Middleware, ModelError, ModelReply, ModelRequest, ToolCall, Usage
from greenroom.teams.org.models import DEFAULT_PROVIDER
from greenroom.teams.written_calls import Proceed, calling, delegates_in, written_call

METADATA_KEY = "greenroom.org"
"""Under it, a run records `agents` by their names in the run, the `fallback` among them, and
whether its message `needs_data`."""

ASSISTANT = "assistant"
TASK = "task"
BY_EXPERTISE = "expertise_"
"""Starts the id of a call that this code made, not the model."""

_EXCUSE = re.compile(
    r"(?i)\b(I|we)\b[^.]{0,30}(n['\u2019]t|not|no|unable to|cannot)\b[^.]{0,30}"
    r"\b(access|see|have (the|that|this|any|enough) (\w+ )?(data|information))\b"
)


def shows_pay(metadata: Mapping[str, Any]) -> bool:
    """Whether a run's agents see pay. They see none in a run that the orchestrator did not make."""
    return metadata.get(METADATA_KEY, {}).get("pay") is True


class Routing(Middleware):
    """This applies each agent's provider, and delegates by expertise when the model does not."""

    async def around_model(self, request: ModelRequest, proceed: Proceed) -> ModelReply:
        notes = request.scope.metadata.get(METADATA_KEY)
        if not notes or not (role := notes["agents"].get(request.agent)):
            return await proceed(request)
        if not role.get("has_context", True):
            why = "its data could not be loaded; see the log"
            raise ModelError("context_failed", why, retryable=True)
        provider = role.get("provider", DEFAULT_PROVIDER)
        request = replace(request, endpoints=() if provider == DEFAULT_PROVIDER else (provider,))
        is_routing = request.agent_path == ASSISTANT and request.messages[-1].role == "user"
        # After a follow-up, the agents that were consulted already are not forced on it again.
        is_routing = is_routing and not any(each.tool_calls for each in request.messages)
        if is_routing and not request.is_summary:
            return await _route(request, proceed, notes["fallback"], notes.get("needs_data", True))
        return await proceed(request)


async def _route(
    request: ModelRequest, proceed: Proceed, fallback: Sequence[str], needs_data: bool
) -> ModelReply:
    """Ask the model, and consult `fallback` only where it leaves the person with no answer."""
    try:
        reply = await proceed(request)
    except ModelError as error:
        if not fallback or error.kind == "context_overflow":  # That is asked again, shortened.
            raise
        reply = ModelReply(Message.assistant(""), "expertise", Usage())
    if not reply.message.tool_calls and (written := written_call(request, reply)):
        reply = calling(reply, "call_in_reply", *written)
    if not fallback or any(_is_usable(call, request) for call in reply.message.tool_calls):
        return reply
    text = reply.message.text.strip()
    if text and not (reply.message.tool_calls or needs_data or _EXCUSE.search(text)):
        return reply
    question = request.messages[-1].text
    calls = tuple(
        ToolCall(BY_EXPERTISE + str(n), TASK, json.dumps({"subagent_type": to, "prompt": question}))
        for n, to in enumerate(fallback)
    )
    return replace(reply, message=Message("assistant", "", calls), finish_reason="tool_calls")


def _is_usable(call: ToolCall, request: ModelRequest) -> bool:
    spec = next((each for each in request.tools if each.name == call.name), None)
    if spec is None or call.problem is not None:
        return False
    if call.name != TASK:
        return True
    arguments: Mapping[str, Any] = json.loads(call.arguments)
    return arguments.get("subagent_type") in delegates_in(request) and bool(arguments.get("prompt"))
