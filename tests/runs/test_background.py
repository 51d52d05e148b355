"""Sub-agents that work in the background, and those that are resumed."""

from greenroom import Approve, Budget, Definition, Middleware, tool
from greenroom.testing import call, wait_until_idle
from tests.runs.cast import Gate, echo, results, task, tool_names
from tests.runs.test_messages import last, texts

BACKGROUND = call("task", subagent_type="clerk", prompt="go", run_in_background=True)


def control(action, agent="lead/clerk", **more):
    return call("task_control", agent=agent, action=action, **more)


def resume(which, agent="clerk"):
    return call("task", subagent_type=agent, prompt="and then?", resume=which)


async def test_the_call_returns_at_once_and_the_run_ends_only_with_its_child(stage):
    class Shout(Middleware):
        async def around_tool(self, request, proceed):
            return (await proceed(request)).upper()

    gate = Gate()
    scripts = {"lead": [BACKGROUND, "Meanwhile.", last], "clerk": [call("slow"), "found"]}
    rt, model = await stage(scripts, tools=[gate.tool], middleware=[Shout()])
    run = await rt.start("lead", "go")
    await wait_until_idle()
    before, after = model.requests_from("lead")
    assert results(after)[0].startswith("lead/clerk is at work in the background")
    assert (tool_names(before), tool_names(after)) == (["task"], ["task", "task_control"])
    assert (await run.info()).status == "running"
    gate.opened.set()
    result = await run.result()
    assert (result.output.endswith("]\nFOUND"), result.usage.requests) == (True, 5)


async def test_the_parent_can_message_a_child_and_wait_for_it(stage):
    gate = Gate()
    lead = [BACKGROUND, control("message", message="use 8"), control("wait", "clerk"), last]
    rt, model = await stage({"lead": lead, "clerk": [call("slow"), last]}, tools=[gate.tool])
    run = await rt.start("lead", "go")
    await wait_until_idle()
    assert len(model.requests_from("lead")) == 3
    gate.opened.set()
    assert (await run.result()).output.endswith("use 8")


async def test_the_parent_can_stop_a_child_that_works_or_waits(stage):
    async def when_both_are_stuck(request):
        await gate.entered.wait()
        await wait_until_idle()
        return [control("stop", "clerk"), control("stop", "asker"), control("stop", "nobody")]

    gate, asker = Gate(), Definition(name="asker", tools=["ask_user_question"])
    ask = call("task", subagent_type="asker", prompt="go", run_in_background=True)

    async def script(request):
        turn = sum(each.role == "assistant" for each in request.messages)
        return (
            await when_both_are_stuck(request) if turn == 1 else "ok" if turn else [BACKGROUND, ask]
        )

    scripts = {
        "lead": script,
        "clerk": [call("slow")],
        "asker": [call("ask_user_question", question="?")],
    }
    rt, model = await stage(scripts, asker, tools=[gate.tool])
    assert (await rt.run("lead", "go")).output == "ok"
    seen = texts(model.requests[-1])
    assert sum("its parent stopped it" in each for each in seen) == 2
    assert any("does not name one of your sub-agents" in each for each in seen)
    assert (gate.left.is_set(), await rt.list_pauses()) == (True, [])


async def test_a_background_childs_approval_makes_the_run_wait(stage):
    @tool(approval=True)
    async def pay() -> str:
        return "paid"

    scripts = {"lead": [BACKGROUND, control("wait"), "Asked.", last], "clerk": [call("pay"), echo]}
    rt, _ = await stage(scripts, tools=[pay])
    run = await rt.start("lead", "go")
    waiting = await run.result()
    assert waiting.output == "Asked."
    await run.answer(waiting.pauses[0].id, Approve())
    assert (await run.result()).output.endswith("paid")


async def test_cancel_and_the_time_budget_reach_background_children(stage, clock):
    gate = Gate()
    scripts = {"lead": [BACKGROUND, "Meanwhile."] * 2, "clerk": [call("slow")] * 2}
    rt, _ = await stage(scripts, tools=[gate.tool])
    for budget, kind in ((None, "cancelled"), (Budget(seconds=5), "budget")):
        run = await rt.start("lead", "go", budget=budget)
        await clock.advance(5)
        assert (await run.cancel()).error.kind == kind
        closed = [s.agent_path async for s in run.signals() if s.type == "conversation.finished"]
        assert closed == ["lead/clerk", "lead"]


async def test_the_result_says_which_delegations_a_budget_refused(stage):
    rt, _ = await stage({"lead": [[task(), task(), BACKGROUND], "All done."], "clerk": ["ok"]})
    result = await rt.run("lead", "go", budget=Budget(agents=2))
    assert (result.status, [each.kind for each in result.warnings]) == ("completed", ["budget"] * 2)
    assert "clerk was not started" in result.warnings[0].message


async def test_a_follow_up_reaches_the_child_of_the_same_run_or_session(stage):
    def lead(request):
        prompt = request.messages[-1]
        if prompt.role == "tool":
            return prompt.text
        return task(prompt="first") if prompt.text == "start" else resume(prompt.text)

    def clerk(request):
        return str(len(request.messages) // 2)

    rt, model = await stage({"lead": lead, "clerk": clerk})
    answers = [
        (await rt.run("lead", p, session="s")).output for p in ("start", "clerk", "lead/clerk")
    ]
    assert answers == ["1", "2", "3"]
    assert texts(model.requests_from("clerk")[1]) == ["first", "1", "and then?"]
    for elsewhere in ({"session": "other"}, {"session": "s", "tenant": "globex"}, {}):
        assert "no earlier clerk" in (await rt.run("lead", "clerk", **elsewhere)).output


async def test_a_resume_that_says_nothing_starts_a_new_sub_agent(stage):
    lead = [*map(resume, ["", " ", "None", "none", "null", None]), echo]
    rt, _ = await stage({"lead": lead, "clerk": lambda request: str(len(request.messages) // 2)})
    assert (await rt.run("lead", "go")).output.split(" | ") == ["1"] * 6


async def test_resuming_follows_the_latest_follow_up_and_refuses_a_child_at_work(stage):
    lead = [task(), resume("lead/clerk"), resume("lead/clerk"), resume("lead/clerk#9"), echo]
    rt, _ = await stage({"lead": lead, "clerk": lambda request: str(len(request.messages) // 2)})
    *answers, unknown = (await rt.run("lead", "go")).output.split(" | ")
    assert (answers, "You can resume: lead/clerk, lead/clerk#2" in unknown) == ([*"123"], True)

    gate = Gate()
    scripts = {"lead": [BACKGROUND, resume("clerk"), last, "end"], "clerk": [call("slow"), "ok"]}
    rt, model = await stage(scripts, tools=[gate.tool])
    run = await rt.start("lead", "go")
    await wait_until_idle()
    assert "still at work" in last(model.requests_from("lead")[-1])
    gate.opened.set()
    await run.result()
