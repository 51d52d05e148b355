"""How import, context and queries grow with an organization's size.

Run from the project's root: python -m benchmarks.org_context
"""

import asyncio
import json
import tempfile
import time
from pathlib import Path

from greenroom import Scope, ToolContext
from greenroom.store import Database
from greenroom.teams.org.context import SPECIALIST_SCOPES, ContextLoader
from greenroom.teams.org.data import SqlOrgData, import_files, template_workbook
from tests.org_data.companies import large_company


async def timed(work, repeats=1):
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = await work()
        best = min(best, time.perf_counter() - start)
    return best, result


async def measure(data, people):
    company, name = large_company(people), f"org-{people}"
    dumped = {scope: [r.model_dump(mode="json") for r in rs] for scope, rs in company.items()}
    loader, scopes = ContextLoader(data), SPECIALIST_SCOPES["people"]
    process = SPECIALIST_SCOPES["process"]
    query = loader.tools(lambda _: scopes)[0]
    arguments = query.parse('{"scope": "resources", "search": "department 7", "sort_by": "name"}')
    context = ToolContext(deps=None, scope=Scope(name))
    as_json = [("org.json", json.dumps(dumped).encode())]
    as_xlsx = [("org.xlsx", template_workbook(company))]
    for label, repeats, work in (
        ("import, JSON", 1, lambda: import_files(data, name, as_json)),
        ("import, xlsx", 1, lambda: import_files(data, f"{name}-xlsx", as_xlsx)),
        ("people briefing", 3, lambda: ContextLoader(data).briefing(name, scopes)),
        ("the same, kept", 3, lambda: loader.briefing(name, scopes)),
        ("process briefing", 3, lambda: ContextLoader(data).briefing(name, process)),
        ("summary", 3, lambda: ContextLoader(data).summary(name)),
        ("query", 3, lambda: query.call(arguments, context)),
    ):
        seconds, result = await timed(work, repeats)
        size = f"{result.tokens:,} tokens" if hasattr(result, "tokens") else ""
        print(f"{people:6,} people  {label:17} {seconds * 1000:8,.0f} ms  {size}")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with Database(Path(folder, "store.db")) as database:
            for people in (1_000, 10_000, 40_000):
                await measure(SqlOrgData(database), people)


if __name__ == "__main__":
    asyncio.run(main())
