"""Whatever is done to runs, and in whatever order, each ends once and leaves nothing behind."""

import asyncio
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, rule

from greenroom import (
    Approve,
    Budget,
    Conflict,
    Definition,
    Deny,
    Runtime,
    StoreError,
    ToolContext,
    facts,
    tool,
)
from greenroom.llm.history import check_history
from greenroom.store.records import FINAL
from greenroom.testing import ScriptedModel, VirtualClock, call, fail, wait_until_idle

AGENT = Definition(name="a", tools=["task", "work", "pay", "ask_user_question"])
CALLS = {
    "w": call("work"),
    "p": call("pay"),
    "q": call("ask_user_question", question="Well?"),
    "d": call("task", subagent_type="a", prompt="wq p"),
    "x": call("task", subagent_type="a", prompt="w !"),
}
PROMPTS = st.lists(st.text(list(CALLS), min_size=1, max_size=3), max_size=2).map(" ".join)
"""A word for each turn, and a letter for each of its calls."""
TURNS = st.integers(0, 12)
"""Of the event loop, so that the next step meets this one half done."""


def reply(request):
    check_history(request.messages)
    roles = [message.role for message in request.messages]
    asked = max(index for index, role in enumerate(roles) if role == "user")
    words = request.messages[asked].text.split()[roles[asked:].count("assistant") :]
    if words[:1] == ["!"]:
        return fail(400)
    return [CALLS[letter] for letter in words[0]] if words else "done"


class InMemory(RuleBasedStateMachine):
    runs = Bundle("runs")
    store = None
    ends_gently = False

    def __init__(self):
        super().__init__()
        self.runner, self.clock, self.model = asyncio.Runner(), VirtualClock(), ScriptedModel(reply)
        self.called, self.answered, self.tenants = Counter(), set(), {}
        self.cancels, self.readers = {}, []
        self.runner.run(self.open())

    async def open(self):
        async def work(context: ToolContext) -> str:
            self.called[context.idempotency_key] += 1
            await self.clock.sleep(2)
            return "worked"

        tools = [tool(work), tool(work, name="pay", approval=True, expires_after=20)]
        options = {"store": self.store, "clock": self.clock, "shutdown_grace": 0, "lease": 10**6}
        self.rt = Runtime(model=self.model, tools=tools, definitions=[AGENT], **options)
        await self.rt.open()

    def do(self, work, turns=0):
        async def step():
            result = await work
            for _ in range(turns):
                await asyncio.sleep(0)
            return result

        return self.runner.run(step())

    def handle(self, id):
        return self.do(self.rt.get_run(id, tenant=self.tenants[id]))

    @rule(
        target=runs,
        prompt=PROMPTS,
        tenant=st.sampled_from("ab"),
        session=st.sampled_from([None, "s"]),
        budget=st.sampled_from([None, Budget(seconds=3), Budget(requests=3)]),
        turns=TURNS,
    )
    def start(self, prompt, tenant, session, budget, turns):
        async def start(session):
            run = await self.rt.start("a", prompt, tenant=tenant, session=session, budget=budget)
            self.readers.append(asyncio.create_task(read(run)))
            return run.id

        async def read(run):
            return [signal.sequence async for signal in run.signals()]

        try:
            id = self.do(start(session), turns)
        except Conflict:
            id = self.do(start(None), turns)
        self.tenants[id] = tenant
        return id

    @rule(id=runs, turns=TURNS)
    def cancel(self, id, turns):
        async def cancel(run):
            self.cancels[asyncio.create_task(run.cancel())] = id
            await asyncio.sleep(0)

        self.do(cancel(self.handle(id)), turns)

    @rule(tenant=st.sampled_from("ab"), which=st.integers(0, 3), deny=st.booleans(), turns=TURNS)
    def answer(self, tenant, which=0, deny=False, turns=0):
        if pauses := self.do(self.rt.list_pauses(tenant=tenant)):
            pause = pauses[which % len(pauses)]
            given = Deny() if deny else "Yes." if pause.kind == "question" else Approve()
            assert (self.tenants[pause.run_id], pause.id in self.answered) == (tenant, False)
            with suppress(Conflict):
                self.do(self.handle(pause.run_id).answer(pause.id, given), turns)
                self.answered.add(pause.id)

    @rule(seconds=st.sampled_from([0, 1, 2, 25]))
    def advance(self, seconds):
        self.do(self.clock.advance(seconds))

    @initialize(gently=st.booleans())
    def choose_the_end(self, gently):
        self.ends_gently = gently

    def teardown(self):
        try:
            while self.ends_gently and self.unfinished():
                self.answer("a")
                self.answer("b")
                self.advance(2)
            self.check(self.do(self.close()))
        finally:
            self.runner.close()

    def unfinished(self):
        return [id for id in self.tenants if self.do(self.handle(id).info()).status not in FINAL]

    async def close(self):
        store = self.rt.store
        await self.rt.close()
        await wait_until_idle()
        left = self.rt.statistics()
        assert (left.runs, left.agents, left.tasks, self.clock.pending_timers) == (0, 0, 0, 0)
        for heard in await asyncio.gather(*self.readers, return_exceptions=True):
            assert isinstance(heard, StoreError) or heard == sorted(set(heard))
        await asyncio.gather(*self.cancels, return_exceptions=True)
        return {id: await store.entries(tenant, id) for id, tenant in self.tenants.items()}

    def check(self, journals):
        self.model.check()
        assert max(self.called.values(), default=1) == 1
        ended = {}
        for id, entries in journals.items():
            if not isinstance(last := entries[-1].fact, facts.RunFinished):
                assert not self.ends_gently
                continue
            ended[id] = last.result
            assert last.result.error is None or last.result.error.kind in ("cancelled", "budget")
            self.check_journal(entries, last.result)
        for task, id in self.cancels.items():
            if task.exception() is None and task.result().status in FINAL and id in ended:
                assert task.result() == ended[id] or task.result().error.kind == "interrupted"

    def check_journal(self, entries, result):
        def of(kind):
            return [(each.agent_path, each.fact) for each in entries if isinstance(each.fact, kind)]

        asked = [(path, c.id) for path, f in of(facts.ModelReplied) for c in f.message.tool_calls]
        assert sorted(asked) == sorted((path, f.call_id) for path, f in of(facts.ToolFinished))
        begun, over = of(facts.ConversationStarted), of(facts.ConversationFinished)
        assert sorted(path for path, _ in begun) == sorted(path for path, _ in over)
        assert len(of(facts.RunFinished)) == 1
        taken = Counter(f.pause_id for _, f in of(facts.PauseAnswered))
        assert max(taken.values(), default=1) == 1
        if result.status == "completed":
            assert result.usage.requests == len(of(facts.ModelReplied))
            assert set(taken) == {f.pause.id for _, f in of(facts.PauseOpened)}


class OnSqlite(InMemory):
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.store = Path(self.folder.name, "runs.db")
        super().__init__()

    @rule()
    def deploy(self):
        self.do(self.rt.close())
        self.do(self.open())

    def teardown(self):
        with self.folder:
            super().teardown()
            asyncio.run(self.rt.store.database.close())


TestInMemory, TestOnSqlite = InMemory.TestCase, OnSqlite.TestCase
STEADY = settings(derandomize=True, deadline=None, database=None, stateful_step_count=20)
TestInMemory.settings = settings(STEADY, max_examples=40)
TestOnSqlite.settings = settings(STEADY, max_examples=8)
