import asyncio

from greenroom import Definition, ToolContext, tool
from greenroom.testing import call

TEAM = [
    Definition(name="lead", tools=["task"]),
    Definition(name="buyer", tools=["task"]),
    Definition(name="clerk", prompt="Be exact."),
]
DOWN = {
    "lead": [call("task", subagent_type="buyer", prompt="Buy it.")],
    "buyer": [call("task", subagent_type="clerk", prompt="Pay for it.")],
}
UP = {"lead": ["done"], "buyer": ["bought"], "clerk": ["paid"]}


class Gate:
    """Something that a script or a tool stops at until the test lets it through."""

    def __init__(self):
        self.reached, self.open = asyncio.Event(), asyncio.Event()

    async def enter(self):
        self.reached.set()
        await self.open.wait()

    def then(self, reply):
        async def respond(request):
            await self.enter()
            return reply

        return respond


def payer(payments, gate=None, **options):
    @tool(**options)
    async def pay(context: ToolContext, amount: int = 1) -> str:
        """Pay."""
        payments.append((amount, context.idempotency_key))
        if gate:
            await gate.enter()
        return f"paid {amount}"

    return pay


async def result_in(runtime, run):
    return await (await runtime.get_run(run.id)).result()


def last_message(runtime, agent):
    return runtime.scripted.requests_from(agent)[-1].messages[-1].text
