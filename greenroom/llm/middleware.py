"""Middleware is the host's own code around every agent, model request and tool call."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

from greenroom.base.scope import Scope
from greenroom.base.text import well_formed
from greenroom.base.threads import in_thread
from greenroom.llm.facts import ConversationStarted
from greenroom.llm.tool_access import AgentToolset
from greenroom.models.messages import Message
from greenroom.models.model import ModelReply, ModelRequest
from greenroom.registry.definition import Definition
from greenroom.tools.context import ToolContext

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolRequest:
    """This is a tool call on its way through `around_tool`. Change it by `dataclasses.replace`."""

    tool: str
    arguments: Mapping[str, Any]
    """Already validated."""
    context: ToolContext[Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentSetup:
    """An agent's setup is what it is told and given for one conversation.

    `Middleware.prepare` returns it changed, as in `setup.adding("The customer is Acme.")` or
    `setup.without(tools=["refund"])`. Tools and delegates can be taken away, and never added.
    """

    scope: Scope
    definition: Definition
    prompt: Message
    """What the agent is asked, by the caller or by its parent."""
    parent: str | None = None
    """The path of the agent that delegated, or `None` for the run's own agent."""
    tools: tuple[str, ...] = ()
    delegates: tuple[str, ...] = ()
    instructions: str = ""
    """Text that follows the definition's prompt in the system message."""
    history: Sequence[Message] = ()
    """The earlier messages that the agent is shown, as from its session or a hand-off."""

    def adding(self, instructions: str) -> "AgentSetup":
        """Return this setup with another paragraph of instructions."""
        both = filter(None, (self.instructions, instructions))
        return replace(self, instructions="\n\n".join(both))

    def without(self, *, tools: Sequence[str] = (), delegates: Sequence[str] = ()) -> "AgentSetup":
        """Return this setup without the tools and delegates of these names."""
        return replace(
            self,
            tools=tuple(name for name in self.tools if name not in tools),
            delegates=tuple(name for name in self.delegates if name not in delegates),
        )


class Middleware:
    """Middleware is the host's own code around agents, model requests and tool calls.

    Override any method. Each may change the request or the result, or answer by itself.
    """

    hold_back: int | Literal["all"] = 100
    """The characters at the end of streamed text that wait until `filter_output` has seen what
    follows them. With "all", nothing is streamed until `around_model` has returned.
    """

    async def filter_input(self, text: str, scope: Scope) -> str:
        """Rewrite a person's text before it is recorded, or raise `Refused` to turn it down."""
        return text

    def filter_output(self, text: str, scope: Scope) -> str:
        """Rewrite what a model has written so far, before it is streamed or recorded.

        It is called again as the text grows, so keep it quick and pure. Raise `ModelError` to end
        the conversation.
        """
        return text

    async def check_tool(self, request: ToolRequest) -> None:
        """Raise `ToolError` to refuse a call before anybody is asked to approve it."""

    async def prepare(self, setup: AgentSetup) -> AgentSetup:
        """Change what an agent starts with. The result is recorded, and a resumed run reuses it."""
        return setup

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


async def prepare(
    layers: Sequence[Middleware],
    scope: Scope,
    started: ConversationStarted,
    toolset: AgentToolset,
    history: Sequence[Message],
) -> ConversationStarted:
    """The fact that starts a conversation, as each layer's `prepare` leaves it."""
    setup = AgentSetup(
        scope=scope,
        definition=started.definition,
        prompt=started.prompt,
        parent=started.parent,
        tools=started.tools,
        delegates=tuple(toolset.delegates),
        history=history,
    )
    for middleware in layers:
        setup = await middleware.prepare(setup)
    kept = toolset.limited_to(setup.tools, setup.delegates)
    if toolset.instructions is not None:  # Last, since a layer may have taken Skill away.
        # Skills that were chosen anew for each turn would make the provider's cache miss.
        opening = next((each for each in history if each.role == "user"), started.prompt)
        read = partial(toolset.instructions, opening.text, "Skill" in kept.tools)
        setup = replace(setup, instructions=await in_thread(read)).adding(setup.instructions)
    is_narrowed = len(kept.delegates) < len(toolset.delegates)
    return replace(
        started,
        tools=kept.names,
        instructions=well_formed(setup.instructions),
        delegates=tuple(kept.delegates) if is_narrowed else None,
    )


def wrap(
    core: Callable[[In], Awaitable[Out]], layers: Sequence[Callable[..., Awaitable[Out]]]
) -> Callable[[In], Awaitable[Out]]:
    """`core` inside the layers, of which the first is outermost."""
    for layer in reversed(layers):
        core = partial(_through, layer, core)
    return core


def _through(layer: Callable[..., Awaitable[Out]], proceed: Any, request: Any) -> Awaitable[Out]:
    return layer(request, proceed)
