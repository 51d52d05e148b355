"""One contestant's process. It does runs for each number of seconds that it reads."""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers.contestants import enter
from benchmarks.peers.job import CHUNKS, Job, check_answer

CONCURRENT_RUNS = 50


async def measure(job, run, seconds):
    async def lane():
        runs = 0
        while not runs or time.monotonic() < deadline:
            check_answer(await run())
            runs += 1
        return runs

    job.deltas, deadline, began = 0, time.monotonic() + seconds, time.process_time()
    runs = sum(await asyncio.gather(*(lane() for _ in range(CONCURRENT_RUNS))))
    spent = time.process_time() - began
    assert job.deltas == (2 * len(CHUNKS) * runs if job.streamed else 0), job.deltas
    return {"runs": runs, "cpu_ms_per_run": 1000 * spent / runs}


async def main(module, mode, base_url, folder):
    journal = Path(folder, "runs.db") if mode == "sqlite" else None
    job = Job(base_url, mode == "streamed", journal, responses=mode == "responses")
    async with enter(module, job) as run:
        # Reading blocks the loop on purpose: a contestant does nothing between its turns.
        for line in sys.stdin:
            print(json.dumps(await measure(job, run, float(line))), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(*sys.argv[1:], folder))
