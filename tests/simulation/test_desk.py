"""Under the simulation's faults, each job is a support desk.

It hands off, works in the background, takes messages while a refund waits, and is retried.
"""

import asyncio
from contextlib import suppress

import pytest

from greenroom import Conflict, Definition, facts
from greenroom.llm.conversation import last_states
from greenroom.llm.history import check_history
from greenroom.store.records import FINAL
from greenroom.testing import call, fail
from tests.simulation.scenario import Process, Scenario

DESK = [
    Definition(name="desk", tools=[], handoffs=["billing"]),
    Definition(name="billing", tools=["task", "refund"]),
]


class DeskProcess(Process):
    async def reply(self, request):
        if request.agent == "clerk":
            return await self.clerk(request)
        check_history(request.messages)
        await self.clock.sleep(self.world.random.choice([0.01, 0.3, 1.5]))
        name, calls = request.messages[0].text, [c for m in request.messages for c in m.tool_calls]
        if request.agent == "desk":
            return call("handoff", agent="billing")
        if len(calls) == 1:
            checking = call("task", subagent_type="clerk", prompt=name, run_in_background=True)
            return [checking, call("refund", label=f"{name}.refund")]
        is_retry = self.scenario.entries(request.scope.run_id)[0].fact.retry_of is not None
        return fail(503) if name in self.scenario.outages and not is_retry else "done"

    async def clerk(self, request):
        return "paid" if len(request.messages) > 1 else call("pay", label=request.messages[0].text)


class Desks(Scenario):
    def __init__(self, seed):
        super().__init__(seed)
        self.kind = "all" if self.kind == "poison" else self.kind
        self.messages, self.tenant_budgets, self.outages, self.sent = 0, {}, set(), {}

    async def launch(self, after=0):
        await self.clock.sleep(after) if after else None
        self.processes.append(process := DeskProcess(self, f"process{len(self.processes)}"))
        await process.runtime.open()
        self.live.append(process)

    async def submit(self, job, at):
        async def handle(runtime):
            return await runtime.get_run(job.run_id, tenant=job.tenant)

        async def send(runtime, text):
            with suppress(Conflict):
                return await (await handle(runtime)).send(text, message_id=text)

        async def retry(runtime):
            return await (await handle(runtime)).retry()

        if self.random.random() < 0.4:
            self.outages.add(job.name)
        await self.clock.sleep(at)
        options = {"tenant": job.tenant, "definitions": DESK, "idempotency_key": job.name}
        job.run_id = (await self.ask(lambda rt: rt.start("desk", job.name, **options))).id
        self.sent[job.name] = []
        for text in ("first", "second", "third"):
            await self.clock.sleep(self.random.choice([0, self.random.uniform(0, 3)]))
            if await self.ask(lambda runtime, text=text: send(runtime, text)):
                self.sent[job.name].append(text)
        if job.name in self.outages:
            while self.info(job).status not in FINAL:
                await self.clock.sleep(1)
            job.run_id = (await self.ask(retry)).id

    def info(self, job):
        return next(info for info in self.runs() if info.id == job.run_id)

    def check_the_end(self):
        for job in self.jobs.values():
            result = self.info(job).result
            ending = (result.output, result.agent, result.warnings)
            self.check(ending == ("done", "billing", ()), f"{job.name} ended with {result}")
            states = last_states(self.entries(job.run_id))
            root = [state for path, state in states.items() if "/" not in path][-1]
            read = [each.text for each in root.messages[1:] if each.role == "user"]
            read = [text for text in read if not text.startswith("[")]
            self.check(read == self.sent[job.name], f"{job.name} read {read}")
            replies = self.facts(job.run_id, facts.ModelReplied)
            results = self.facts(job.run_id, facts.ToolFinished)
            calls = sum(len(each.message.tool_calls) for each in replies)
            self.check(calls == len(results) == 4, f"{job.name} has {len(results)} results")


def play(seed):
    scenario = Desks(seed)
    asyncio.run(scenario.play())
    assert scenario.problems == [], f"seed {seed}"


@pytest.mark.parametrize("seed", range(5))
def test_each_message_is_read_once_and_nothing_is_paid_twice(seed):
    play(seed)


@pytest.mark.slow
def test_the_same_over_many_seeds():
    for seed in range(5, 100):
        play(seed)
