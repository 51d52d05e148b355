import asyncio
import gc
import json
import random

import pytest
from pydantic import BaseModel

from greenroom import Definition, Runtime, tool
from greenroom.base.clock import Clock
from greenroom.base.results import Usage
from greenroom.models.messages import Message, ToolCall
from greenroom.models.model import ModelReply
from greenroom.testing import call, cut, fail, raw, wait_until_idle
from tests.gateway.rig import DONE, chunk, fragment, streamed_calls, until, whole

LEAD = Definition(name="lead", description="Delegates.", prompt="Delegate.", tools=["task"])
CLERK = Definition(name="clerk", description="Looks up.", prompt="Look up.", tools=["lookup"])


def delegate():
    return call("task", subagent_type="clerk", prompt="Find it.", description="find")


def results_in(body):
    return [each for each in body["messages"] if each["role"] == "tool"]


def calls_in(body):
    return [call for each in body["messages"] for call in each.get("tool_calls", ())]


@pytest.fixture
def looked_up():
    return []


@pytest.fixture
def start(serve, stack, clock, looked_up):
    @tool
    async def lookup(q: int = 0) -> str:
        """Look a number up."""
        looked_up.append(q)
        return f"found {q}"

    async def start(script, **options):
        server = await serve(script)
        options = {"clock": clock, "tools": [lookup], "definitions": [LEAD, CLERK]} | options
        runtime = Runtime(base_url=server.base_url, model="m", **options)
        return await stack.enter_async_context(runtime), server

    return start


async def test_six_children_refused_together_wait_together_and_then_answer(start, clock):
    together = asyncio.Barrier(6)

    async def refuse(request):
        await together.wait()
        return fail(429, "slow down", retry_after=10)

    rt, server = await start(
        {"lead": [[delegate()] * 6, "done"], "clerk": [refuse] * 6 + ["an answer"] * 6}
    )
    result = asyncio.create_task(rt.run("lead", "go"))
    await until(lambda: clock.sleepers == 6)
    await clock.advance(9)
    assert len(server.bodies) == 7
    await clock.advance(2)
    assert (await result).output == "done"
    assert [each["content"] for each in results_in(server.bodies[-1])] == ["an answer"] * 6


async def test_a_run_that_anothers_rate_limit_holds_back_records_why(start, clock):
    rt, _ = await start([fail(429, retry_after=10), "done", "done"])
    runs = []
    for _ in range(2):
        runs.append(await rt.start("clerk", "go"))
        await until(lambda: clock.sleepers == len(runs))
    assert [each.retrying for each in await rt.list_runs()] == ["rate_limited"] * 2
    await clock.advance(12)
    for run in runs:
        assert ((await run.result()).output, (await run.info()).retrying) == ("done", None)
        retries = [e.fact for e in await run.entries() if e.fact.signal_type == "model.retry"]
        assert [each.wait for each in retries] == [10]


async def test_a_providers_error_is_an_outcome_and_never_an_answer(start):
    rt, _ = await start([fail(401)])
    result = await rt.run("clerk", "go")
    assert (result.status, result.output, result.error.kind) == ("failed", None, "unauthorized")


@pytest.mark.parametrize("numbering", [{}, {"index": 0}])
async def test_a_new_id_starts_a_new_call(start, looked_up, numbering):
    first, second = (fragment("lookup", f'{{"q": {q}}}', id=f"c{q}", **numbering) for q in (1, 2))
    rt, _ = await start([streamed_calls(first, second), "done"])
    assert (await (await rt.start("clerk", "go")).result()).output == "done"
    assert sorted(looked_up) == [1, 2]


async def test_calls_that_finish_with_stop_run_and_their_fields_go_back(start, looked_up):
    signed = fragment("lookup", '{"q": 1}', id="a", extra_content={"signature": ["s"]})
    rt, server = await start([whole(tool_calls=[signed], reasoning_content="hm"), "done", "again"])
    for _ in range(2):
        await rt.run("clerk", "go", session="s")
    assert looked_up == [1]
    for body in server.bodies[1:]:
        assert calls_in(body)[0]["extra_content"] == {"signature": ["s"]}
        assert body["messages"][2]["reasoning_content"] == "hm"


async def test_empty_and_object_arguments_are_accepted_and_then_validated(start, looked_up):
    calls = [fragment("lookup", each, id=str(each)) for each in ("", {"q": 2}, {"q": "two"})]
    rt, server = await start([whole(tool_calls=calls), "done"])
    await rt.run("clerk", "go")
    assert sorted(looked_up) == [0, 2]
    assert "integer" in results_in(server.bodies[1])[2]["content"]


async def test_a_call_with_cut_off_arguments_does_not_run(start, looked_up):
    broken = streamed_calls(fragment("lookup", '{"q": 1', id="a"), finish="length")
    rt, server = await start([broken, "sorry"])
    assert (await rt.run("clerk", "go")).output == "sorry"
    assert looked_up == []
    assert calls_in(server.bodies[1])[0]["function"]["arguments"] == "{}"
    assert "cut off" in results_in(server.bodies[1])[0]["content"]


async def test_calls_with_blank_or_repeated_ids_all_run_under_unique_ones(start, looked_up):
    turn = whole(tool_calls=[fragment("lookup", "{}", id=each) for each in ("", None, "a", "a")])
    rt, server = await start([turn, turn, "done"])
    await rt.run("clerk", "go")
    ids = [each["id"] for each in calls_in(server.bodies[-1])]
    assert (len(looked_up), len(set(ids)), all(ids)) == (8, 8, True)
    assert [each["tool_call_id"] for each in results_in(server.bodies[-1])] == ids


async def test_compaction_never_parts_a_call_from_its_result(start):
    turns = [[call("lookup", q=q), call("lookup", q=-q)] for q in range(1, 6)]
    rt, server = await start([*turns, fail("context_overflow"), "done"])
    assert (await rt.run("clerk", "go")).output == "done"
    before, after = server.bodies[-2:]
    assert 0 < len(calls_in(after)) < len(calls_in(before))
    assert [each["tool_call_id"] for each in results_in(after)] == [
        each["id"] for each in calls_in(after)
    ]


async def test_subscribers_are_told_to_reset_when_a_stream_breaks(start, clock):
    rt, _ = await start([cut("half"), "whole"])
    run = await rt.start("clerk", "go")
    await until(lambda: clock.sleepers)
    await clock.advance(1)
    types = [signal.type async for signal in run.signals()]
    assert [each for each in types if each in ("model.delta", "model.reset")] == [
        "model.delta",
        "model.reset",
        "model.delta",
    ]


async def test_a_typed_result_comes_by_tool_where_schemas_are_refused(start):
    class Total(BaseModel):
        n: int

    refusal = fail(400, "json_schema is not supported")
    rt, _ = await start([refusal, call("final_result", n="x"), call("final_result", n=3)])
    assert (await rt.run("clerk", "go", output_type=Total)).output == Total(n=3)


@pytest.mark.slow
async def test_a_thousand_delegated_runs_survive_one_failure_in_five_requests(start):
    runs, dice, answered, failed = 1000, random.Random(0), [], []

    def provider(request):
        if dice.random() < 0.2:
            failed.append(request)
            return dice.choice([fail(429, retry_after=0.01), fail(500), cut("half an")])
        asked = delegate() if request.agent == "lead" else call("lookup", q=1)
        message = Message("assistant", "", (ToolCall("a", asked.name, asked.arguments),))
        if request.messages[-1].role == "tool":
            message = Message.assistant(request.messages[-1].text)
        answered.append(Usage(1, *(dice.randrange(low, low * 2) for low in (100, 10, 4, 2))))
        return ModelReply(message, "m", answered[-1])

    rt, _ = await start(provider, clock=Clock())
    baseline = rt.statistics()

    async def one(number):
        options = {"tenant": f"tenant-{number % 10}"}
        if number % 2:
            return await rt.run("lead", "go", **options)
        return await (await rt.start("lead", "go", **options)).result()

    results = await asyncio.gather(*map(one, range(runs)))
    await wait_until_idle()
    assert len(failed) > runs / 2
    assert all(each.status == "completed" or each.error.retryable for each in results)
    assert sum(each.output == "found 1" for each in results) >= runs * 0.99
    assert sum((each.usage for each in results), Usage()) == sum(answered, Usage()).of_model("m")
    assert rt.statistics() == baseline


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_delegated_run_leaves_nothing_for_the_garbage_collector(start, is_streamed):
    rt, _ = await start([delegate(), call("lookup"), "Found it.", "Here it is."] * 2)

    async def run():
        started = await (rt.start if is_streamed else rt.run)("lead", "go")
        assert (await started.result() if is_streamed else started).output == "Here it is."
        await wait_until_idle()

    await run()  # The first loads the client.
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        await run()
        gc.collect()
        kinds = {type(each) for each in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert [kind for kind in kinds if kind.__module__.startswith("greenroom")] == []


async def test_the_chunks_of_one_read_are_separate_signals_in_their_order(start):
    parts = [{"content": "a"}, {"content": "b"}, {"reasoning": "hm"}, {"content": "c"}]
    rt, _ = await start(
        [raw("".join(f"data: {json.dumps(chunk(**each))}\n\n" for each in parts) + DONE)]
    )
    heard = []
    with rt.bus.subscribe(["model.delta", "model.reasoning"], heard.append):
        signals = [signal async for signal in (await rt.start("clerk", "go")).signals()]
    assert [signal.data.text for signal in heard] == ["a", "b", "hm", "c"]
    first = signals.index(heard[0])
    assert signals[first : first + 4] == heard
    assert [signal.sequence - heard[0].sequence for signal in heard] == [0, 1, 2, 3]
