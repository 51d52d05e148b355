import asyncio
import time

import pytest

from greenroom import Approve, Budget, Definition, Deny, Refused, facts
from greenroom.testing import SignalRecorder, VirtualClock, call
from tests.durability.helpers import DOWN, TEAM, UP, Gate, last_message, payer, result_in


@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_a_run_resumes_at_any_depth_and_asks_for_nothing_recorded(process, depth):
    payments, gate, owed = [], Gate(), list(UP)[: depth + 1]
    before = {**DOWN, "clerk": [call("pay")]}
    scripts = {name: [*before[name], gate.then("lost") if name in owed else "ok"] for name in UP}
    first = await process(scripts, frozen=True, definitions=TEAM, tools=[payer(payments)])
    run = await first.start("lead", "Go.")
    await gate.reached.wait()

    second = await process({name: UP[name] for name in owed}, tools=[payer(payments)])
    result = await result_in(second, run)
    assert (result.output, result.usage.requests, len(payments)) == ("done", 6, 1)
    assert [each.agent for each in second.scripted.requests] == owed[::-1]


@pytest.mark.parametrize("idempotent", [False, True])
async def test_an_interrupted_tool_runs_again_only_if_it_is_idempotent(process, idempotent):
    payments, gate = [], Gate()
    hanging = payer(payments, gate, idempotent=idempotent)
    scripts = {**DOWN, "clerk": [call("pay")]}
    first = await process(scripts, frozen=True, definitions=TEAM, tools=[hanging])
    run = await first.start("lead", "Go.")
    await gate.reached.wait()

    second = await process(UP, tools=[payer(payments, idempotent=idempotent)])
    assert (await result_in(second, run)).output == "done"
    assert payments == [payments[0]] * (2 if idempotent else 1)
    assert ("paid 1" if idempotent else "outcome is unknown") in last_message(second, "clerk")


async def test_a_tool_that_a_dead_owner_started_has_an_unknown_outcome_after_a_cancel(process):
    gate, scripts = Gate(), {**DOWN, "clerk": [call("pay")]}
    first = await process(scripts, frozen=True, definitions=TEAM, tools=[payer([], gate)])
    run = await first.start("lead", "Go.")
    await gate.reached.wait()

    run = await (await process(resume=False)).get_run(run.id)
    assert (await run.cancel()).status == "cancelled"
    ends = [each.fact for each in await run.entries() if each.fact.signal_type == "tool.finished"]
    assert {end.tool: end.outcome for end in ends} == {"pay": "unknown", "task": "cancelled"}


async def test_what_was_spent_before_a_crash_counts_against_the_budget(process):
    gate, tools = Gate(), [payer([])]
    first = await process([call("pay"), call("pay"), gate.then("")], frozen=True, tools=tools)
    run = await first.start(TEAM[2], "Go.", budget=Budget(requests=3))
    await gate.reached.wait()

    second = await process(lambda request: call("pay"), tools=tools)
    result = await result_in(second, run)
    assert (result.status, len(second.scripted.requests)) == ("failed", 1)
    assert "requests=3" in result.error.message


async def test_a_session_survives_with_each_message_once(process):
    gate = Gate()
    first = await process(["1", gate.then("lost")], frozen=True, definitions=TEAM)
    await first.run("clerk", "one", session="s")
    await first.start("clerk", "two", session="s")
    await gate.reached.wait()
    queued = await first.start("clerk", "three", session="s")

    second = await process(["2", "3"])
    assert (await result_in(second, queued)).output == "3"
    sent = [message.text for message in second.scripted.requests[-1].messages]
    assert sent == ["Be exact.", "one", "1", "two", "2", "three"]


async def test_a_resumed_run_keeps_the_definitions_that_it_started_with(process):
    gate = Gate()
    first = await process([gate.then("lost")], frozen=True, definitions=TEAM)
    run = await first.start("lead", "Go.")
    await gate.reached.wait()

    scripts = {name: [*DOWN.get(name, ()), *UP[name]] for name in UP}
    second = await process(scripts, definitions=[Definition(name="clerk", prompt="Guess.")])
    assert (await result_in(second, run)).output == "done"
    assert second.scripted.requests_from("clerk")[0].messages[0].text == "Be exact."


async def test_a_process_that_lacks_a_tool_leaves_the_run_for_one_that_has_it(process):
    gate, tools = Gate(), [payer([])]
    first = await process([gate.then("lost")], frozen=True, tools=tools)
    run = await first.start(TEAM[2], "Go.")
    await gate.reached.wait()

    unfit = await process(["wrong"])
    with pytest.raises(Refused, match="tool:pay"):
        await (await unfit.get_run(run.id)).resume()
    assert [each.id for each in (await unfit.store.poll()).unowned] == [run.id]
    await process(["right"], tools=tools)
    assert (await result_in(unfit, run)).output == "right"


async def test_shutting_down_hands_runs_back_without_waiting_for_the_lease(process):
    gate = Gate()
    first = await process([gate.then("lost")], lease=3600)
    run = await first.start(TEAM[2], "Go.")
    await gate.reached.wait()
    await first.close()
    assert (await result_in(await process(["done"]), run)).output == "done"


async def test_two_pauses_of_one_turn_keep_their_ids_and_get_their_own_answers(process):
    payments = []
    tools = [payer(payments, approval=True)]
    first = await process([[call("pay", amount=1), call("pay", amount=2)]], tools=tools)
    waiting = await first.run(TEAM[2], "Go.")
    await first.close()

    second = await process(["done"], tools=tools)
    assert list(waiting.pauses) == await second.list_pauses()
    run, (one, two) = await second.get_run(waiting.run_id), waiting.pauses
    await run.answer(two.id, Approve())
    assert (await run.result()).pauses == (one,)
    await run.answer(one.id, Deny("too small"))
    assert (await run.result()).output == "done"
    denied, paid = second.scripted.requests[0].messages[-2:]
    assert ("too small" in denied.text, paid.text, len(payments)) == (True, "paid 2", 1)


async def test_a_grandchilds_tool_approved_after_a_restart_runs_once(process):
    payments = []
    tools = [payer(payments, approval=True)]
    first = await process({**DOWN, "clerk": [call("pay")]}, definitions=TEAM, tools=tools)
    waiting = await first.run("lead", "Go.")
    assert (waiting.pauses[0].agent_path, first.statistics().runs) == ("lead/buyer/clerk", 0)
    await first.close()

    run = await (await process(UP, tools=tools)).get_run(waiting.run_id)
    await run.answer(waiting.pauses[0].id, Approve())
    assert ((await run.result()).output, len(payments)) == ("done", 1)


async def test_a_write_before_a_pause_is_not_repeated_after_it(process):
    payments = []
    clerk = Definition(name="clerk", tools=["pay", "ask_user_question"])
    turn = [call("pay"), call("ask_user_question", question="More?")]
    first = await process([turn], tools=[payer(payments)])
    waiting = await first.run(clerk, "Go.")
    await first.close()

    run = await (await process(["done"], tools=[payer(payments)])).get_run(waiting.run_id)
    await run.answer(waiting.pauses[0].id, "No.")
    assert ((await run.result()).output, len(payments)) == ("done", 1)


async def test_a_run_whose_caller_left_while_it_was_being_stored_is_cancelled(process):
    runtime = await process(["unwanted"])
    starting = asyncio.create_task(runtime.run(TEAM[2], "Go."))
    await asyncio.sleep(0)
    starting.cancel()
    while not (runs := await runtime.list_runs()):
        pass
    assert (await result_in(runtime, runs[0])).status == "cancelled"
    assert runtime.scripted.requests == []


async def test_each_interruption_is_recorded_at_its_time_and_an_answer_is_none(process):
    gates, clock = [Gate(), Gate()], VirtualClock(time.time() - 1800)
    first = await process([gates[0].then("lost")], frozen=True)
    run = await first.start(Definition(name="clerk", tools=["ask_user_question"]), "Go.")
    await gates[0].reached.wait()
    await process([gates[1].then("lost")], clock=clock, shutdown_grace=0)
    await gates[1].reached.wait()

    last = await process([call("ask_user_question", question="Which?"), "done"])
    run = await last.get_run(run.id)
    await run.answer((await run.result()).pauses[0].id, "That.")
    assert (await run.result()).output == "done"
    second, third = [e.timestamp for e in await run.entries() if type(e.fact) is facts.RunRecovered]
    assert second == clock.now() < third


async def test_a_run_that_waits_for_a_worker_is_queued_to_all_and_outlives_its_process(process):
    first = await process(frozen=True, definitions=TEAM)
    pool = await first.start_pool(1)
    await pool.allocate("s", "w", 1)
    heard = SignalRecorder(first.bus)
    run = await first.start("clerk", "Go.", pool=pool)
    await heard.wait_for("conversation.started")
    second = await process([(gate := Gate()).then("done")])
    assert [each.id for each in await second.list_runs(status="queued")] == [run.id]

    await second.start_pool(1)
    await gate.reached.wait()
    assert [each.id for each in await second.list_runs(status="running")] == [run.id]
    gate.open.set()
    assert (await result_in(second, run)).output == "done"
