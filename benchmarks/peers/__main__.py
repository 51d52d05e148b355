"""Greenroom beside its peers, each in a process of its own, taking turns against one endpoint.

./dev uv run --isolated --no-dev --group peers python -m benchmarks.peers
"""

import argparse
import json
import resource
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median

from benchmarks.peers.chart import BASELINE, TITLES, draw
from benchmarks.peers.endpoint import requests_served, serving
from benchmarks.peers.isolation import isolate
from benchmarks.peers.job import REQUESTS

CONTESTANTS = {
    "Greenroom": ("ours", "plain", "streamed", "responses", "sqlite"),
    "Agno": ("agno_agents", "plain", "streamed", "responses", "sqlite"),
    "Agno, saving at the end": ("agno_at_end", "sqlite"),
    "OpenAI Agents SDK": ("agents_sdk", "plain", "streamed", "responses"),
    "LangGraph": ("lang_graph", "plain", "streamed", "responses", "sqlite"),
    "Pydantic AI": ("pydantic_agents", "plain", "streamed", "responses", "sqlite"),
    "Bare loop, openai client": ("bare_openai", "plain", "streamed"),
    "Bare loop, aiohttp": ("bare_aiohttp", "plain", "streamed"),
}
ASKS = 20_000


def contestants(mode, options):
    chosen = {
        name: module
        for name, (module, *modes) in CONTESTANTS.items()
        if mode in modes and (not options.only or module in options.only)
    }
    if options.baseline and mode != "responses":  # The first release did not have it.
        chosen[BASELINE] = f"ours:{options.baseline}"
    return chosen


def start(program, *arguments):
    command = [sys.executable, "-m", f"benchmarks.peers.{program}", *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def answer_of(name, worker):
    return json.loads(worker.stdout.readline() or sys.exit(f"{name} failed"))


def take_turns(commands, rounds, order, check=lambda answer: None):
    """Each command's answers to the order, leaving out a first round that warms it up."""
    answers = {name: [] for name in commands}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(start(*each)) for name, each in commands.items()}
        for _ in range(1 + rounds):
            for name, worker in workers.items():
                print(order, file=worker.stdin, flush=True)
                answers[name].append(answer_of(name, worker))
                check(answers[name][-1])
    return {name: values[1:] for name, values in answers.items()}


def time_runs(mode, options):
    def check_requests(turn):
        nonlocal served
        before, served = served, requests_served(url)
        assert served - before == REQUESTS * turn["runs"], f"{served - before} requests for {turn}"

    served, means = 0, {}
    with serving() as url:
        modules = contestants(mode, options)
        commands = {name: ["worker", module, mode, url] for name, module in modules.items()}
        turns = take_turns(commands, options.rounds, options.seconds, check_requests)
    for name, rounds in turns.items():
        costs = [turn["cpu_ms_per_run"] for turn in rounds]
        runs = [turn["runs"] for turn in rounds]
        # A median of short turns could leave out the collector's full passes.
        means[name] = ms = fmean(costs, weights=runs)
        print(
            f"{name:26}{mode:10}{ms:7.2f} ms of CPU a run{ms / means.get('Greenroom', ms):7.2f}x"
            f"   rounds: {min(costs):.1f} to {max(costs):.1f}"
            f"   runs: {sum(runs)}"
        )
    return means


def time_asks(options):
    commands = {name: ["asks", name] for name in ("greenroom", "autogen")}
    rates = {k: median(v) for k, v in take_turns(commands, options.rounds, ASKS).items()}
    print(*(f"{name:36}{rate:7,.0f} asks a second" for name, rate in rates.items()), sep="\n")
    return rates


def time_crowds(options):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    crowds = {}
    for name, module in contestants("plain", options).items():
        sizes = map(str, (options.crowd, options.at_once or options.crowd, options.limit))
        with serving(latency=1) as url, start("crowd", module, url, *sizes) as worker:
            crowds[name] = crowd = answer_of(name, worker)
        print(
            f"{name:26}crowd     {{completed}} runs and {{requests}} requests in {{seconds:.1f}} s;"
            " {cpu_ms_per_run:.1f} ms of CPU a run; {megabytes:.0f} MB;"
            " loop lag: p99 {p99_lag_ms:.0f} ms, worst {worst_lag_ms:.0f} ms;"
            " failed: {failed}".format(**crowd)
        )
    return crowds


def main():
    parts = [*TITLES, "asks", "crowd"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", nargs="+", choices=[row[0] for row in CONTESTANTS.values()])
    parser.add_argument("--baseline", type=Path, help="a checkout of an earlier Greenroom")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="of starting runs, in each turn")
    parser.add_argument("--crowd", type=int, default=5_000, help="runs that start at once")
    parser.add_argument("--at-once", type=int, help="puts a semaphore in front of the crowd")
    parser.add_argument("--limit", type=float, default=50, help="seconds for each crowd")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results"))
    options = parser.parse_args()
    isolate()
    sys.stdout.reconfigure(line_buffering=True)

    options.out.mkdir(parents=True, exist_ok=True)
    saved = options.out / "peers.json"
    report = json.loads(saved.read_text()) if saved.exists() else {}
    for part in options.parts:
        measure = {"asks": time_asks, "crowd": time_crowds}.get(part)
        report[part] = measure(options) if measure else time_runs(part, options)
        saved.write_text(json.dumps(report, indent=2))
    draw(report, options.out / "peers.png")


if __name__ == "__main__":
    main()
