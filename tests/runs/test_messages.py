"""Messages to a run that works or waits."""

import asyncio
from contextvars import ContextVar

import pytest

from greenroom import (
    Approve,
    Budget,
    Conflict,
    Definition,
    Image,
    InvalidInput,
    LimitReached,
    Message,
    Middleware,
    NotFound,
    facts,
    tool,
)
from greenroom.llm.history import check_history
from greenroom.testing import call, fail, wait_until_idle
from tests.runs.cast import Gate, echo, task


def last(request):
    check_history(request.messages)
    return request.messages[-1].text


def texts(request):
    return [message.text for message in request.messages[1:]]


def refunder(paid):
    @tool(approval=True)
    async def refund(order: int) -> str:
        paid.append(order)
        return "refunded"

    return refund


async def test_a_message_is_read_once_after_the_open_calls_have_their_results(stage):
    gate = Gate()
    rt, model = await stage([call("slow"), call("slow"), "ok"], tools=[gate.tool])
    run = await rt.start("clerk", "order 7")
    await gate.entered.wait()
    picture = Image("https://example.invalid/a.png")
    for _ in range(2):
        assert await run.send(["I meant 8", picture], message_id="m", by="ann") == "m"
    gate.opened.set()
    assert ((result := await run.result()).output, result.warnings) == ("ok", ())
    assert texts(model.requests[2]) == ["order 7", "", "done", "I meant 8", "", "done"]
    assert model.requests[1].messages[-1].content[1] == picture
    assert facts.MessageReceived.requires in (await run.info()).requires
    await run.send("I meant 8", message_id="m")
    with pytest.raises(Conflict, match="over"):
        await run.send("And 9")


@pytest.mark.parametrize("turns", range(24))
async def test_a_message_that_races_with_the_end_is_read_or_refused(stage, turns):
    rt, model = await stage(last)
    run = await rt.start("clerk", "first", session="s")
    for _ in range(turns):
        await asyncio.sleep(0)
    try:
        await run.send("second")
    except Conflict:
        expected = "first"
    else:
        expected = "second"
    assert (await run.result()).output == expected
    await rt.run("clerk", "third", session="s")
    said = [each.text for each in model.requests[-1].messages if each.role == "user"]
    assert said == [*dict.fromkeys(["first", expected]), "third"]


async def test_a_message_reaches_a_sub_agent_by_its_path(stage):
    gate = Gate()
    scripts = {"lead": [[task(), task()], echo], "lead/clerk": ["one"], "*": [call("slow"), last]}
    rt, _ = await stage(scripts, tools=[gate.tool])
    run = await rt.start("lead", "go")
    await wait_until_idle()
    with pytest.raises(NotFound, match="At work: lead, lead/clerk#2"):
        await run.send("hi", agent_path="lead/clerc")
    with pytest.raises(Conflict, match="has ended"):
        await run.send("hi", agent_path="lead/clerk")
    await run.send("two", agent_path="lead/clerk#2")
    gate.opened.set()
    assert (await run.result()).output == "one | two"


async def test_a_message_whose_sub_agent_has_just_ended_goes_to_the_parent(stage):
    gate = Gate()
    scripts = {"lead": [[task(), task()], last], "lead/clerk": ["one"], "*": [call("slow"), "two"]}
    rt, _ = await stage(scripts, tools=[gate.tool])
    run = await rt.start("lead", "go")
    await wait_until_idle()
    late = facts.MessageReceived("m", Message.user("late"))
    await rt.store.send("default", run.id, "lead/clerk", late)
    gate.opened.set()
    assert (await run.result()).output.endswith("lead/clerk, which had already ended.]\nlate")


@pytest.mark.parametrize("delegated", [False, True])
async def test_the_chat_goes_on_while_an_approval_is_open_and_it_takes_effect_once(
    stage, delegated
):
    paid, refund = [], call("refund", order=8)
    if delegated:
        scripts = {"lead": [task(), "Soon.", last], "clerk": [refund, echo]}
    else:
        scripts = [refund, refund, "Soon.", last]
    rt, model = await stage(scripts, tools=[refunder(paid)])
    agent, options = "lead" if delegated else "clerk", {"session": "s", "when_busy": "steer"}
    first = await rt.run(agent, "Refund 8", **options)
    second = await rt.run(agent, "When?", **options)
    assert (second.run_id, second.status, second.output) == (first.run_id, "waiting", "Soon.")
    assert second.pauses == first.pauses == tuple(await rt.list_pauses())
    assert rt.statistics().agents == 0
    run = await rt.get_run(first.run_id)
    await run.answer(first.pauses[0].id, Approve())
    assert ((await run.result()).output.endswith("refunded"), paid) == (True, [8])
    assert "waits for a person" in texts(model.requests_from(agent)[1])[2]


async def test_an_answer_takes_effect_while_other_calls_are_at_work(stage):
    gate, paid = Gate(), []
    script = [[call("slow"), call("refund", order=8)], echo]
    rt, _ = await stage(script, tools=[gate.tool, refunder(paid)])
    run = await rt.start("clerk", "go")
    await wait_until_idle()
    await run.answer((await rt.list_pauses())[0].id, Approve())
    await wait_until_idle()
    assert paid == [8]
    gate.opened.set()
    assert (await run.result()).output == "done | refunded"


async def test_steering_starts_a_run_when_none_works_and_a_key_counts_once(stage):
    gate = Gate()
    rt, model = await stage([call("slow"), last, last], tools=[gate.tool])

    def steer(text):
        return rt.start("clerk", text, session="s", when_busy="steer", idempotency_key=text)

    runs = [await steer("a")]
    await gate.entered.wait()
    runs += [await steer(text) for text in "abb"]
    leaving = asyncio.create_task(rt.run("clerk", "c", session="s", when_busy="steer"))
    await wait_until_idle()
    leaving.cancel()
    gate.opened.set()
    assert (await runs[0].result()).output == "c"
    assert {run.id for run in runs} == {(await steer("b")).id}
    assert (await (await steer("d")).result()).output == "d"
    assert [m.text for m in model.requests[-1].messages if m.role == "user"] == [*"abcd"]


async def test_a_message_that_a_cancel_leaves_unread_is_reported_and_kept_in_the_session(stage):
    gate = Gate()
    rt, model = await stage([call("slow"), "ok"], tools=[gate.tool])
    run = await rt.start("clerk", "go", session="s")
    await gate.entered.wait()
    id = await run.send("and this")
    await wait_until_idle()
    assert [(w.kind, id in w.message) for w in (await run.cancel()).warnings] == [("unread", True)]
    await rt.run("clerk", "next", session="s")
    assert texts(model.requests[-1])[-2:] == ["and this", "next"]


async def test_a_run_that_never_begins_still_ends_and_reports_its_message(stage):
    rt, _ = await stage([])
    run = await rt.start("clerk", "go", budget=Budget(agents=0))
    await run.send("hello")
    result = await run.result()
    assert (result.error.kind, [each.kind for each in result.warnings]) == ("budget", ["unread"])


async def test_a_failure_during_the_chat_closes_the_open_approval(stage):
    rt, _ = await stage([call("refund", order=8), fail(400)], tools=[refunder([])])
    run = await rt.start("clerk", "go")
    await run.result()
    await run.send("When?")
    assert ((await run.result()).error.kind, await rt.list_pauses()) == ("bad_request", [])
    ends = [e.fact.outcome for e in await run.entries() if isinstance(e.fact, facts.ToolFinished)]
    assert ends == ["cancelled"]


async def test_the_senders_context_variables_do_not_reach_the_runs_tools(stage):
    who, gate = ContextVar("who"), Gate()

    @tool
    async def whose() -> str:
        return who.get()

    lead = [call("task", subagent_type="clerk", prompt="go", run_in_background=True), "wait"]
    scripts = {"*": [*lead, call("whose"), last, "end"], "clerk": [call("slow"), "ok"]}
    boss = Definition(name="boss", tools=["task", "whose"])
    rt, model = await stage(scripts, boss, tools=[gate.tool, whose])
    who.set("starter")
    run = await rt.start("boss", "go")
    await wait_until_idle()
    who.set("sender")
    await run.send("Who?")
    await wait_until_idle()
    assert last(model.requests[-1]) == "starter"
    gate.opened.set()
    assert (await run.result()).output == "end"


async def test_bad_messages_and_floods_are_refused(stage):
    gate = Gate()
    rt, _ = await stage([call("slow")], tools=[gate.tool])
    await rt.start("clerk", "go", session="s")
    await gate.entered.wait()
    queued = await rt.start("clerk", "later", session="s")
    for bad in (" ", [], 5):
        with pytest.raises(InvalidInput):
            await queued.send(bad)
    for _ in range(100):
        await queued.send("hi")
    with pytest.raises(LimitReached, match="100 messages"):
        await queued.send("hi")
    assert len((await queued.cancel()).warnings) == 100


async def test_middleware_filters_a_message_once_before_it_is_stored(stage):
    class Marks(Middleware):
        async def filter_input(self, text, scope):
            return f"<{text}>"

    gate = Gate()
    rt, model = await stage([call("slow"), "ok"], tools=[gate.tool], middleware=[Marks()])
    run = await rt.start("clerk", "go", session="s")
    await gate.entered.wait()
    await run.send("sent")
    await rt.start("clerk", "steered", session="s", when_busy="steer")
    gate.opened.set()
    await run.result()
    assert texts(model.requests[-1])[-2:] == ["<sent>", "<steered>"]
