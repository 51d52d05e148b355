"""Greenroom's agents beside pykka.ThreadingActor, doing the same work in the same run.

    python benchmarks/actors.py [--million] [--only ask spawn ...]

Each figure is the best of several rounds. Run it on an otherwise idle machine.
"""

import argparse
import asyncio
import gc
import os
import platform
import resource
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import NamedTuple

import pykka

from greenroom import Agent, BlockingRuntime, Runtime, State

ROUNDS = 5


class Tally(State):
    count: int = 0


class Counter(Agent[Tally, int]):
    def cmd(self, state, action):
        return state.evolve(count=state.count + action), []


class ThreadCounter(pykka.ThreadingActor):
    def __init__(self):
        super().__init__()
        self.state = Tally()

    def on_receive(self, message):
        self.state = self.state.evolve(count=self.state.count + message)
        return self.state


class Cost(NamedTuple):
    """Microseconds for one operation."""

    wall: float
    cpu: float

    def __str__(self):
        return f"{1e6 / self.wall:>9,.0f}/s, {self.cpu:6.1f} µs of CPU each"


@contextmanager
def timed(costs, operations):
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    spent = time.perf_counter() - wall, time.process_time() - cpu
    costs.append(Cost(*(seconds * 1e6 / operations for seconds in spent)))


def show(label, figure):
    print(f"  {label:<38}{figure}", flush=True)


def compare(label, ours, theirs, target=None):
    ours, theirs = min(ours), min(theirs)
    show(f"{label}, Pykka", theirs)
    show(f"{label}, Greenroom", ours)
    ratio = theirs.wall / ours.wall
    verdict = f"; target {target}x {'met' if ratio >= target else 'MISSED'}" if target else ""
    show("", f"{ratio:.2f}x by the clock, {theirs.cpu / ours.cpu:.1f}x by CPU time{verdict}")


async def ask(count=5_000, senders=50, rounds=9):
    """Asks of one agent"""

    async def keep_asking(agent, times):
        for _ in range(times):
            await agent.ask(1)

    def keep_blocking(ask, costs):
        with timed(costs, count):
            for _ in range(count):
                ask(1)

    ours, theirs, ours_told, theirs_told, together, from_thread, blocking = ([] for _ in range(7))
    thread = ThreadCounter.start()
    async with Runtime() as rt:
        agent = await rt.spawn(Counter)
        for _ in range(rounds):
            keep_blocking(thread.ask, theirs)
            with timed(ours, count):
                await keep_asking(agent, count)
            with timed(theirs_told, count):
                for _ in range(count):
                    thread.tell(1)
                thread.ask(0)
            with timed(ours_told, count):
                for _ in range(count):
                    agent.tell(1)
                await agent.ask(0)
        assert agent.state == thread.ask(0)
        thread.stop()
        for _ in range(rounds):
            with timed(together, count):
                await asyncio.gather(
                    *(keep_asking(agent, count // senders) for _ in range(senders))
                )
            await asyncio.to_thread(keep_blocking, agent.pykka.ask, from_thread)
    with BlockingRuntime() as rt:
        agent = rt.spawn(Counter)
        for _ in range(rounds):
            keep_blocking(agent.ask, blocking)
    compare("ask", ours, theirs, target=3)
    compare("tell", ours_told, theirs_told, target=1.2)
    compare("ask from a thread", from_thread, theirs, target=1.2)
    show("ask, through BlockingRuntime", min(blocking))
    show(f"ask, from {senders} tasks at once", min(together))


async def spawn(count=5_000):
    """Spawning 5,000 agents"""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        with timed(theirs, count):
            threads = [ThreadCounter.start() for _ in range(count)]
        for thread in threads:
            thread.stop()
        del threads, thread
        async with Runtime() as rt:
            with timed(ours, count):
                for _ in range(count):
                    await rt.spawn(Counter)
    compare("spawn", ours, theirs, target=10)


async def idle(count=5_000):
    """Memory of an idle agent that has handled a message"""
    async with Runtime() as rt:
        await (await rt.spawn(Counter)).ask(1)
        tracemalloc.start()
        agents = [await rt.spawn(Counter) for _ in range(count)]
        for agent in agents:
            await agent.ask(1)
        gc.collect()
        ours = tracemalloc.get_traced_memory()[0] / count
        tracemalloc.stop()
    show("Greenroom, heap", f"{ours:,.0f} bytes; target 3,000 {'met' if ours <= 3e3 else 'MISSED'}")
    show("Greenroom, resident", f"{in_fresh_process(resident_agents, 20_000):,.0f} bytes")
    show("Pykka, resident", f"{in_fresh_process(resident_threads, count):,.0f} bytes")


def peak_memory():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def in_fresh_process(measure, count):
    """Freed memory is reused, so growth shows only in a process that has freed none."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(run, measure, count).result()


def run(measure, count):
    return asyncio.run(measure(count))


async def resident_agents(count):
    async with Runtime() as rt:
        before = peak_memory()
        for _ in range(count):
            await (await rt.spawn(Counter)).ask(1)
        return (peak_memory() - before) / count


async def resident_threads(count):
    before = peak_memory()
    threads = [ThreadCounter.start() for _ in range(count)]
    for thread in threads:
        thread.ask(1)
    grown = peak_memory() - before
    for thread in threads:
        thread.stop()
    return grown / count


async def crowd(count):
    spawning, stopping, pauses = [], [], []
    async with Runtime() as rt:
        before = peak_memory()
        with timed(spawning, count):
            agents = [await rt.spawn(Counter) for _ in range(count)]
        memory = peak_memory() - before
        for prepare in (gc.collect, gc.freeze):
            prepare()
            with timed(pauses, 1_000):  # A thousandth of it in µs is all of it in ms.
                gc.collect()
        gc.unfreeze()
        with timed(stopping, count):
            for agent in agents:
                await agent.stop()
    return (
        f"spawn {spawning[0].cpu:.1f} µs, stop {stopping[0].cpu:.1f} µs, {memory / 1e6:,.0f} MB, "
        f"full collection {pauses[0].cpu:,.0f} ms ({pauses[1].cpu:.1f} after gc.freeze())"
    )


async def scale(counts=(1_000, 10_000, 100_000)):
    """Growth, in CPU time for each agent: flat is linear"""
    for count in counts:
        show(f"{count:,} agents", in_fresh_process(crowd, count))


async def flood(count=200_000):
    """Waits while one agent works through 200,000 messages"""

    class Flooded(Counter):
        mailbox_size = count

    async with Runtime() as rt:
        flooded, neighbour = await rt.spawn(Flooded), await rt.spawn(Counter)

        async def ask_through_the_mailbox():
            neighbour.tell(1)
            await neighbour.ask(1)

        waiters = {"a neighbour's ask": ask_through_the_mailbox, "the host's turn": one_turn}
        for label, wait in waiters.items():
            goal, waits = flooded.state.count + count, []
            for _ in range(count):
                flooded.tell(1)
            while flooded.state.count < goal:
                start = time.perf_counter()
                await wait()
                waits.append((time.perf_counter() - start) * 1e3)
            waits.sort()
            median, slow = waits[len(waits) // 2], waits[len(waits) * 99 // 100]
            show(label, f"median {median:.2f} ms, p99 {slow:.2f} ms, worst {waits[-1]:.2f} ms")


async def one_turn():
    await asyncio.sleep(0)


async def publish(count=10_000):
    """Publishing to one subscriber, among 10,000 others that do not match"""
    bystanders = {
        "no others": None,
        "other types": lambda n: {"pattern": f"order.{n}.*"},
        "other tenants": lambda n: {"pattern": "order.*", "tenant": f"tenant {n}"},
        "other channels": lambda n: {"pattern": "**", "channel": f"channel {n}"},
    }
    for label, subscription in bystanders.items():
        async with Runtime() as rt:
            for n in range(10_000 if subscription else 0):
                rt.bus.subscribe(**subscription(n))
            costs, stream = [], rt.bus.subscribe("order.paid")
            for _ in range(ROUNDS):
                with timed(costs, count):
                    for n in range(count):
                        rt.bus.publish("order.paid", n)
                        await anext(stream)
        show(label, min(costs))


def main():
    parts = {part.__name__: part for part in (ask, spawn, idle, scale, flood, publish)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--million", action="store_true", help="also hold 1,000,000 agents")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    for name in options.only:
        print(parts[name].__doc__)
        asyncio.run(parts[name]())
        if name == "scale" and options.million:
            asyncio.run(scale([1_000_000]))


if __name__ == "__main__":
    main()
