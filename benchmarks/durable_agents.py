"""Messages a second through durable agents, from `send` to the committed step.

Run as: python benchmarks/durable_agents.py [POSTGRES_URL]
"""

import asyncio
import sys
import tempfile
import time

from greenroom import Agent, Runtime, State

MESSAGES = 2000


class Tally(State):
    count: int = 0


class Counter(Agent[Tally, int]):
    def cmd(self, state: Tally, action: int) -> tuple[Tally, list]:
        return state.evolve(count=state.count + action), []


async def measure(label: str, store: str | None, agents: int) -> None:
    async with Runtime(store=store, durable=[Counter]) as rt:

        async def feed(id: str) -> None:
            receipts = [await rt.send(Counter, id, 1) for _ in range(MESSAGES // agents)]
            await rt.durable.result(receipts[-1])
            assert (await rt.durable.state(Counter, id)).count == len(receipts)
            await rt.durable.delete(id)

        began, cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*(feed(f"counter-{number}") for number in range(agents)))
        rate = MESSAGES / (time.perf_counter() - began)
        cost = (time.process_time() - cpu) / MESSAGES * 1000
    print(f"{label:<11}{agents:>4} agents {rate:>8,.0f} messages/s {cost:>6.2f} ms of CPU each")


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        stores = {"memory": None, "SQLite": f"{folder}/store.db"}
        if len(sys.argv) > 1:
            stores["PostgreSQL"] = sys.argv[1]
        for label, store in stores.items():
            for agents in (1, 100):
                await measure(label, store, agents)


if __name__ == "__main__":
    asyncio.run(main())
