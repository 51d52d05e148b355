"""An approval rule may be async, may take the tool's context, and may refuse a call outright."""

import asyncio

import pytest

from greenroom import Approve, Middleware, Scope, ToolContext, ToolError, facts, tool
from greenroom.testing import call, wait_until_idle
from tests.runs.cast import echo, results


def refund(amount: int) -> str:
    """Pay money back."""
    return "paid"


async def over_the_limit(arguments):
    return arguments["amount"] > 100


async def over_the_tenants_limit(arguments, context):
    return arguments["amount"] > context.deps[context.tenant]


@pytest.mark.parametrize(
    "rule",
    [
        lambda arguments: arguments["amount"] > 100,
        lambda arguments, limit=100: arguments["amount"] > limit,
        lambda arguments, context: arguments["amount"] > context.deps["acme"],
        over_the_limit,
        over_the_tenants_limit,
    ],
)
async def test_each_form_of_rule_decides_by_the_arguments(rule):
    guarded = tool(refund, approval=rule)
    context = ToolContext(deps={"acme": 100}, scope=Scope("acme"))
    assert await guarded.check_approval({"amount": 101}, context) is True
    assert await guarded.check_approval({"amount": 100}, context) is False


class NoLargeRefunds(Middleware):
    async def check_tool(self, request):
        if request.arguments["amount"] > 1000:
            raise ToolError("Refunds over 1000 are not allowed.")


async def refuse_large_refunds(arguments, context):
    if arguments["amount"] > context.deps["acme"] * 10:
        raise ToolError("Refunds over 1000 are not allowed.")
    return True


async def test_an_async_rule_is_awaited_with_the_runs_context(stage):
    script = [call("refund", amount=100), call("refund", amount=101)]
    guarded = tool(refund, approval=over_the_tenants_limit)
    rt, model = await stage(script, tools=[guarded], deps={"acme": 100})
    result = await rt.run("clerk", "Refund me.", tenant="acme")
    assert results(model.requests[-1]) == ["paid"]
    assert [pause.arguments for pause in result.pauses] == [{"amount": 101}]


@pytest.mark.parametrize(
    ("approval", "middleware"), [(True, [NoLargeRefunds()]), (refuse_large_refunds, [])]
)
async def test_policy_refuses_before_a_person_is_asked_and_after_they_edit(
    stage, approval, middleware
):
    script = [call("refund", amount=5000), call("refund", amount=500), echo]
    tools = [tool(refund, approval=approval)]
    rt, _ = await stage(script, tools=tools, middleware=middleware, deps={"acme": 100})
    run = await rt.start("clerk", "Refund me.", tenant="acme")
    [pause] = (await run.result()).pauses
    await run.answer(pause.id, Approve({"amount": 2000}))

    assert (await run.result()).output.count("over 1000 are not allowed") == 2
    ends = [e.fact for e in await run.entries() if isinstance(e.fact, facts.ToolFinished)]
    assert (pause.arguments, [end.outcome for end in ends]) == ({"amount": 500}, ["denied"] * 2)


async def test_a_rule_that_hangs_runs_nothing_and_obeys_the_deadline_and_cancel(stage, clock):
    async def hang(arguments):
        await asyncio.Event().wait()

    script = [call("refund", amount=1), call("refund", amount=2)]
    rt, model = await stage(script, tools=[tool(refund, approval=hang, timeout=5)])
    run = await rt.start("clerk", "Refund me.")
    await wait_until_idle()
    await clock.advance(5)
    await wait_until_idle()
    assert "did not run" in results(model.requests[-1])[0]
    assert (await run.cancel()).status == "cancelled"
