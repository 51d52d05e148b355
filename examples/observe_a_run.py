"""Watch a lead delegate to a sub-agent, through one subscriber.

    python examples/observe_a_run.py "Where is order 7?"

It uses the endpoint in OPENAI_BASE_URL, OPENAI_API_KEY and GREENROOM_MODEL.
"""

import asyncio
import sys

from greenroom import Definition, Runtime, Signal, facts, tool

LEAD = Definition(
    name="lead",
    description="Answers customers.",
    prompt="Delegate questions about orders to the clerk, then answer in one sentence.",
    tools=["task"],
)
CLERK = Definition(
    name="clerk", description="Finds orders.", prompt="Look the order up.", tools=["find_order"]
)


@tool
async def find_order(number: int) -> str:
    """Look an order up by its number."""
    return "shipped from Leeds" if number == 7 else "no such order"


def show(signal: Signal) -> None:
    match signal.data:
        case facts.ToolStarted(tool=name):
            print(f"{signal.agent_path} calls {name}")
        case facts.ConversationFinished(status=status, usage=usage):
            print(f"{signal.agent_path} {status}, after {usage.total_tokens} tokens")


async def main(question: str) -> None:
    async with Runtime(definitions=[LEAD, CLERK], tools=[find_order]) as rt:
        rt.bus.subscribe("**", show)
        result = await rt.run("lead", question)
    print(result.unwrap())


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Where is order 7?"))
