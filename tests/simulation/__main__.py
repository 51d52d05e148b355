"""Plays a range of seeds: python -m tests.simulation FIRST COUNT [--sql]"""

import argparse
import asyncio
import gc
import sys
import traceback

import structlog

from tests.simulation.scenario import simulate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("count", type=int)
parser.add_argument("--sql", action="store_true", help="keep the rows in SQLite")
options, failed = parser.parse_args(), []
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("critical"))
gc.freeze()
for seed in range(options.first, options.first + options.count):
    try:
        simulate(seed, sql=options.sql)
    except (Exception, asyncio.CancelledError) as error:
        if not isinstance(error, AssertionError):
            error = AssertionError(f"seed {seed}: {error!r}\n{traceback.format_exc()}")
        print(str(error).partition("\n")[0] if failed else error, flush=True)
        failed.append(seed)
print(f"{options.count - len(failed)} seeds passed, and {len(failed)} failed")
sys.exit(bool(failed))
