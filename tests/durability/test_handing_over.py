"""Which process works on a run, and how it lets go."""

import asyncio

import pytest

from greenroom import Approve, Budget, Definition, Endpoint, Refused, Runtime, StoreError, tool
from greenroom.testing import SignalRecorder, call, wait_until_idle
from tests.durability.helpers import DOWN, TEAM, UP, Gate, last_message, payer, result_in

ASKER = Definition(name="asker", tools=["ask_user_question"])
ASK = call("ask_user_question", question="Who?")


async def begin_closing(runtime):
    closing = asyncio.create_task(runtime.close())
    await wait_until_idle()
    return closing


async def test_shutdown_records_a_tool_at_work_and_starts_nothing_more(process):
    payments, gate = [], Gate()
    options = {"definitions": TEAM, "tools": [payer(payments, gate)], "shutdown_grace": 3600}
    first = await process({**DOWN, "clerk": [call("pay")]}, **options)
    run = await first.start("lead", "Go.")
    await gate.reached.wait()
    closing = await begin_closing(first)
    closing_again = asyncio.create_task(first.close())
    await wait_until_idle()
    gate.open.set()
    await asyncio.gather(closing, closing_again)
    assert ((await run.result()).error.kind, len(first.scripted.requests)) == ("interrupted", 3)

    second = await process(UP, tools=[payer(payments)])
    assert (await result_in(second, run)).output == "done"
    assert (last_message(second, "clerk"), len(payments)) == ("paid 1", 1)


async def test_a_call_that_arrives_in_the_grace_is_left_for_the_next_owner(process):
    payments, paying, thinking = [], Gate(), Gate()
    both = [call("task", subagent_type=name, prompt="Pay.") for name in ("clerk", "clerk")]
    scripts = {"lead": [both], "clerk": [call("pay"), thinking.then(call("pay", amount=2))]}
    options = {"definitions": TEAM, "tools": [payer(payments, paying)], "shutdown_grace": 3600}
    first = await process(scripts, **options)
    run = await first.start("lead", "Go.")
    await asyncio.gather(paying.reached.wait(), thinking.reached.wait())
    replies = SignalRecorder(first.bus, "model.replied")
    closing = await begin_closing(first)
    thinking.open.set()
    await replies.wait_for("model.replied")
    paying.open.set()
    await closing
    assert len(payments) == 1

    second = await process(lambda request: "done", tools=[payer(payments)])
    assert (await result_in(second, run)).output == "done"
    assert [amount for amount, _ in payments] == [1, 2]


async def test_the_grace_holds_only_runs_that_need_it_and_only_for_so_long(process, clock):
    stuck, repeatable = Gate(), Gate()
    tools = [payer([], stuck), payer([], repeatable, name="look", idempotent=True)]
    first = await process([call("pay"), call("look")], tools=tools, clock=clock, shutdown_grace=60)
    held = await first.start(TEAM[2], "Go.")
    await stuck.reached.wait()
    free = await first.start(TEAM[2], "Go.")
    await repeatable.reached.wait()
    closing = await begin_closing(first)
    assert (await free.result()).error.kind == "interrupted"
    await clock.advance(59)
    assert first.statistics().runs == 1
    await clock.advance(1)
    await closing

    repeatable.open.set()
    second = await process(lambda request: request.messages[-1].text, tools=tools)
    assert "outcome is unknown" in (await result_in(second, held)).output
    assert (await result_in(second, free)).output == "paid 1"


async def test_a_shutdown_does_not_undo_a_cancel(process):
    working, tidying = Gate(), Gate()

    @tool(idempotent=True)
    async def work() -> str:
        try:
            await working.enter()
        finally:
            await tidying.enter()

    first = await process([call("work")], tools=[work])
    run = await first.start(TEAM[2], "Go.")
    await working.reached.wait()
    cancelling = asyncio.create_task(run.cancel())
    await tidying.reached.wait()
    closing = await begin_closing(first)
    tidying.open.set()
    await closing
    assert (await cancelling).status == "cancelled"
    assert (await result_in(await process(), run)).status == "cancelled"


async def test_a_cancel_that_could_not_be_recorded_is_made_again(process, monkeypatch):
    gate = Gate()
    runtime = await process([gate.then("lost"), "unwanted"])
    run = await runtime.start(TEAM[2], "Go.")
    await gate.reached.wait()

    def fail_once(*_, **__):
        monkeypatch.undo()
        raise StoreError("it is locked")

    monkeypatch.setattr(runtime.store, "append", fail_once)
    assert (await run.cancel()).status == "cancelled"


@pytest.mark.parametrize("spending", range(1, 11))
async def test_a_store_that_fails_to_count_spending_does_not_end_the_run(process, spending):
    def reply(request):
        text = request.messages[-1].text
        return DOWN["buyer"][0] if text == "Go." else text

    budget = Budget(tokens=10**6, requests=100, agents=100, seconds=10**6)
    runtime = await process(reply, definitions=TEAM, tenant_budget=budget)
    spend, calls = runtime.store.spend, []

    async def spend_or_fail(*arguments, **options):
        calls.append(arguments)
        if len(calls) == spending:
            raise StoreError("it is locked")
        return await spend(*arguments, **options)

    runtime.store.spend = spend_or_fail
    run = await runtime.start("buyer", "Go.")
    if (result := await run.result()).error is not None:
        assert result.error.kind == "store"
    assert (await run.result()).output == "Pay for it."


async def test_with_resume_off_an_answer_is_only_recorded(process):
    runtime = await process([ASK, "done"], resume=False)
    run = await runtime.start(ASKER, "Go.")
    await run.answer((await run.result()).pauses[0].id, "Me.")
    assert (runtime.statistics().runs, (await run.info()).status) == (0, "running")
    assert (await run.resume()).output == "done"


@pytest.mark.parametrize(
    ("asked", "options", "lacks"),
    [
        ([], {}, "endpoint:default, model:default"),
        ([], {"base_url": "http://127.0.0.1:9"}, "model:default"),
        (["eu"], {"endpoints": {"us": Endpoint(base_url="http://127.0.0.1:9")}}, "endpoint:eu.*"),
    ],
)
async def test_a_process_without_the_runs_endpoint_leaves_it_to_another(
    process, location, asked, options, lacks
):
    tools = [payer([], approval=True)]
    first = await process([call("pay")], tools=tools)
    waiting = await first.run(TEAM[2], "Go.", endpoints=asked)
    await first.close()
    async with Runtime(store=location, tools=tools, **options) as unfit:
        run = await unfit.get_run(waiting.run_id)
        await run.answer(waiting.pauses[0].id, Approve())
        with pytest.raises(Refused, match=f"lacks: {lacks}$"):
            await run.resume()
        await process(["done"], tools=tools)
        assert (await run.result()).output == "done"


async def test_runs_queued_behind_one_that_waits_hold_nothing_and_keep_their_turn(process):
    gate = Gate()
    runtime = await process([gate.then(ASK), "one", "two", "four"])
    left = SignalRecorder(runtime.bus, "run.suspended")
    one, two, three, four = [await runtime.start(ASKER, "Go.", session="s") for _ in range(4)]
    gate.open.set()
    (pause,) = (await one.result()).pauses
    await left.wait_for("run.suspended", 3)
    assert (await three.cancel()).status == "cancelled"
    assert await runtime.store.claim("default", two.id) is None
    assert ((await runtime.store.poll()).unowned, runtime.statistics().runs) == ([], 0)
    assert (await two.info()).status == "queued"
    await one.answer(pause.id, "Me.")
    assert [(await run.result()).output for run in (four, two, one)] == ["four", "two", "one"]
    assert [signal.type async for signal in two.signals()].count("run.started") == 1
