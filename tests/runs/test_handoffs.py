import pytest

from greenroom import Approve, Budget, Definition, Image, Middleware, NotFound, ToolError, tool
from greenroom.testing import Recording, call
from tests.runs.cast import echo, lookup, results, task, tool_names
from tests.runs.test_messages import last, texts

TRIAGE = Definition(name="triage", prompt="Sort.", tools=[], handoffs=["billing"])
BILLING = Definition(name="billing", description="Bills.", prompt="Bill.", handoffs=["triage"])
TO_BILLING, TO_TRIAGE = call("handoff", agent="billing"), call("handoff", agent="triage")


async def test_the_next_agent_gets_the_history_and_answers_with_its_own_tools(stage):
    scripts = {"triage": [TO_BILLING], "billing": [call("lookup", q="7"), last]}
    rt, model = await stage(scripts, TRIAGE, BILLING, tools=[lookup])
    picture = Image("https://example.invalid/a.png")
    run = await rt.start("triage", ["Order 7", picture])
    result = await run.result()
    assert (result.agent, result.output, result.usage.requests) == (
        "billing",
        "order 7 has shipped",
        3,
    )
    triage, billing, _ = model.requests
    assert (tool_names(triage), tool_names(billing)) == (["handoff"], ["lookup", "task", "handoff"])
    assert "billing: Bills." in triage.tools[0].description
    assert (billing.messages[0].text, billing.messages[1].content[1]) == ("Bill.", picture)
    replayed = await (await Recording.of(run)).replay(tools=[lookup])
    assert replayed.agent == "billing"


async def test_the_next_agent_keeps_the_session_until_it_hands_back(stage):
    scripts = {"triage": [TO_BILLING, "t3", "t4", "other"], "billing": ["b1", "b2", TO_TRIAGE]}
    rt, model = await stage(scripts, TRIAGE, BILLING)
    answers = [await rt.run("triage", f"turn {n}", session="s") for n in range(4)]
    assert [each.output for each in answers] == ["b1", "b2", "t3", "t4"]
    assert [each.agent for each in answers] == ["billing", "billing", "triage", "triage"]
    assert texts(model.requests_from("billing")[1])[-2:] == ["b1", "turn 1"]
    assert (await rt.run("triage", "hi", session="elsewhere")).output == "other"


async def test_a_loop_of_hand_offs_is_bounded_by_a_limit_and_by_the_budget(stage):
    def pass_on(request):
        if last(request).startswith("Error"):
            return last(request)
        return TO_BILLING if request.agent == "triage" else TO_TRIAGE

    rt, _ = await stage(pass_on, TRIAGE, BILLING)
    result = await rt.run("triage", "go")
    assert ("its 8 hand-offs" in result.output, result.usage.requests) == (True, 10)
    result = await rt.run("triage", "go", budget=Budget(agents=2))
    assert (result.agent, [each.kind for each in result.warnings]) == ("billing", ["budget"])


async def test_only_a_named_agent_can_take_over_and_only_one(stage):
    calls = [call("handoff", agent="clerk"), TO_BILLING, TO_BILLING]
    rt, model = await stage({"triage": [calls, "none"], "billing": ["ok"]}, TRIAGE, BILLING)
    await rt.run("triage", "go")
    barred, taken, second = results(model.requests[1])
    assert barred.endswith("Available: billing")
    assert ("now with billing" in taken, "already goes" in second) == (True, True)
    await rt.run("triage", "go", tools=[])
    assert tool_names(model.requests[-1]) == []
    with pytest.raises(NotFound, match="did you mean 'billing'"):
        await rt.run(Definition(name="desk", handoffs=["biling"]), "go")


async def test_middleware_can_undo_a_hand_off(stage):
    class Veto(Middleware):
        async def around_tool(self, request, proceed):
            await proceed(request)
            raise ToolError("Not today.")

    rt, _ = await stage([TO_BILLING, echo], TRIAGE, BILLING, middleware=[Veto()])
    assert (await rt.run("triage", "go")).agent == "triage"


async def test_a_sub_agent_hands_over_its_task_across_a_pause(stage):
    @tool(approval=True)
    async def pay() -> str:
        return "paid"

    scripts = {
        "lead": [task("triage"), echo],
        "triage": [TO_BILLING],
        "billing": [call("pay"), last],
    }
    rt, _ = await stage(scripts, TRIAGE, BILLING, tools=[pay])
    run = await rt.start("lead", "go")
    (pause,) = (await run.result()).pauses
    await run.answer(pause.id, Approve())
    result = await run.result()
    assert (pause.agent_path, result.agent, result.output) == ("lead/billing", "lead", "paid")
