"""Messages, background work, hand-offs and retries, when the process changes."""

from greenroom import Definition
from greenroom.testing import call, fail
from tests.durability.helpers import TEAM, Gate, last_message, payer, result_in

BACKGROUND = call("task", subagent_type="clerk", prompt="Pay.", run_in_background=True)


def last(request):
    return request.messages[-1].text


async def test_a_message_from_another_process_is_in_the_very_next_request(process):
    gate = Gate()
    owner = await process([call("pay"), last], tools=[payer([], gate)])
    owner.store.poll_interval = 3600
    run = await owner.start(TEAM[2], "Go.")
    await gate.reached.wait()
    await (await (await process(resume=False)).get_run(run.id)).send("Pay 2.")
    gate.open.set()
    assert (await run.result()).output == "Pay 2."


async def test_a_message_from_another_process_wakes_a_parent_that_waits_for_its_child(process):
    paying, idle, woken = Gate(), Gate(), Gate()
    idle.open.set()
    lead = [BACKGROUND, idle.then("Meanwhile."), woken.then("Soon."), "done"]
    scripts = {"lead": lead, "clerk": [call("pay"), "paid"]}
    owner = await process(scripts, definitions=TEAM, tools=[payer([], paying)], lease=0.5)
    run = await owner.start("lead", "Go.")
    await idle.reached.wait()
    await (await (await process(resume=False)).get_run(run.id)).send("When?")
    await woken.reached.wait()
    assert last_message(owner, "lead") == "When?"
    paying.open.set()
    woken.open.set()
    assert (await run.result()).output == "done"


async def test_a_hand_off_a_background_child_and_a_message_outlive_their_process(process):
    payments, child, parent = [], Gate(), Gate()
    team = [Definition(name="desk", handoffs=["lead"]), *TEAM]
    scripts = {
        "desk": [call("handoff", agent="lead")],
        "lead": [BACKGROUND, parent.then("lost")],
        "clerk": [call("pay"), child.then("lost")],
    }
    first = await process(scripts, definitions=team, tools=[payer(payments)], frozen=True)
    run = await first.start("desk", "Go.", session="s")
    await child.reached.wait()
    await parent.reached.wait()
    await run.send("Hurry.")

    second = await process(last, definitions=team, tools=[payer(payments)])
    result = await result_in(second, run)
    assert (result.agent, result.output.endswith("paid 1"), len(payments)) == ("lead", True, 1)
    said = [each.text for each in second.scripted.requests[-1].messages if each.role == "user"]
    assert said.count("Hurry.") == 1
    assert (await second.run("desk", "Thanks.", session="s")).agent == "lead"


async def test_a_retry_begins_in_one_process_and_ends_in_another(process):
    payments, gate = [], Gate()
    tools = [payer(payments)]
    first = await process([call("pay"), fail(503), gate.then("lost")], tools=tools, frozen=True)
    run = await first.start(TEAM[2], "Go.")
    await run.result()
    again = await run.retry()
    await gate.reached.wait()
    second = await process(last, tools=tools)
    assert ((await result_in(second, again)).output, len(payments)) == ("paid 1", 1)


async def test_a_retry_takes_the_place_of_the_failed_turn_in_its_session(process):
    runtime = await process(["Hello.", call("pay"), fail(503), "Paid."], tools=[payer([])])
    await runtime.run(TEAM[2], "Hi.", session="s")
    run = await runtime.start(TEAM[2], "Pay.", session="s")
    await run.result()
    await runtime.store.history("default", "s")
    await (await run.retry()).result()
    said = [each.text for each in await runtime.store.history("default", "s")]
    assert said == ["Hi.", "Hello.", "Pay.", "", "paid 1", "Paid."]
