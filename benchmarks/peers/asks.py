"""Asks per second of one counting agent, in the runtime named on the command line."""

import asyncio
import sys
import time
from dataclasses import dataclass

from benchmarks.peers.isolation import require_isolation


@dataclass
class Add:
    amount: int


async def greenroom():
    from benchmarks.actors import Counter
    from greenroom import Runtime

    async with Runtime() as rt:
        counter = await rt.spawn(Counter)
        await answer_rounds(lambda: counter.ask(1))


async def autogen():
    from autogen_core import AgentId, BaseAgent, SingleThreadedAgentRuntime

    from benchmarks.actors import Tally

    class Counter(BaseAgent):
        state = Tally()

        async def on_message_impl(self, message, ctx):
            self.state = self.state.evolve(count=self.state.count + message.amount)
            return self.state

    runtime, counter = SingleThreadedAgentRuntime(), AgentId("counter", "default")
    await runtime.register_factory("counter", lambda: Counter("Counts."))
    runtime.start()
    await answer_rounds(lambda: runtime.send_message(Add(1), counter))
    await runtime.stop()


async def answer_rounds(ask):
    for line in sys.stdin:
        began = time.perf_counter()
        for _ in range(int(line)):
            await ask()
        print(int(line) / (time.perf_counter() - began), flush=True)


if __name__ == "__main__":
    require_isolation()
    asyncio.run({"greenroom": greenroom, "autogen": autogen}[sys.argv[1]]())
