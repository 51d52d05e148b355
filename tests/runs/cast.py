"""The agents and tools that these tests share."""

import asyncio

from greenroom import Definition, tool
from greenroom.testing import call

CAST = (
    Definition(name="lead", description="Leads.", prompt="You lead.", tools=["task"]),
    Definition(name="clerk", description="Looks orders up.", prompt="You look up."),
)


@tool
async def lookup(q: str) -> str:
    """Look an order up."""
    return f"order {q} has shipped"


class Gate:
    """A tool that stays open until the test lets it go."""

    def __init__(self, **options):
        self.entered, self.opened, self.left = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def slow() -> str:
            """Take a long time."""
            self.entered.set()
            try:
                await self.opened.wait()
            finally:
                self.left.set()
            return "done"

        self.tool = tool(slow, **options)


def task(agent="clerk", prompt="go"):
    return call("task", subagent_type=agent, prompt=prompt, description="A job")


def results(request):
    return [message.text for message in request.messages if message.role == "tool"]


def echo(request):
    """Answers with the tool results that it was shown."""
    return " | ".join(results(request))


def tool_names(request):
    return [spec.name for spec in request.tools]
