from greenroom.testing import call
from tests.org.helpers import ask, import_hours

PROBES = [
    call("org_query", scope="resources"),
    call("org_query", scope="resources", where=[{"column": "annual_cost", "op": ">", "value": 5}]),
    call("org_query", scope="resources", sort_by="annual_cost"),
    call("org_totals", scope="resources", group_by="name", sum_of="annual_cost"),
    call("org_findings"),
    call("org_changes"),
    call("org_explain", name="Ann"),
    call("org_impact", name="Ann"),
]


def probe(request):
    if request.messages[-1].role != "user":
        return "Done."
    return ask("finance-expert") if request.agent == "assistant" else PROBES


async def test_pay_reaches_a_model_only_for_an_admin_alone_or_where_members_may_see_it(start):
    org = await start(probe, context=None)
    await import_hours(org.context.data, 58)

    async def shows_pay(asking):
        answer = await asking
        request = next(r for r in reversed(org.model.requests) if r.agent == "finance-expert")
        text = "\n".join(message.text for message in request.messages)
        failed = [use.outcome for use in answer.tool_calls].count("error")
        shown = any(figure in text for figure in ("91234", "91,234", "47,000", "138,234"))
        assert (failed, "Pay is withheld" in text) == ((0, False) if shown else (3, True))
        return shown

    assert not await shows_pay(org.consult("acme", "finance", "Pay?"))
    assert await shows_pay(org.consult("acme", "finance", "Pay?", as_admin=True))
    assert not await shows_pay(org.orchestrate("acme", "Pay?"))
    await org.settings.update("acme", {"payVisibleTo": "members"})
    assert await shows_pay(org.orchestrate("acme", "Pay?"))
    assert (await org.settings.get("globex")).pay_visible_to == "admins"
