"""How runs scale: in number at once, in length of history, and over time.

python -m benchmarks.runs [--only crowd history endurance journal imports]
"""

import argparse
import asyncio
import compileall
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

import greenroom
from benchmarks.peers.contestants.ours import CLERK, LEAD, runtime
from benchmarks.peers.endpoint import serving
from benchmarks.peers.job import QUESTION, lookup
from greenroom import Message, ModelReply, Runtime, ToolCall, Usage, tool

ARGUMENTS = {"task": '{"subagent_type": "clerk", "prompt": "Order 7?"}', "lookup": '{"q": "7"}'}


class Instant:
    """Stands in for the gateway, and keeps nothing. An agent answers after `calls` calls."""

    def __init__(self, calls=1):
        self.calls = calls

    async def complete(self, request, stream):
        messages = request.messages
        prompt = next(n for n, message in enumerate(reversed(messages)) if message.role == "user")
        name = request.tools[0].name
        calls = (ToolCall("", name, ARGUMENTS[name]),) if prompt < 2 * self.calls else ()
        return ModelReply(Message("assistant", "word " * 40, calls), "instant", Usage(1, 50, 40))


def instant_runtime(calls=1, **options):
    return Runtime(model=Instant(calls), definitions=[LEAD, CLERK], tools=[tool(lookup)], **options)


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


async def crowd(count=5_000):
    """5,000 delegated runs started at once. A slower model keeps more of them at work."""

    async def watch_the_loop():
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0.01)
            lags.append(1000 * (time.perf_counter() - began - 0.01))
            sizes.append(megabytes())
            at_work.append(len(started) - len(finished))

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * count), hard))
    for latency in (1, 10):
        with serving(latency) as url:
            async with runtime(url, max_model_requests=count) as rt:
                if latency == 1:
                    await rt.run("lead", QUESTION)  # Loads the openai client.
                lags, sizes, began = [], [megabytes()], time.perf_counter()
                at_work, started, finished = [], set(), set()
                rt.bus.subscribe("run.started", lambda s, seen=started: seen.add(s.run_id))
                rt.bus.subscribe("run.finished", lambda s, seen=finished: seen.add(s.run_id))
                watcher = asyncio.create_task(watch_the_loop())
                results = await asyncio.gather(*(rt.run("lead", QUESTION) for _ in range(count)))
                watcher.cancel()
            print(
                f"{latency} s a request: {dict(Counter(each.status for each in results))} "
                f"in {time.perf_counter() - began:.1f} s, at most {max(at_work)} at work; "
                f"{sizes[0]:.0f} to {max(sizes):.0f} MB; "
                f"loop lag in ms: median {median(lags):.1f}, "
                f"p99 {quantiles(lags, n=100, method='inclusive')[98]:.0f}, worst {max(lags):.0f}"
            )


async def history(turns=20):
    """CPU for one turn (a reply, a tool call and its result), by messages of earlier history."""
    async with instant_runtime(calls=turns) as rt:
        for length in (10, 100, 1_000):
            earlier = [Message.user("Hello"), Message.assistant("Hi")] * (length // 2)
            rounds = []
            for _ in range(50):
                began = time.process_time()
                (await rt.run("clerk", QUESTION, history=earlier)).unwrap()
                rounds.append(1e6 * (time.process_time() - began) / turns)
            print(f"{length:>5} messages: {median(rounds):.0f} µs")


async def endurance(count=100_000):
    """Memory over 100,000 delegated runs."""
    async with instant_runtime() as rt:
        for done in range(50, count + 1, 50):
            for result in await asyncio.gather(*(rt.run("lead", QUESTION) for _ in range(50))):
                result.unwrap()
            if done % (count // 5) == 0 or done == 2_000:
                print(f"{done:>7,} runs: {megabytes():.1f} MB")


async def journal():
    """Bytes in a SQLite store, by runs in one session."""
    for runs in (100, 200, 400):
        with tempfile.TemporaryDirectory() as folder:
            async with instant_runtime(store=Path(folder, "runs.db")) as rt:
                for _ in range(runs):
                    (await rt.run("lead", QUESTION, session="long")).unwrap()
            with closing(sqlite3.connect(Path(folder, "runs.db"))) as database:
                size = len(database.serialize())
        print(f"{runs} runs: {size:,} bytes, {size // runs:,} a run")


async def imports():
    """Seconds for a new process to do each."""
    commands = {
        "import openai": ["-c", "import openai"],
        "from greenroom import Runtime": ["-c", "from greenroom import Runtime"],
        "greenroom --help": ["-m", "greenroom", "--help"],
    }
    compileall.compile_dir(Path(greenroom.__file__).parent, quiet=1)  # As installing it would.
    rounds = [{name: seconds_for(args) for name, args in commands.items()} for _ in range(9)]
    for name in commands:
        print(f"{name}: {median(each[name] for each in rounds):.2f} s")


def seconds_for(arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


PARTS = {part.__name__: part for part in (crowd, history, endurance, journal, imports)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    names = parser.parse_args().only
    if len(names) == 1:
        print(PARTS[names[0]].__doc__)
        asyncio.run(PARTS[names[0]]())
    else:
        for name in names:  # Each in its own process, so that memory is its own.
            subprocess.run([sys.executable, "-m", __spec__.name, "--only", name], check=True)
