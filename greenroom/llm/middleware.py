"""The host's own code around every model request and tool call."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from greenroom.models.model import ModelReply, ModelRequest
from greenroom.tools.context import ToolContext

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolRequest:
    tool: str
    arguments: Mapping[str, Any]
    """Already validated."""
    context: ToolContext[Any]


class Middleware:
    """Override either method. Each may change the request or the result, or answer by itself."""

    async def around_model(
        self, request: ModelRequest, proceed: Callable[[ModelRequest], Awaitable[ModelReply]]
    ) -> ModelReply:
        """Raise `ModelError` to end the conversation with an error of your own kind."""
        return await proceed(request)

    async def around_tool(
        self, request: ToolRequest, proceed: Callable[[ToolRequest], Awaitable[str]]
    ) -> str:
        """Raise `ToolError` to refuse the call, and tell the model why."""
        return await proceed(request)


def wrap(
    core: Callable[[In], Awaitable[Out]], layers: Sequence[Callable[..., Awaitable[Out]]]
) -> Callable[[In], Awaitable[Out]]:
    """`core` inside the layers, of which the first is outermost."""
    for layer in reversed(layers):
        core = partial(_through, layer, core)
    return core


def _through(layer: Callable[..., Awaitable[Out]], proceed: Any, request: Any) -> Awaitable[Out]:
    return layer(request, proceed)
