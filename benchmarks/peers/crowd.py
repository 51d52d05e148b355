"""One contestant's process, which starts a crowd of runs at once and reports how it went."""

import asyncio
import json
import math
import os
import re
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.peers.contestants import enter
from benchmarks.peers.endpoint import requests_served
from benchmarks.peers.job import REQUESTS, Job, check_answer

TICK = 0.01


class Crowd:
    def __init__(self, base_url, at_once):
        self.base_url, self.places = base_url, asyncio.Semaphore(at_once)
        self.completed, self.failed, self.lags = 0, Counter(), []
        self.served = requests_served(base_url)
        self.cpu, self.began = time.process_time(), time.perf_counter()
        self.ticked = self.began

    async def join(self, run):
        try:
            async with self.places:
                check_answer(await run())
            self.completed += 1
        except Exception as error:
            self.failed[type(error).__name__] += 1

    async def watch_the_loop(self):
        while True:
            await asyncio.sleep(TICK)
            self.tick()

    def tick(self):
        before, self.ticked = self.ticked, time.perf_counter()
        self.lags.append(1000 * (self.ticked - before - TICK))

    def report_and_exit(self, *_):
        self.tick()
        spent, lags = time.process_time() - self.cpu, sorted(self.lags)
        requests = requests_served(self.base_url) - self.served
        peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
        report = {
            "completed": self.completed,
            "failed": dict(self.failed),
            "requests": requests,
            "seconds": self.ticked - self.began,
            # Counted by requests, so that a crowd which is cut short has a figure too.
            "cpu_ms_per_run": 1000 * spent * REQUESTS / requests if requests else math.nan,
            "p99_lag_ms": lags[len(lags) * 99 // 100],
            "worst_lag_ms": lags[-1],
            "megabytes": int(peak) / 1024,
        }
        print(json.dumps(report), flush=True)
        os._exit(0)  # Cancelling thousands of runs can take as long as finishing them.


async def main(module, base_url, count, at_once, limit):
    async with enter(module, Job(base_url, crowd=count)) as run:
        check_answer(await run())  # Whatever loads on first use is not counted.
        crowd = Crowd(base_url, at_once)
        # A signal keeps the limit even when one turn of the loop takes many seconds.
        signal.signal(signal.SIGALRM, crowd.report_and_exit)
        signal.setitimer(signal.ITIMER_REAL, limit)
        watcher = asyncio.create_task(crowd.watch_the_loop())
        await asyncio.gather(*(crowd.join(run) for _ in range(count)))
        watcher.cancel()
        crowd.report_and_exit()


if __name__ == "__main__":
    module, base_url, count, at_once, limit = sys.argv[1:]
    asyncio.run(main(module, base_url, int(count), int(at_once), float(limit)))
