"""This module chooses the protocol and the form of each attempt."""

import hashlib
import importlib.util
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from greenroom.base.log import logger
from greenroom.base.settings import ModelSettings
from greenroom.models.endpoint import Endpoint
from greenroom.models.model import ModelRequest
from greenroom.models.protocols import anthropic
from greenroom.models.protocols.attempt import ANSWER, Attempt, OutputForm
from greenroom.models.refusals import Feature
from greenroom.tools.tool import ToolSpec

_OPTIONAL = frozenset(
    {"temperature", "top_p", "seed", "stop", "parallel_tool_calls", "reasoning_effort"}
)
_UNTYPED = OutputForm()
_ANSWER_DESCRIPTION = "Give your final answer. Call it alone, and last."
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/([^/?]+)")


def choose_protocol(
    endpoint: Endpoint, settings: ModelSettings, refused: frozenset[Feature]
) -> str:
    if endpoint.protocol != "auto":
        return endpoint.protocol
    native, has_chat_too = _native_protocol(endpoint.base_url)
    # These settings were written for chat completions, and may mean nothing in another protocol.
    is_for_chat = settings.extra_body or settings.seed is not None or settings.stop
    first = "chat" if is_for_chat and has_chat_too else native
    if first == "anthropic" and has_chat_too and not _has_anthropic_sdk():
        return "chat"
    if "protocol" not in refused or native in ("anthropic", "gemini"):
        return first
    return "chat" if first == "responses" or "other_protocol" in refused else "responses"


def plan_attempt(
    request: ModelRequest,
    endpoint: Endpoint,
    model: str,
    settings: ModelSettings,
    refused: frozenset[Feature],
    is_streamed: bool,
) -> Attempt:
    given = settings
    protocol, stop = choose_protocol(endpoint, settings, refused), settings.stop or ()
    if left_out := _OPTIONAL & refused:
        cleared: dict[str, Any] = dict.fromkeys(left_out)
        settings = replace(settings, **cleared)
    output = _UNTYPED
    if (schema := request.output_schema) is not None:
        mode = endpoint.structured_output
        if mode == "auto" and protocol == "anthropic" and not anthropic.can_enforce(schema):
            mode = "tool"
        output = _choose_form(schema, request.tools, mode, refused)
    if protocol == "responses":  # Azure takes the deployment in the body there.
        model = deployment_of(endpoint) or model
    is_cut_here = stop and (protocol == "responses" or "stop" in refused)
    return Attempt(
        request=request,
        endpoint=endpoint,
        protocol=protocol,
        provider=_tag(protocol, endpoint.base_url),
        model=model,
        given_settings=given,
        settings=settings,
        stop=tuple(filter(None, [stop] if isinstance(stop, str) else stop)) if is_cut_here else (),
        output=output,
        refused=refused,
        is_streamed=is_streamed,
    )


def deployment_of(endpoint: Endpoint) -> str | None:
    """Return the Azure deployment that an endpoint's URL names, which is also its model."""
    return found[1] if (found := _AZURE_DEPLOYMENT.search(endpoint.base_url)) else None


def _choose_form(
    schema: Mapping[str, Any], tools: tuple[ToolSpec, ...], mode: str, refused: frozenset[Feature]
) -> OutputForm:
    """Return the strictest form that `mode` allows and the provider has not refused."""
    if mode == "json_schema" or (mode == "auto" and "json_schema" not in refused):
        return OutputForm(schema)
    if "output_tool" in refused and not tools:
        shown = to_json(schema).decode()
        return OutputForm(instruction=f"Answer with only JSON that fits this schema:\n{shown}")
    name = ANSWER
    while any(tool.name == name for tool in tools):
        name += "_"
    tool = ToolSpec(name=name, description=_ANSWER_DESCRIPTION, parameters=schema)
    if "forced_tool" in refused:
        return OutputForm(tool=tool, instruction=f"Give your final answer by calling {name}.")
    return OutputForm(tool=tool, is_forced=True)


@lru_cache(maxsize=1024)
def _native_protocol(url: str) -> tuple[str, bool]:
    """Return the protocol of a URL's host, and whether chat completions is at that URL too."""
    parts = urlsplit(url)
    host = f".{parts.hostname}"
    if host.endswith(".api.openai.com"):
        return "responses", True
    if host == ".api.anthropic.com":
        return "anthropic", parts.path == "/v1"
    if host == ".generativelanguage.googleapis.com" and not parts.path.endswith("/openai"):
        return "gemini", False
    return "chat", True


@lru_cache(maxsize=1024)
def _tag(protocol: str, url: str) -> str:
    """The tag is stored and shown to tenants, so it holds a digest and not the URL."""
    return f"{protocol}:{hashlib.sha256(url.partition('?')[0].encode()).hexdigest()[:12]}"


@cache
def _has_anthropic_sdk() -> bool:
    if importlib.util.find_spec("anthropic") is None:
        logger().warning("Claude is reached by chat completions; install the 'anthropic' extra")
        return False
    return True
