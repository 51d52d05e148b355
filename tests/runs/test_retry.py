import pytest
from pydantic import BaseModel

from greenroom import Approve, Budget, Conflict, tool
from greenroom.testing import SignalRecorder, call, fail
from tests.runs.cast import Gate, echo, results, task
from tests.runs.test_messages import last, refunder, texts

OUTAGE = fail(503)


def counter(calls):
    @tool
    async def step(n: int) -> str:
        calls.append(n)
        return f"step {n}"

    return step


async def test_an_outage_costs_no_finished_step_of_any_agent(stage):
    calls, steps = [], [call("step", n=n) for n in range(3)]
    scripts = {
        "lead": [[task(), task()], OUTAGE, echo],
        "lead/clerk": ["one"],
        "lead/clerk#2": [*steps, OUTAGE, last],
    }
    rt, _ = await stage(scripts, tools=[counter(calls)])
    replies = SignalRecorder(rt.bus, "model.replied")
    run = await rt.start("lead", "go")
    assert (await run.result()).error.retryable
    again = await run.retry()
    result = await again.result()
    assert (result.output, calls, result.usage.requests) == ("one | step 2", [0, 1, 2], 7)
    assert ((await run.retry()).id, (await run.info()).status) == (again.id, "failed")
    await replies.wait_for("model.replied", 7)
    assert len(replies.signals) == 7
    with pytest.raises(Conflict, match="is completed"):
        await again.retry()


async def test_a_session_has_the_retried_turn_once(stage):
    script = ["hello", call("step", n=1), OUTAGE, OUTAGE, "done", "bye", OUTAGE, "next"]
    rt, model = await stage(script, tools=[counter([])])
    await rt.run("clerk", "hi", session="s")
    run = await rt.start("clerk", "work", session="s")
    for _ in range(2):
        await run.result()
        run = await run.retry()
    await run.result()
    await rt.run("clerk", "thanks", session="s")
    assert texts(model.requests[-1]) == ["hi", "hello", "work", "", "step 1", "done", "thanks"]
    failed = await rt.run("clerk", "more", session="s")
    await rt.run("clerk", "never mind", session="s")
    with pytest.raises(Conflict, match="has moved on"):
        await (await rt.get_run(failed.run_id)).retry()


async def test_what_was_spent_still_counts_unless_the_budget_is_raised(stage):
    rt, _ = await stage([call("step", n=1), last], tools=[counter([])])
    run = await rt.start("clerk", "go", budget=Budget(requests=1))
    await run.result()
    run = await run.retry()
    assert (await run.result()).error.kind == "budget"
    assert (await (await run.retry(budget=Budget(requests=2))).result()).output == "step 1"


async def test_a_tool_that_the_failure_cut_short_is_not_run_again(stage, clock):
    gate = Gate()
    rt, _ = await stage({"lead": [task(), echo], "clerk": [call("slow"), echo]}, tools=[gate.tool])
    run = await rt.start("lead", "go", budget=Budget(seconds=5))
    await clock.advance(5)
    assert (await run.result()).error.kind == "budget"
    assert (await (await run.retry()).result()).output == "Error: cancelled before it finished."


async def test_answers_that_did_not_fit_are_asked_for_anew(stage):
    class Day(BaseModel):
        name: str

    rt, model = await stage(["no", "no", "no", {"name": "Monday"}])
    run = await rt.start("clerk", "When?", output_type=Day)
    assert (await run.result()).error.kind == "invalid_output"
    assert (await (await run.retry()).result()).output == Day(name="Monday")
    assert texts(model.requests[-1]) == ["When?"]


async def test_an_open_approval_and_its_chat_are_taken_up_again(stage):
    paid = []
    rt, model = await stage(
        [call("refund", order=8), OUTAGE, "Soon.", last], tools=[refunder(paid)]
    )
    run = await rt.start("clerk", "go")
    await run.result()
    await run.send("When?")
    await run.result()
    again = await run.retry()
    waiting = await again.result()
    assert (waiting.output, len(results(model.requests[-1]))) == ("Soon.", 1)
    await again.answer(waiting.pauses[0].id, Approve())
    assert ((await again.result()).status, paid) == ("completed", [8])
