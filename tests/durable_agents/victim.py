"""A process that passes numbers along until it is killed. Run as: victim.py STORE LOG COUNT."""

import asyncio
import json
import sys
from pathlib import Path

from greenroom import Agent, Perform, Runtime, Schedule, State, Tell


class Tally(State):
    seen: tuple[int, ...] = ()
    timers: int = 0
    performed: int = 0
    unknown: int = 0


class Ledger(Agent[Tally, int]):
    def cmd(self, state, action):
        return state.evolve(seen=(*state.seen, action)), []


class Clerk(Agent[Tally, int | str]):
    def cmd(self, state, action):
        if isinstance(action, str):
            return state.evolve(**{action: getattr(state, action) + 1}), []
        tell = Tell("ledger", action, agent=Ledger)
        directives = [tell, Schedule(0.01, "timers"), Perform(log, (action,))]
        return state.evolve(seen=(*state.seen, action)), directives

    def on_directive_failed(self, state, directive, error):
        return state.evolve(unknown=state.unknown + 1), []


async def log(number):
    with Path(sys.argv[2]).open("a") as file:  # noqa: ASYNC230
        print(number, file=file)
    print("logged", flush=True)
    return "performed"


async def main(store, count):
    async with Runtime(store=store, durable=[Clerk, Ledger], lease=0.3) as rt:
        for number in range(count):
            await rt.send(Clerk, "clerk", number, idempotency_key=str(number))
        while True:
            await rt.clock.sleep(0.02)
            clerk = await rt.durable.state(Clerk, "clerk")
            if clerk.timers >= count and clerk.performed + clerk.unknown >= count:
                ledger = await rt.durable.state(Ledger, "ledger")
                if len(ledger.seen) >= count:
                    return print(json.dumps([clerk.model_dump(), ledger.seen]))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[3])))
