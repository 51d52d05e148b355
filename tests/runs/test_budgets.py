import asyncio

import pytest

from greenroom import Budget, Definition, InvalidInput, Message, ModelReply, ToolCall, Usage
from greenroom.testing import call, stall
from tests.runs.cast import Gate, echo, lookup, results, task


def looping(request):
    """Spends ten tokens on each call, for ever."""
    message = Message("assistant", "", (ToolCall("", "lookup", '{"q": "1"}'),))
    return ModelReply(message, "m", Usage(1, 7, 3, cached_tokens=2, reasoning_tokens=1))


def delegating(request):
    return echo(request) if results(request) else task("lead")


@pytest.mark.parametrize(
    ("budget", "requests"),
    [
        (None, 200),
        (Budget(requests=0), 0),
        (Budget(requests=3), 3),
        (Budget(tokens=30), 3),
        (Budget(tokens=31), 4),
        (Budget(agents=0), 0),
        (Budget(seconds=0), 0),
    ],
)
async def test_a_loop_stops_at_the_exact_limit(stage, budget, requests):
    rt, model = await stage(looping, tools=[lookup])
    result = await rt.run("clerk", "go", budget=budget)
    assert (result.status, result.error.kind) == ("failed", "budget")
    assert len(model.requests) == result.usage.requests == requests
    assert (result.usage.cached_tokens, result.usage.reasoning_tokens) == (2 * requests, requests)


@pytest.mark.parametrize(
    ("budget", "agents"),
    [(None, 4), (Budget(depth=0), 1), (Budget(depth=2), 3), (Budget(agents=2), 2)],
)
async def test_endless_delegation_stops_at_the_exact_limit(stage, budget, agents):
    rt, model = await stage(delegating)
    result = await rt.run("lead", "go", budget=budget)
    assert "lead was not started: the run has reached its budget" in result.output
    assert len({request.agent_path for request in model.requests}) == agents


async def test_siblings_cannot_pass_a_limit_together(stage):
    rt, model = await stage({"lead": [[task()] * 5], "clerk": looping}, tools=[lookup])
    await rt.run("lead", "go", budget=Budget(requests=4))
    assert len(model.requests) == 4


async def test_a_childs_own_budget_does_not_hide_its_spending(stage):
    thrifty = Definition(name="clerk", budget=Budget(requests=2))
    scripts = {"lead": [task(), task()], "clerk": looping}
    rt, model = await stage(scripts, thrifty, tools=[lookup])
    result = await rt.run("lead", "go", budget=Budget(requests=5))
    assert "agent 'lead/clerk' has reached" in results(model.requests_from("lead")[1])[0]
    assert (result.usage.requests, result.usage.by_model["m"].requests) == (5, 3)


async def test_max_turns_applies(stage):
    rt, model = await stage(looping, Definition(name="brief", max_turns=2), tools=[lookup])
    assert (await rt.run("brief", "go")).error.kind == "max_turns"
    assert len(model.requests) == 2


async def test_time_runs_out_at_the_exact_second(stage, clock):
    rt, _ = await stage({"lead": [task()], "clerk": [stall()]})
    run = await rt.start("lead", "go", budget=Budget(seconds=10))
    await clock.advance(9.5)
    assert (await run.info()).status == "running"
    await clock.advance(0.5)
    assert (await run.info()).result.error.message.endswith("seconds=10")


async def test_a_tool_that_never_returns_ends_at_its_deadline_and_the_parent_hears(stage, clock):
    gate = Gate()
    rt, _ = await stage({"lead": [task(), echo], "clerk": [call("slow"), echo]}, tools=[gate.tool])
    run = await rt.start("lead", "go")
    await clock.advance(120)
    assert (await run.result()).output == "Error: slow did not finish within 120 s."


@pytest.mark.parametrize("budget", [Budget(requests=3), Budget(tokens=30)])
async def test_a_tenants_budget_spans_runs_and_renews_with_its_window(stage, clock, budget):
    rt, _ = await stage(looping, tools=[lookup], tenant_budget=budget, tenant_window=1000)

    async def spend(tenant):
        return await rt.run("clerk", "go", tenant=tenant, budget=Budget(requests=2))

    assert [(await spend(t)).usage.requests for t in ("a", "a", "a", "b")] == [2, 1, 0, 2]
    await clock.advance(999)
    assert (await spend("a")).error.retryable
    await clock.advance(1)
    assert (await spend("a")).usage.requests == 2


async def test_a_tenants_agents_depth_and_time_are_limited_too(stage, clock):
    budgets = {"few": Budget(agents=2), "flat": Budget(depth=0), "brief": Budget(seconds=5)}
    rt, model = await stage({"lead": delegating, "clerk": [stall()]}, tenant_budget=budgets.get)
    assert "agents=2" in (await rt.run("lead", "go", tenant="few")).output
    assert "depth=0" in (await rt.run("lead", "go", tenant="flat")).output
    await rt.start("clerk", "go", tenant="brief", budget=Budget(seconds=5))
    await clock.advance(5)
    assert "seconds=5" in (await rt.run("lead", "go", tenant="brief")).error.message
    assert len(model.requests) == 4 + 2 + 1


async def test_a_group_shares_one_budget(stage):
    rt, model = await stage(looping, tools=[lookup])
    async with rt.group(budget=Budget(requests=7)) as group:
        ended = await asyncio.gather(*(group.run("clerk", "go") for _ in range(3)))
    assert len(model.requests) == group.usage.requests == 7
    assert all("the group" in result.error.message for result in ended)


async def test_a_group_shares_one_cancel_and_one_deadline(stage, clock):
    rt, _ = await stage(lambda request: stall())
    async with rt.group() as group:
        runs = [await group.start("clerk", "go") for _ in range(2)]
        await group.cancel()
        runs.append(await group.start("clerk", "go"))
    assert {(await run.result()).status for run in runs} == {"cancelled"}
    async with rt.group(budget=Budget(seconds=3)) as group:
        run = await group.start("clerk", "go")
        await clock.advance(3)
    assert (await run.result()).error.kind == "budget"


async def test_an_exception_in_a_group_cancels_its_runs(stage):
    async def fan_out():
        async with rt.group() as group:
            await group.start("clerk", "go")
            raise KeyError

    rt, _ = await stage(lambda request: stall())
    with pytest.raises(KeyError):
        await fan_out()
    assert [info.status for info in await rt.list_runs()] == ["cancelled"]


@pytest.mark.parametrize("limit", [-1, 1.5, "3", True, float("inf")])
def test_a_limit_that_makes_no_sense_is_refused(limit):
    with pytest.raises(InvalidInput, match="requests"):
        Budget(requests=limit)
