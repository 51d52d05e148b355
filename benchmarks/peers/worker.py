"""One contestant's process. For each number of runs that it reads, it prints CPU ms per run."""

import asyncio
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from benchmarks.peers.job import ANSWER, CHUNKS, Job

CONCURRENT_RUNS = 50


async def measure(job, run, count):
    async def lane():
        for _ in turns:
            assert (await run()).strip() == ANSWER.strip()

    turns, job.deltas, began = iter(range(count)), 0, time.process_time()
    await asyncio.gather(*(lane() for _ in range(CONCURRENT_RUNS)))
    spent = time.process_time() - began
    assert job.deltas == (2 * len(CHUNKS) * count if job.streamed else 0), job.deltas
    return 1000 * spent / count


async def main(module, mode, base_url, folder):
    job = Job(base_url, mode == "streamed", Path(folder, "runs.db") if mode == "sqlite" else None)
    async with import_module(f"benchmarks.peers.contestants.{module}").enter(job) as run:
        # Reading blocks the loop on purpose: a contestant does nothing between its turns.
        for line in sys.stdin:
            print(await measure(job, run, int(line)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(*sys.argv[1:], folder))
