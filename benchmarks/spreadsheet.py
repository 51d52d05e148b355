"""Time artifact_reader on a large CSV: python benchmarks/spreadsheet.py [ROWS]"""

import asyncio
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from pathlib import Path

from greenroom import Scope, ToolContext
from greenroom.teams.bi import ArtifactStore
from greenroom.teams.bi.sheets import sheet_tools

REGIONS = ("North", "South", "East", "West")


def write_sales(path: Path, rows: int, *, european: bool) -> None:
    """The European file has a title, semicolons, 1.234,50 and 31.01.2024."""
    chance = random.Random(1)
    days = [date(2020, 1, 1) + timedelta(number) for number in range(1800)]
    dates = [f"{day:%d.%m.%Y}" if european else str(day) for day in days]
    delimiter, marks = ";" if european else ",", str.maketrans(",.", ".,")
    with path.open("w", encoding="utf-8") as file:
        file.write("Sales export\n\n" * european)
        names = ("order", "date", "customer", "zip", "region", "units", "amount", "note")
        file.write(delimiter.join(names) + "\n")
        for order in range(1, rows + 1):
            amount = chance.randrange(1_000_000) / 100
            cells = (
                str(order),
                chance.choice(dates),
                f"Customer {chance.randrange(50_000)}",
                f"{chance.randrange(100_000):05}",
                chance.choice(REGIONS),
                str(chance.randint(1, 20)),
                f"{amount:,.2f}".translate(marks) if european else f"{amount:.2f}",
                f"ref {chance.getrandbits(48):x}" if order % 3 else "",
            )
            file.write(delimiter.join(cells) + "\n")


def measure(path: Path, rows: int) -> str:
    store, scope = ArtifactStore(path.parent / "artifacts"), Scope(session=path.parent.name)
    store.attach(scope, path)
    [reader] = sheet_tools(lambda _: store)

    def seconds(expected: str, **arguments: object) -> float:
        parsed = reader.parse(json.dumps({"name": path.name, **arguments}))
        started = time.perf_counter()
        text = asyncio.run(reader.call(parsed, ToolContext(deps=None, scope=scope)))
        assert expected in text, text
        return time.perf_counter() - started

    cpu = time.process_time()
    first = seconds('"amount": decimal')
    cpu = time.process_time() - cpu
    page = seconds(f"to {rows:,} of {rows:,}", offset=rows - 20)
    query = seconds("4 rows", sql="SELECT region, sum(amount) FROM sales GROUP BY ALL")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    return (
        f"{path.stat().st_size / 1e6:.0f} MB: read and profile {first:.1f} s "
        f"({cpu:.1f} s of CPU), last page {page * 1000:.0f} ms, "
        f"total by region {query * 1000:.0f} ms, peak {megabytes:.0f} MB"
    )


def main(rows: int) -> None:
    for label in ("clean", "european"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sales.csv")
            write_sales(path, rows, european=label == "european")
            # A fresh process, so that the peak of memory is this file's alone.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(f"{label}, {rows:,} rows, {process.submit(measure, path, rows).result()}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
