import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from greenroom import (
    Agent,
    BlockingRuntime,
    Conflict,
    Definition,
    InvalidInput,
    NotFound,
    Refused,
    Request,
    State,
    TimedOut,
    WouldDeadlock,
    tool,
)
from greenroom.testing import ScriptedModel, call
from tests.runs.cast import CAST, echo, lookup, results


class Tally(State):
    count: int = 0


class Counter(Agent[Tally, int]):
    def cmd(self, state, action):
        return state.evolve(count=state.count + action), []


def test_many_threads_share_one_agent_by_its_id():
    with BlockingRuntime(definitions=CAST) as rt, ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: rt.execute(Counter, n, id="c"), range(100)))
        assert rt.lookup("c").state.count == 4950
        assert rt.lookup("c", tenant="other") is None
        with pytest.raises(Conflict, match="belongs to a Counter"):
            rt.execute("clerk", "hi", id="c")
        rt.stop("c")
        with pytest.raises(NotFound):
            rt.stop("c")


def test_it_opens_at_first_use_and_refuses_after_closing():
    rt = BlockingRuntime()
    counter = rt.spawn(Counter)
    counter.tell(1)
    assert counter.ask(2).state.count == 3
    rt.close()
    assert not counter.is_alive()
    with pytest.raises(Refused):
        rt.spawn(Counter)
    with pytest.raises(Refused):
        counter.ask(1)


def test_an_ask_from_a_thread_raises_its_refusal_or_its_time_out():
    class Silent(Agent[Tally, Request]):
        def cmd(self, state, action):
            return state, []

    with BlockingRuntime() as rt:
        silent = rt.spawn(Silent)
        with pytest.raises(InvalidInput, match="takes Request"):
            silent.ask(1)
        with pytest.raises(TimedOut, match="within 0 s"):
            silent.ask(Request(), timeout=0)


def test_a_run_is_followed_and_answered_from_a_thread():
    asker = Definition(name="asker", tools=["ask_user_question"])
    model = ScriptedModel([call("ask_user_question", question="Who?"), echo])
    with BlockingRuntime(model=model, definitions=[asker]) as rt:
        run = rt.start("asker", "go")
        assert [signal.type for signal in run.signals()][-1] == "run.waiting"
        rt.get_run(run.id).answer(rt.list_pauses()[0].id, "me")
        assert run.result().output == "me"


def test_sync_tools_may_block_on_the_runtime_however_many_there_are():
    @tool
    def outer() -> str:
        return rt.run("inner", "go").output

    @tool
    def leaf() -> str:
        return "leaf"

    scripts = {
        "clerk": [[call("outer")] * 40, echo],
        "inner": lambda request: echo(request) if results(request) else call("leaf"),
    }
    definitions = [*CAST, Definition(name="inner")]
    rt = BlockingRuntime(model=ScriptedModel(scripts), definitions=definitions, tools=[outer, leaf])
    with rt:
        assert rt.run("clerk", "go").output.count("leaf") == 40


def test_a_blocking_call_on_the_runtimes_own_loop_is_refused_with_advice():
    async def on_the_loop():
        rt.run("clerk", "go")

    with BlockingRuntime() as rt, pytest.raises(WouldDeadlock, match="Await the async form"):
        rt.wait(on_the_loop())


def test_the_async_form_works_from_another_loop():
    async def elsewhere():
        run = await rt.runtime.start("clerk", "go")
        return [signal.type async for signal in run.signals()][-1], (await run.result()).output

    model = ScriptedModel([call("lookup", q="7"), echo])
    with BlockingRuntime(model=model, definitions=CAST, tools=[lookup]) as rt:
        assert asyncio.run(elsewhere()) == ("run.finished", "order 7 has shipped")
