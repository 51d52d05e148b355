"""Spawn an agent written in code, crash it, and watch it come back. It needs no model.

python examples/spawn_from_code.py
"""

import asyncio

from greenroom import Agent, Directive, Emit, Refused, Runtime, Signal, State


class Stock(State):
    left: int = 10


class Shelf(Agent[Stock, int]):
    channels = ("warehouse",)

    def cmd(self, state: Stock, action: int) -> tuple[Stock, list[Directive]]:
        if action > state.left:
            raise Refused(f"only {state.left} left")
        if action == 0:
            raise RuntimeError("a bug that nobody foresaw")
        state = state.evolve(left=state.left - action)
        return state, [Emit("stock.low", {"left": state.left})] if state.left < 3 else []


def show(signal: Signal) -> None:
    print(f"{signal.source}: {signal.type}")


async def main() -> None:
    async with Runtime() as rt:
        rt.bus.subscribe("agent.*", show, channel="warehouse")
        rt.bus.subscribe("stock.low", lambda signal: print("reorder:", signal.data))
        shelf = await rt.spawn(Shelf, id="tea")

        await shelf.ask(4)
        try:
            await shelf.ask(100)
        except Refused as refusal:  # A refusal reaches the caller, and is not a crash.
            print("refused:", refusal)

        shelf.tell(0)  # The supervisor restarts it, with its state and its mail.
        outcome = await shelf.ask(4)
        print("left:", outcome.state.left)


if __name__ == "__main__":
    asyncio.run(main())
