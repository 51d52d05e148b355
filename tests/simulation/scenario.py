"""One seed's tenants, runs and faults, and the rules that must hold whatever happens.

To add a feature, give it a step in `STEPS` or a client in `Scenario.play`, and a check.
"""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from greenroom import (
    Agent,
    Approve,
    Budget,
    Conflict,
    Definition,
    Perform,
    Refused,
    Runtime,
    State,
    StoreError,
    ToolContext,
    facts,
    tool,
)
from greenroom.store.backend import CommitUnknown
from greenroom.store.records import FINAL
from greenroom.store.runs.rows import RunFilter
from greenroom.testing import ScriptedModel, call
from tests.simulation.world import LEASE, Link, ProcessClock, SimulatedStore, World

FAULTS_END = 12.0
DEADLINE = 400.0
GRACE = 3.0
TEAM = [Definition(name="lead"), Definition(name="clerk", tools=["pay", "look"])]
STEPS = ["pay", "look", "pay+look", "pay+pay", "task", "task+pay", "refund"]
"""What a reply calls. Only `look` may be repeated, and `refund` waits for a person."""


@tool
async def pay(label: str, context: ToolContext) -> str:
    return await context.deps.work("pay", label, context)


@tool(idempotent=True)
async def look(label: str, context: ToolContext) -> str:
    return await context.deps.work("look", label, context)


@tool(approval=True)
async def refund(label: str, context: ToolContext) -> str:
    return await context.deps.work("refund", label, context)


@tool(idempotent=True)
async def crash(label: str, context: ToolContext) -> str:
    context.deps.die()
    await context.deps.clock.sleep(0)


class Seen(State):
    numbers: tuple[int, ...] = ()


class Tally(Agent[Seen, int]):
    def __init__(self, process=None):
        self.process = process

    def cmd(self, state, action):
        return Seen(numbers=(*state.numbers, action)), [Perform(self.process.perform, (action,))]

    def on_directive_failed(self, state, directive, error):
        return state, []


@dataclass
class Job:
    name: str
    tenant: str
    steps: list[str]
    options: dict = field(default_factory=dict)
    cancel_after: float | None = None
    run_id: str | None = None
    """Set once a runtime has accepted it."""


class Process:
    """This is one runtime, whose model and tools check each thing that they are asked to do."""

    def __init__(self, scenario, name):
        world = scenario.world
        self.scenario, self.world, self.name = scenario, world, name
        self.clock = ProcessClock(world.clock)
        self.link = Link(world, name, self.clock)
        self.runtime = Runtime(
            model=ScriptedModel(self.reply),
            definitions=TEAM,
            tools=[pay, look, refund, crash],
            durable=[Tally(self)] if scenario.messages else [],
            deps=self,
            store=SimulatedStore(world.tables, self.link),
            clock=self.clock,
            lease=LEASE,
            shutdown_grace=GRACE,
            tenant_budget=scenario.tenant_budgets.get if scenario.tenant_budgets else None,
        )

    def die(self):
        if not self.link.is_cut:
            self.world.note(self.name, "dies")
            self.link.is_cut = True
            self.clock.pause()
            self.scenario.replace(self)

    async def reply(self, request):
        scenario, run_id = self.scenario, request.scope.run_id
        start = max(n for n, each in enumerate(request.messages) if each.role == "user")
        prompt = request.messages[start].text
        turn = sum(each.role == "assistant" for each in request.messages[start:])
        if not self.link.is_cut:
            self.world.note(self.name, "asks", prompt, turn)
            scenario.requests[run_id] += 1
            replies = scenario.facts(run_id, facts.ModelReplied, request.agent_path)
            scenario.check(len(replies) == turn, f"step {turn} of {prompt} was asked for again")
            if request.agent == "lead":
                scenario.check_turn(request, start)
        await self.clock.sleep(self.world.random.choice([0.01, 0.3, 1.5]))
        steps = scenario.jobs[prompt].steps if request.agent == "lead" else ["pay"]
        if turn == len(steps):
            return f"done {prompt}"
        labels = ((name, f"{prompt}.{turn}.{n}") for n, name in enumerate(steps[turn].split("+")))
        return [
            call(name, subagent_type="clerk", prompt=label)
            if name == "task"
            else call(name, label=label)
            for name, label in labels
        ]

    async def work(self, name, label, context):
        scenario, run_id = self.scenario, context.run_id
        if not self.link.is_cut:
            self.world.note(self.name, name, label)
            owner = self.world.tables.look(lambda rows: rows.run(run_id).owner)
            scenario.check(owner == self.runtime.store.owner, f"a replaced owner started {label}")
            started, finished = (
                [each.call_id for each in scenario.facts(run_id, kind, context.agent_path)]
                for kind in (facts.ToolStarted, facts.ToolFinished)
            )
            scenario.check(context.call_id in started, f"{label} started before it was recorded")
            scenario.check(context.call_id not in finished, f"{label} ran after it had a result")
            scenario.check(name == "look" or label not in scenario.begun, f"{label} ran twice")
            if name != "look":
                scenario.begun[label] = run_id
        await self.clock.sleep(self.world.random.choice([0.01, 0.5, GRACE - 0.5]))
        return label

    async def perform(self, number):
        if not self.link.is_cut:
            self.scenario.performed[number] += 1


class Scenario:
    def __init__(self, seed, *, sql=False):
        self.world = world = World(seed, sql=sql)
        self.clock, self.random = world.clock, world.random
        self.problems, self.live, self.processes, self.tasks = [], [], [], []
        self.jobs, self.begun, self.requests, self.performed = {}, {}, Counter(), Counter()
        self.kind = self.random.choice(["blips", "blips", "owners", "all", "all", "all", "poison"])
        self.messages = self.random.choice([0, 0, 0, 3])
        has_budget = self.random.random() < 0.3
        self.tenant_budgets = {"noisy": Budget(requests=6, tokens=10**6)} if has_budget else {}

    # What happens.

    async def play(self):
        random, world = self.random, self.world
        world.note("faults:", self.kind)
        # With one process nobody can take over, so a failing store may cost no result at all.
        for _ in range(1 if self.kind == "blips" else random.choice([1, 2, 2, 3])):
            await self.launch()
        world.latency = random.choice([0, 0, 0.3])
        self.plan_faults()
        for tenant, count in (("quiet", random.randint(1, 3)), ("noisy", random.choice([0, 2, 5]))):
            burst = random.uniform(0, 4)
            for _ in range(count):
                at = burst if tenant == "noisy" else random.uniform(0, 6)
                self.spawn(self.submit(self.make_job(tenant), at))
        if self.kind == "poison":
            self.jobs["poison"] = Job("poison", "poison", ["crash"], {"idempotency_key": "k"})
            self.spawn(self.submit(self.jobs["poison"], random.uniform(0, 4)))
        if self.messages:
            self.spawn(self.send_messages())
        try:
            while not await self.is_over():
                self.check(self.clock.now() < DEADLINE, "not every accepted run ended")
                if self.problems:
                    return
                await self.clock.advance(2)
            self.check_the_end()
        finally:
            await self.tear_down()

    def plan_faults(self):
        random, world, later = self.random, self.world, self.clock.call_later

        def outage(target):
            target.down_until = self.clock.now() + random.uniform(0.2, 2.5) * LEASE
            world.note("unreachable until", round(target.down_until, 3))

        def calm():
            world.fault_rate = world.pause_rate = 0

        faults = []
        if self.kind in ("blips", "all"):
            world.fault_rate = random.choice([0.02, 0.1, 0.25])
            faults += [lambda _: outage(world), lambda process: outage(process.link)]
        if self.kind in ("owners", "all"):
            world.pause_rate = random.choice([0, 0.02])
            faults += [Process.die, self.deploy, lambda it: it.link.pause(random.uniform(1, 10))]
        for _ in range(random.randint(0, 3) if faults else 0):
            fault = random.choice(faults)
            later(random.uniform(0, FAULTS_END), lambda f=fault: self.live and f(self.anyone()))
        later(FAULTS_END, calm)

    def make_job(self, tenant):
        random, name = self.random, f"job{len(self.jobs)}"
        job = self.jobs[name] = Job(name, tenant, random.choices(STEPS, k=random.randint(0, 2)))
        for chance, option, value in (
            (0.5, "session", "s"),
            (0.6, "idempotency_key", name),
            (0.2, "budget", Budget(requests=2)),
        ):
            if random.random() < chance:
                job.options[option] = value
        job.cancel_after = random.uniform(0, 3) if random.random() < 0.1 else None
        return job

    def spawn(self, work):
        self.tasks.append(asyncio.create_task(work))

    def anyone(self):
        return self.random.choice(self.live)

    async def launch(self, after=0):
        if after:
            await self.clock.sleep(after)
        self.processes.append(process := Process(self, f"process{len(self.processes)}"))
        await process.runtime.open()
        self.live.append(process)

    def replace(self, process):
        if process in self.live:
            self.live.remove(process)
            self.spawn(self.launch(after=1))

    def deploy(self, process):
        if not process.clock.is_paused:
            self.world.note(process.name, "shuts down")
            self.replace(process)
            self.spawn(process.runtime.close())

    async def ask(self, request, *, may_repeat=True):
        """Act as a client does: try any process until one answers, or else return `None`."""
        while True:
            if self.live:
                process = self.anyone()
                if not process.clock.is_paused:
                    try:
                        async with self.clock.timeout(8 * LEASE):
                            return await request(process.runtime)
                    except (TimeoutError, CommitUnknown):
                        if not may_repeat:
                            return None
                    except (StoreError, Refused):
                        pass
            await self.clock.sleep(1)

    async def submit(self, job, at):
        await self.clock.sleep(at)
        run = await self.ask(
            lambda runtime: runtime.start("lead", job.name, tenant=job.tenant, **job.options),
            may_repeat="idempotency_key" in job.options,
        )
        job.run_id = run and run.id
        if run and job.cancel_after is not None:
            await self.clock.sleep(job.cancel_after)
            self.world.note("cancels", job.name)
            await self.ask(lambda runtime: runtime.store.request_cancel(job.tenant, run.id))

    async def approve(self, tenant, pause):
        async def answer(runtime):
            with suppress(Conflict):
                await (await runtime.get_run(pause.run_id, tenant=tenant)).answer(
                    pause.id, Approve()
                )

        await self.ask(answer)

    async def send_messages(self):
        for number in range(self.messages):
            await self.clock.sleep(self.random.uniform(0, 3))
            receipt = await self.ask(
                lambda rt, n=number: rt.send("Tally", "t", n, idempotency_key=str(n))
            )
        await self.ask(lambda runtime: runtime.durable.result(receipt))
        state = await self.ask(lambda runtime: runtime.durable.state("Tally", "t"))
        self.check(state.numbers == tuple(range(self.messages)), f"an agent saw {state.numbers}")

    async def is_over(self):
        for task in [task for task in self.tasks if task.done()]:
            self.tasks.remove(task)
            task.result()
        runs = self.runs()
        for info in runs:
            for pause in info.result.pauses if info.status == "waiting" else ():
                self.spawn(self.approve(info.tenant, pause))
        return not self.tasks and all(info.status in FINAL for info in runs)

    async def tear_down(self):
        self.live.clear()  # Or a fault that is still planned could pause a process for good.
        for process in self.processes:
            process.link.is_cut = True
            process.clock.resume()
        for task in self.tasks:
            task.cancel()
        closing = asyncio.gather(*(process.runtime.close() for process in self.processes))
        for _ in range(20):
            if not closing.done():
                await self.clock.advance(GRACE)
        self.check(closing.done(), "a runtime could not close")

    # What must hold.

    def check(self, holds, otherwise):
        if not holds:
            self.problems.append(otherwise)
            self.world.note("WRONG:", otherwise)

    def runs(self):
        """Return every run in the store, oldest first."""
        everything = RunFilter(None, (), None, None, None)
        return self.world.tables.look(lambda rows: rows.list_runs(everything))[::-1]

    def entries(self, run_id):
        return self.world.tables.look(lambda rows: rows.entries(rows.run(run_id), -1))

    def facts(self, run_id, kind, path=None):
        found = (each for each in self.entries(run_id) if isinstance(each.fact, kind))
        return [each.fact for each in found if path in (None, each.agent_path)]

    def prompt(self, run_id):
        return self.entries(run_id)[0].fact.prompt.text

    def check_turn(self, request, start):
        """A run works only when all before it in its session have ended, and sees their answers."""
        if (scope := request.scope).session is not None:
            line = [
                i for i in self.runs() if (i.tenant, i.session) == (scope.tenant, scope.session)
            ]
            ahead = line[: [info.id for info in line].index(scope.run_id)]
            self.check(all(info.status in FINAL for info in ahead), "a run jumped its queue")
            seen = [
                each.text for each in request.messages[:start] if each.text.startswith("done job")
            ]
            due = [info.result.output for info in ahead if info.status == "completed"]
            self.check(
                [each for each in seen if "." not in each and each in due] == due,
                f"{seen}, not {due}",
            )

    def check_the_end(self):
        runs = self.runs()
        accepted = {job.run_id for job in self.jobs.values()} - {None}
        self.check(accepted <= {info.id for info in runs}, "an accepted run is gone")
        worked = Counter(self.prompt(info.id) for info in runs if self.requests[info.id])
        self.check(set(worked.values()) <= {1}, "one job was done by two runs")
        self.check(set(self.performed.values()) <= {1}, "an agent's effect happened twice")
        for tenant, budget in self.tenant_budgets.items():
            sent = sum(self.requests[info.id] for info in runs if info.tenant == tenant)
            self.check(sent <= budget.requests, f"{tenant} sent {sent} requests")
        for info in runs:
            self.check_run(info, self.jobs[self.prompt(info.id)])

    def check_run(self, info, job):
        error, allowed = info.result.error, {None}
        if job.cancel_after is not None or info.id != job.run_id:
            allowed.add("cancelled")
        if "budget" in job.options or job.tenant in self.tenant_budgets:
            allowed.add("budget")
        allowed = {"crash_loop"} if job.name == "poison" else allowed
        self.check((error and error.kind) in allowed, f"{job.name} ended with {error}")

        calls = [
            c.id for f in self.facts(info.id, facts.ModelReplied) for c in f.message.tool_calls
        ]
        results = self.facts(info.id, facts.ToolFinished)
        self.check(len(calls) == len(results), f"{job.name}: a call has no result, or two")
        if self.kind == "blips" and info.status == "completed":
            begun = {label for label, run_id in self.begun.items() if run_id == info.id}
            self.check(begun <= {each.text for each in results}, f"{job.name} lost a result")
        if "budget" in job.options:
            # What an owner sent just before it died or was replaced is known to nobody else.
            epoch = self.world.tables.look(lambda rows: rows.run(info.id).epoch)
            unknown = 0 if self.kind == "blips" else 2 * epoch
            sent = self.requests[info.id]
            self.check(sent <= 2 + unknown, f"{job.name} sent {sent} requests on a budget of 2")


def simulate(seed, *, sql=False):
    """Play one seed, and return what happened. Raises `AssertionError` if a rule was broken."""
    scenario = Scenario(seed, sql=sql)
    asyncio.run(scenario.play())
    if scenario.problems:
        story = "\n".join(" ".join(map(str, event)) for event in scenario.world.trace[-60:])
        again = f"python -m tests.simulation {seed} 1{' --sql' * sql}"
        raise AssertionError(f"seed {seed}: {scenario.problems[0]}\n{story}\nTo replay it: {again}")
    return scenario.world.trace
