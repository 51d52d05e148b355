from datetime import date

import pytest

from greenroom.teams.org.context import ContextLoader
from greenroom.teams.org.data import ActualSpend, BudgetLine, DataScope, MemoryOrgData
from tests.org_data.companies import Ticket
from tests.org_data.test_import import csv, imported, problems


@pytest.fixture
def overspend(clock):
    async def find(budgets, actuals):
        records = {
            scope: [model(department=d, period=p, amount=a) for d, p, a in rows]
            for scope, model, rows in (
                ("budgets", BudgetLine, budgets),
                ("actuals", ActualSpend, actuals),
            )
        }
        found = await ContextLoader(MemoryOrgData({"o": records}), clock=clock).health_signals("o")
        return [(each.severity, each.message) for each in found]

    return find


async def test_months_add_up_against_the_period_that_holds_them(overspend):
    actuals = [("ops", "2026-10", 60), ("Ops", "2026-12", 45), ("Ops", "2027-01", 5)]
    assert await overspend([("Ops", "2026-Q4", 100), ("Ops", "2027-Q1", 100)], actuals) == [
        ("warning", "Ops spent 105 in 2026-Q4 against a budget of 100: 5 over (5%).")
    ]


async def test_severity_depends_on_the_share_the_age_and_there_being_a_budget(overspend):
    budgets = [("A", "2027", 100), ("B", "2025", 100), ("D", "2027", 0.3)]
    actuals = [("A", "2027", 111), ("B", "2025", 200), ("C", "2027", 5)]
    found = await overspend(budgets, [*actuals, ("D", "2027-01", 0.1), ("D", "2027-02", 0.2)])
    assert [(severity, text[0]) for severity, text in found] == [
        ("critical", "A"),
        ("info", "B"),
        ("info", "C"),
    ]


@pytest.mark.parametrize(
    ("written", "period"),
    [
        ("q1 2031", "2031-Q1"),
        ("Mar 2031", "2031-03"),
        ("3/2031", "2031-03"),
        (2031, "2031"),
        (date(2031, 3, 1), "2031-03"),
    ],
)
def test_a_period_is_read_as_people_write_it(written, period):
    line = BudgetLine(department="Ops", period=written, amount=1)
    assert (line.period, line.id) == (period, f"{period} / Ops / General")


@pytest.mark.slow
async def test_a_budget_file_needs_only_department_period_and_amount():
    file = csv(
        "Department,Month,Budget\nOps,2031-03,100\nOps,2031-04,90\nTotal,,190\n", "Budget 2031.csv"
    )
    assert [each.period for each in (await imported(file))["budgets"]] == ["2031-03", "2031-04"]
    [problem] = await problems(csv("department,period,amount\nOps,Spring,1\n", "actuals.csv"))
    assert "period: it should be a year, quarter or month" in problem


async def test_a_hosts_own_scope_of_that_name_still_works():
    data = MemoryOrgData({"o": {"budgets": [Ticket(name="Mine")]}})
    loader = ContextLoader(data, extra_scopes=[DataScope("budgets", Ticket)])
    assert "Mine" in (await loader.briefing("o", ["budgets", "actuals"])).text
