"""These functions give Greenroom's facts the names of the GenAI conventions."""

import json
from typing import Any

from pydantic_core import to_json

from greenroom import Message, Usage

Attributes = dict[str, Any]


def usage(spent: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": spent.input_tokens,
        "gen_ai.usage.output_tokens": spent.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": spent.cached_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": spent.reasoning_tokens or None,
    }


def prompt(message: Message, instructions: str) -> Attributes:
    return {
        "gen_ai.system_instructions": as_text([_text(instructions)]) if instructions else None,
        "gen_ai.input.messages": as_text([_message(message)]),
    }


def reply(message: Message, finish_reason: str) -> Attributes:
    return {
        "gen_ai.output.messages": as_text([{**_message(message), "finish_reason": finish_reason}])
    }


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()


def _message(message: Message) -> dict[str, Any]:
    """Images are left out: one may be megabytes long, or a signed URL."""
    calls = [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": json.loads(c.arguments)}
        for c in message.tool_calls
    ]
    return {"role": message.role, "parts": [_text(message.text), *calls] if message.text else calls}


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "content": text}
