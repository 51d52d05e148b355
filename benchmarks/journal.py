"""What the journal costs: CPU beside an in-memory run, and bytes as a conversation grows.

    python benchmarks/journal.py [--runs 1000] [--concurrency 50] [--rounds 3]

A run is a lead that delegates to a clerk, which calls a tool: four model requests. With --http
they go through the gateway to a server in another process, whose CPU is not counted. Without it
the model costs next to nothing, which is the worst case for the ratio.
"""

import argparse
import asyncio
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from greenroom import Budget, Definition, Runtime, tool
from greenroom.testing import ScriptedModel, ScriptedServer, call

TEAM = [
    Definition(name="lead", prompt="You lead.", tools=["task"]),
    Definition(name="clerk", prompt="You look orders up.", tools=["lookup"]),
]


@tool
async def lookup(order: int) -> str:
    """Look an order up by its number."""
    return "shipped " * 25


def reply(request):
    if request.messages[-1].role == "tool":
        return "Order 7 has shipped."
    if request.messages[0].text.startswith("You lead"):
        return call("task", subagent_type="clerk", prompt="Where is order 7?")
    return call("lookup", order=7)


def serve(pipe):
    async def until_told():
        async with ScriptedServer(ScriptedModel(reply)) as server:
            pipe.send(server.base_url)
            await asyncio.to_thread(pipe.recv)

    asyncio.run(until_told())


async def cpu_per_run(store, base_url, runs, concurrency):
    model = {"model": "scripted", "base_url": base_url, "api_key": "none"}
    model = model if base_url else {"model": ScriptedModel(reply)}
    async with Runtime(**model, definitions=TEAM, tools=[lookup], store=store) as runtime:

        async def work(count):
            for _ in range(count):
                (await runtime.run("lead", "Where is order 7?")).unwrap()

        await asyncio.gather(*(work(1) for _ in range(concurrency)))
        began, each = time.process_time(), max(runs // concurrency, 1)
        await asyncio.gather(*(work(each) for _ in range(concurrency)))
        return (time.process_time() - began) / (each * concurrency) * 1000


async def bytes_stored(path, turns):
    model = ScriptedModel([*[call("lookup", order=7)] * turns, "Done."])
    clerk = Definition(name="clerk", max_turns=turns + 1)
    budget = Budget(requests=turns + 1, tokens=10**9)
    async with Runtime(model=model, tools=[lookup], store=path, budget=budget) as runtime:
        (await runtime.run(clerk, "Look them all up.", session="long")).unwrap()
    return path.stat().st_size


async def measure(options, base_url, folder):
    memory, sqlite = [], []
    for number in range(options.rounds):
        for times, store in ((memory, None), (sqlite, folder / f"cpu{number}.db")):
            times.append(await cpu_per_run(store, base_url, options.runs, options.concurrency))
    in_memory, on_disk = statistics.median(memory), statistics.median(sqlite)
    print(f"CPU a run at {options.concurrency} at once: memory {in_memory:.2f} ms,", end=" ")
    print(f"SQLite {on_disk:.2f} ms, ratio {on_disk / in_memory:.2f}")
    empty = await bytes_stored(folder / "empty.db", 0)
    for turns in (100, 200, 400):
        size = await bytes_stored(folder / f"turns{turns}.db", turns) - empty
        print(f"{turns} turns: {size:,} bytes, {size // turns:,} a turn")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--concurrency", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--http", action="store_true")
    options, base_url = parser.parse_args(), None
    if options.http:
        here, there = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(there,), daemon=True).start()
        base_url = here.recv()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(options, base_url, Path(folder)))


if __name__ == "__main__":
    main()
