"""Greenroom beside its peers, each in a process of its own, taking turns against one endpoint.

./dev uv run --isolated --no-dev --group peers python -m benchmarks.peers
"""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.peers.chart import draw
from benchmarks.peers.endpoint import requests_served, serving

CONTESTANTS = {
    "Greenroom": ("ours", "plain", "streamed", "sqlite"),
    "OpenAI Agents SDK": ("agents_sdk", "plain", "streamed"),
    "LangGraph": ("lang_graph", "plain", "streamed", "sqlite"),
    "Pydantic AI": ("pydantic_agents", "plain", "streamed"),
    "Bare loop, openai client": ("bare_openai", "plain", "streamed"),
    "Bare loop, aiohttp": ("bare_aiohttp", "plain", "streamed"),
}
ASKS = 20_000


def take_turns(commands, rounds, count, after_turn=lambda: None):
    """Each command's answers, leaving out a first round that warms it up."""
    answers = {key: [] for key in commands}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        workers = {
            key: stack.enter_context(subprocess.Popen([sys.executable, "-m", *command], **pipes))
            for key, command in commands.items()
        }
        for _ in range(1 + rounds):
            for key, worker in workers.items():
                print(count, file=worker.stdin, flush=True)
                if not (line := worker.stdout.readline()):
                    sys.exit(f"{key} failed")
                answers[key].append(float(line))
                after_turn()
    return {key: values[1:] for key, values in answers.items()}


def time_runs(modules, rounds, runs):
    def check_requests():
        nonlocal served
        before, served = served, requests_served(url)
        assert served - before == 4 * runs, f"{served - before} requests for {runs} runs"

    served = 0
    with serving() as url:
        commands = {
            (name, mode): ["benchmarks.peers.worker", module, mode, url]
            for name, (module, *modes) in CONTESTANTS.items()
            for mode in modes
            if not modules or module in modules
        }
        return take_turns(commands, rounds, runs, check_requests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=200, help="in each round")
    parser.add_argument("--only", nargs="+", choices=[row[0] for row in CONTESTANTS.values()])
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results"))
    options = parser.parse_args()

    rounds = time_runs(options.only, options.rounds, options.runs)
    medians = {key: median(values) for key, values in rounds.items()}
    for (name, mode), ms in medians.items():
        ratio = ms / medians.get(("Greenroom", mode), ms)
        spread = f"{min(rounds[name, mode]):.1f} to {max(rounds[name, mode]):.1f}"
        print(f"{name:26}{mode:10}{ms:8.2f} ms of CPU a run{ratio:8.2f}x   rounds: {spread}")
    asks = {}
    if not options.only:
        commands = {name: ["benchmarks.peers.asks", name] for name in ("greenroom", "autogen")}
        rates = take_turns(commands, options.rounds, ASKS)
        asks = {name: median(values) for name, values in rates.items()}
        print(*(f"{name:36}{rate:8,.0f} asks a second" for name, rate in asks.items()), sep="\n")

    options.out.mkdir(parents=True, exist_ok=True)
    runs = {f"{name}, {mode}": ms for (name, mode), ms in medians.items()}
    report = {"cpu_ms_per_run": runs, "asks_per_second": asks}
    (options.out / "peers.json").write_text(json.dumps(report, indent=2))
    draw(medians, options.out / "peers.png")


if __name__ == "__main__":
    main()
