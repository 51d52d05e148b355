"""Writes a request in the chat completions format."""

import json
import re
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json, to_jsonable_python

from greenroom.base.settings import ModelSettings
from greenroom.models.endpoint import Endpoint
from greenroom.models.failures import Failure
from greenroom.models.messages import Image, Message, ToolCall
from greenroom.models.model import ModelRequest
from greenroom.models.output import Output
from greenroom.tools.tool import ToolSpec

Json = dict[str, Any]

_CACHED = "_chat_completions_json"
_RESERVED = frozenset({"messages", "stream", "tools"})
_NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)
_MAX_HEADER = 300  # Characters, each of up to 12 bytes once quoted. Servers allow about 8,000.


def write_headers(request: ModelRequest, endpoint: Endpoint) -> Json:
    headers = {
        "x-greenroom-agent": _quote(request.agent),
        "x-greenroom-agent-path": _quote(request.agent_path),
    }
    if endpoint.api_key:
        headers["authorization"] = f"Bearer {endpoint.api_key}"
    return headers | {name.lower(): value for name, value in endpoint.headers.items()}


def write_body(
    request: ModelRequest, endpoint: Endpoint, model: str, output: Output | None, *, streamed: bool
) -> bytes:
    body: Json = {"model": model}
    tools = request.tools
    if output is not None:
        body |= output.fields
        tools += (output.tool,) if output.tool else ()
    if tools:
        body["tools"] = [_tool(tool) for tool in tools]
    if streamed:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    settings = request.settings.over(endpoint.settings) if request.settings else endpoint.settings
    if settings is not None:
        body = _with_settings(body, settings, endpoint)
    try:
        messages = b",".join(map(_encoded, request.messages))
        return b'%b,"messages":[%b]}' % (to_json(body)[:-1], messages)
    except ValueError as error:
        raise Failure("bad_request", f"the request cannot be written as JSON: {error}") from None


def _with_settings(body: Json, settings: ModelSettings, endpoint: Endpoint) -> Json:
    if clash := _RESERVED.intersection(settings.extra_body):
        raise Failure("bad_request", f"extra_body may not set {', '.join(sorted(clash))}")
    fields = {
        **body,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        endpoint.max_tokens_field: settings.max_output_tokens,
        "seed": settings.seed,
        "stop": settings.stop,
        "reasoning_effort": settings.reasoning_effort,
        # Providers refuse this one in a request without tools.
        "parallel_tool_calls": settings.parallel_tool_calls if "tools" in body else None,
        **settings.extra_body,
    }
    return {name: value for name, value in fields.items() if value is not None or name == "model"}


def _encoded(message: Message) -> bytes:
    """Every turn sends the whole history, so each message keeps its own encoded form."""
    cached: bytes | None = message.__dict__.get(_CACHED)
    if cached is None:
        text = json.dumps(
            _message(message), ensure_ascii=False, separators=(",", ":"), default=to_jsonable_python
        )
        cached = message.__dict__[_CACHED] = text.encode(errors="replace")
    return cached


def _message(message: Message) -> Json:
    content = message.content
    wire = {
        **message.extra,
        "role": message.role,
        "content": content if isinstance(content, str) else [_part(part) for part in content],
    }
    if message.tool_calls:
        wire["content"] = wire["content"] or None
        wire["tool_calls"] = [_call(call) for call in message.tool_calls]
    if message.call_id is not None:
        wire["tool_call_id"] = message.call_id
    return wire


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.url, "detail": part.detail}}


def _call(call: ToolCall) -> Json:
    # A model can make up a name that its own provider then refuses to read back.
    name = _NOT_IN_A_NAME.sub("_", call.name[:64]) or "_"
    function = {"name": name, "arguments": call.arguments}
    return {**call.extra, "id": call.id, "type": "function", "function": function}


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _quote(text: str) -> str:
    return quote(text[:_MAX_HEADER], errors="replace")
