"""Three weekly imports, watched by two processes at a time, of which two are killed."""

import asyncio
import json
import signal
import sys
from asyncio.subprocess import PIPE

import pytest

from greenroom import Runtime
from greenroom.store import Database
from greenroom.teams.org import Orchestrator
from greenroom.teams.org.data import SqlOrgData
from tests.org.helpers import DAY, import_hours

pytestmark = pytest.mark.slow


@pytest.fixture
async def spawn(store, clock):
    processes = []

    async def spawn():
        command = sys.executable, "-m", "tests.org.monitor_process", str(store), str(clock.now())
        processes.append(await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE))
        return processes[-1]

    yield spawn
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def test_a_trend_one_alert_and_an_outcome_survive_kill_9(store, clock, spawn):
    async def tell(process, command="check"):
        process.stdin.write(f"{command} {clock.now()}\n".encode())
        return json.loads(await process.stdout.readline() or "null")

    async def both(first, second):
        one, other = await asyncio.gather(tell(first), tell(second))
        return one + other

    async def next_week(hours):
        await clock.advance(7 * DAY)
        async with Database(store) as database:
            await import_hours(SqlOrgData(database, clock=clock), hours)

    first, second, third = await spawn(), await spawn(), await spawn()
    await next_week(44)
    assert await both(first, second) == []

    await next_week(58)
    assert await tell(first, "die-before-signalling") is None
    assert await first.wait() == -signal.SIGKILL
    await clock.advance(60)
    assert await both(second, third) == ["alert.raised"]

    await tell(second, "consult")
    async with Runtime(store=store, clock=clock, resume=False) as rt:
        learning = Orchestrator(rt).learning
        [proposed] = (await learning.recommendations("acme")).items
        await learning.decide("acme", proposed.id, {"status": "accepted", "reason": "Cheap."})
    second.kill()

    await next_week(48)
    assert await both(third, await spawn()) == []

    async with Runtime(store=store, clock=clock, resume=False) as rt:
        org = Orchestrator(rt)
        [trend] = (await org.context.trends("acme")).findings
        [alert] = (await org.alerts.list("acme")).items
        followed = await org.learning.get("acme", proposed.id)
        [memory] = await org.learning.memories("acme")
    assert [point.figure for point in trend.points] == ["110% load", "145% load", "120% load"]
    assert [link.text.partition(", in ")[2] or link.text for link in alert.chain] == [
        "Ann is at 145%: 58 of 40 hours a week.",
        "Ann is the only one who can do Audit.",
        "resources: Ann: allocated_hours 44 to 58.",
    ]
    assert (followed.figure_before, followed.outcome) == ("145% load", "improved")
    assert memory.text.endswith("the finding has improved, and is at 120% load.")
