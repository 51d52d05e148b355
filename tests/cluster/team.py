"""The agents that the cluster's tests run. Shards import this."""

import asyncio
from collections import Counter

from pydantic import BaseModel

from greenroom import Agent, Definition, Reply, State, ToolContext, tool
from greenroom.testing import call

LEAD = Definition(name="lead", prompt="You lead.", tools=["task"])
CLERK = Definition(name="clerk", prompt="You look orders up.", tools=["lookup"])
ASKER = Definition(name="asker", prompt="You ask.", tools=["ask_user_question"])
TALKER = Definition(name="talker", prompt="You talk.", tools=[])


@tool(idempotent=True)
async def lookup(order: str, context: ToolContext) -> str:
    """Look an order up by its number."""
    if log := context.metadata.get("log"):
        with open(log, "a") as lines:  # noqa: ASYNC230, PTH123
            lines.write(f"{order}\n")
    return f"{order} has shipped"


TEAM = {"definitions": [LEAD, CLERK, ASKER, TALKER], "tools": [lookup], "model": "scripted"}


class Delivery(BaseModel):
    day: str


class Total(State):
    count: int = 0


class Adder(Agent[Total, int]):
    def cmd(self, state, action):
        return state.evolve(count=state.count + action), [Reply(state.count + action)]


class Script:
    """Answers the team. While `gate` is shut it holds the clerk's last request and the talker's."""

    def __init__(self):
        self.gate = asyncio.Event()
        self.gate.set()
        self.asked = Counter()
        """By the system prompt, the user's, and the role of the last message."""
        self.held = self.most_held = 0
        self._changed = asyncio.Event()

    async def __call__(self, request):
        system, last = request.messages[0].text, request.messages[-1]
        prompt = [each.text for each in request.messages if each.role == "user"][-1]
        self.asked[system.split(".")[0], prompt, last.role] += 1
        if system.startswith("You talk"):
            await self._hold()
            count = sum(each.role == "user" for each in request.messages)
            return {"day": "Monday"} if request.output_schema else f"{prompt} is number {count}"
        if last.role == "tool":
            if system.startswith("You look"):
                await self._hold()
            return last.text
        if system.startswith("You lead"):
            return call("task", subagent_type="clerk", prompt=prompt)
        if system.startswith("You ask"):
            return call("ask_user_question", question="Which?")
        return call("lookup", order=prompt)

    async def holding(self, count):
        while self.held != count:
            await self.changed()

    async def changed(self):
        self._changed.clear()
        await self._changed.wait()

    async def _hold(self):
        self.held += 1
        self.most_held = max(self.most_held, self.held)
        self._changed.set()
        try:
            await self.gate.wait()
        finally:
            self.held -= 1
            self._changed.set()


async def until_alive(runtime, shards):
    while sum(link.is_up for link in runtime._fleet.shards) != shards:
        await runtime._fleet._change.wait()
