"""An approval rule may be async, may take the tool's context, and may refuse a call outright."""

import pytest

from greenroom import Scope, ToolContext, tool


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
