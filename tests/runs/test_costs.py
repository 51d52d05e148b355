"""What requests cost, and the budgets on that."""

import asyncio
from dataclasses import replace
from decimal import Decimal

import pytest

from greenroom import (
    Approve,
    Budget,
    Definition,
    Message,
    Middleware,
    ModelError,
    ModelReply,
    Runtime,
    ToolCall,
    Usage,
    tool,
)
from greenroom.models import Price
from greenroom.testing import ScriptedModel

PRICES = {"m": Price(input=10_000, output=0)}  # A dollar for each request below.
CLERK = Definition(name="clerk", tools=["look", "pay"])


@tool
async def look() -> str:
    return "nothing"


@tool(approval=True)
async def pay() -> str:
    return "paid"


def reply(tool=None, model="m"):
    calls = (ToolCall("c", tool),) if tool else ()
    return ModelReply(Message("assistant", "Hm.", calls), model, Usage(1, 100, 10))


def runtime(script, **options):
    options = {"definitions": [CLERK], "tools": [look, pay], "prices": PRICES} | options
    return Runtime(model=ScriptedModel(script), **options)


@pytest.mark.parametrize("level", ["agent", "run", "runtime", "group", "tenant"])
async def test_cost_is_limited_at_every_level(level):
    budget = Budget(cost=Decimal("2.5"))
    options = {
        "agent": {"definitions": [Definition(name="clerk", tools=["look"], budget=budget)]},
        "runtime": {"budget": budget},
        "tenant": {"tenant_budget": budget},
    }.get(level, {})
    async with (
        runtime(lambda _: reply("look"), **options) as rt,
        rt.group(budget=budget if level == "group" else None) as group,
    ):
        result = await group.run("clerk", "Go", budget=budget if level == "run" else None)
    assert (result.error.kind, result.usage.cost) == ("budget", 3)
    assert "cost=2.5" in result.error.message


@pytest.mark.parametrize("option", ["budget", "tenant_budget"])
async def test_a_limit_on_cost_stops_a_model_whose_price_is_unknown(option):
    async with runtime(lambda _: reply("look", "other"), **{option: Budget(cost=5)}) as rt:
        result = await rt.run("clerk", "Go")
    assert (result.error.kind, result.usage.requests, result.usage.cost) == ("budget", 1, None)
    assert "the cost of other is not known" in result.error.message


class Around(Middleware):
    def __init__(self, how):
        self.how = how

    async def around_model(self, request, proceed):
        first = await proceed(request)
        if self.how == "block":
            raise ModelError("guardrail", "blocked")
        if self.how == "hide":
            return replace(first, usage=Usage())
        if self.how == "together":
            return (await asyncio.gather(proceed(request), proceed(request)))[0]
        while self.how == "forever":
            await proceed(request)
        second = await proceed(request)
        summed = replace(second, usage=first.usage + second.usage)
        return {"first": first, "second": second, "sum": summed}[self.how]


@pytest.mark.parametrize(
    ("how", "requests"),
    [
        ("block", 1),
        ("hide", 1),
        ("first", 2),
        ("second", 2),
        ("sum", 2),
        ("together", 3),
        ("forever", 5),
    ],
)
async def test_a_request_counts_once_whatever_middleware_does_with_its_reply(how, requests):
    options = {"middleware": [Around(how)], "tenant_budget": Budget(cost=5)}
    async with runtime(lambda _: reply(), **options) as rt:
        usage = (await rt.run("clerk", "Go")).usage
    assert (usage.requests, usage.total_tokens, usage.cost) == (requests, 110 * requests, requests)


async def test_discarded_replies_still_count_after_a_pause():
    script = [reply("pay"), reply("pay"), reply()]
    async with runtime(script, middleware=[Around("second")], budget=Budget(cost=3)) as rt:
        run = await rt.start("clerk", "Go")
        await run.answer((await run.result()).pauses[0].id, Approve())
        result = await run.result()
    assert (result.error.kind, result.usage.cost) == ("budget", 3)
