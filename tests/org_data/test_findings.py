from datetime import timedelta

import pytest

from greenroom.teams.org.context import SPECIALIST_SCOPES, ContextLoader, Thresholds
from greenroom.teams.org.data import (
    Activity,
    Function,
    Goal,
    MemoryOrgData,
    Process,
    Resource,
    RevenueStream,
    Role,
)

PLANTED = [
    ("people", "overloaded_people", "Priya Raman", "58 hours a week against a capacity of 40"),
    ("people", "overloaded_people", "Tomas Weller", "(115%)"),
    ("people", "single_points_of_failure", "Firmware signing", "1 active person, Priya Raman"),
    ("people", "single_points_of_failure", "Payroll", "1 active person, Ines Calloway"),
    ("people", "coverage_gaps", "Quality Manager", "0 of the 1 needed"),
    ("people", "coverage_gaps", "Support Specialist", "1 of the 3 needed"),
    ("people", "coverage_gaps", "Safety certification", "Nobody"),
    ("people", "span_of_control", "Marcus Oyelaran", "11 direct reports"),
    ("process", "bottleneck_activities", "Calibrate sensors", "72 of the 100 hours"),
    ("process", "bottleneck_activities", "Sign firmware", "Priya Raman, who is loaded to 145%"),
    ("process", "bottleneck_activities", "Inspect return", "nobody holds its role, Quality"),
    ("process", "neglected_processes", "Returns", "500 days ago"),
    ("strategy", "off_track_goals", "Reach 600 subscriptions", "75% of its time gone: 20% done"),
    ("strategy", "off_track_goals", "Certify five sensor models", "20 days overdue: 60% done"),
    ("strategy", "canvas_gaps", "Greenhouse sensing", "1 of 9 blocks empty: cost structure"),
    ("strategy", "canvas_gaps", "Research stations", "missing from: value propositions."),
    ("finance", "revenue_concentration", "Sensor kits", "72% of revenue: 2,160,000 of 3,000,000"),
    ("finance", "overspend", "Operations", "against a budget of 200,000: 36,000 over (18%)"),
]
FIGURES = [
    ("finance", "headcount_cost", "Headcount", "16 people, costing 1,680,000 a year. That is 56%"),
    ("finance", "headcount_cost", "Engineering", "8 people, costing 950,000"),
    ("people", "span_of_control", "Structure", "3 levels and 3 managers, with 5 direct"),
    ("process", "critical_paths", "Order fulfilment", "kit > Calibrate sensors > Ship kit."),
    ("process", "automation_candidates", "Enter order", "60 manual hours"),
]


@pytest.fixture
def find(clock):
    async def find(kind, thresholds=None, **records):
        loader = ContextLoader(MemoryOrgData({"o": records}), clock=clock, thresholds=thresholds)
        return [finding.message for finding in await loader.health_signals("o", kind=kind)]

    return find


@pytest.mark.parametrize(("specialist", "kind", "subject", "figures"), PLANTED + FIGURES)
async def test_each_planted_problem_is_found_by_name_and_number(
    loader, specialist, kind, subject, figures
):
    scopes = SPECIALIST_SCOPES[specialist]
    found = await loader.health_signals("larkspur", scopes, kind=kind)
    [message] = [finding.message for finding in found if finding.subject == subject]
    assert figures in message
    assert message in (await loader.briefing("larkspur", scopes)).text


async def test_no_problem_is_found_but_those_planted(loader):
    found = await loader.health_signals("larkspur")
    problems = [(each.kind, each.subject) for each in found if each.severity != "info"]
    assert sorted(problems) == sorted((kind, subject) for _, kind, subject, _ in PLANTED)


async def test_an_organization_without_data_has_no_findings(loader):
    assert await loader.health_signals("nobody") == []


async def test_overload_is_measured_against_each_persons_own_hours(find):
    resources = [
        Resource(name="Full", allocated_hours=40),
        Resource(name="Part", capacity_hours=20, allocated_hours=21),
        Resource(name="None", capacity_hours=0, allocated_hours=5),
        Resource(name="Gone", allocated_hours=90, status="inactive"),
        Resource(name="Robot", allocated_hours=168, type="automation"),
    ]
    found = await find("overloaded_people", resources=resources)
    assert [message.split()[0] for message in found] == ["None", "Part"]
    assert len(await find("overloaded_people", Thresholds(max_load=0.9), resources=resources)) == 3


async def test_somebody_on_leave_is_no_cover(find):
    resources = [
        Resource(name="Ann", functions=["Tax", "Tax"]),
        Resource(name="Bo", functions=["Tax"], roles=["Clerk"], status="on_leave"),
    ]
    records = {"resources": resources, "functions": [Function(name="Tax")]}
    assert await find("single_points_of_failure", **records) == [
        "Only 1 active person, Ann, can do Tax."
    ]
    assert await find("coverage_gaps", roles=[Role(name="Clerk")], **records) == [
        "The role Clerk is held by 0 of the 1 needed."
    ]


async def test_a_role_whose_holders_lack_what_it_needs_is_a_gap(find):
    found = await find(
        "coverage_gaps",
        resources=[Resource(name="Ann", roles=["Clerk"]), Resource(name="Bo", functions=["f1"])],
        roles=[Role(name="Clerk", functions=["f1"])],
        functions=[Function(id="f1", name="Tax")],
    )
    assert found == ["The role Clerk needs Tax, which none of its holders can do."]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"current_value": 35}, None),
        ({"current_value": 34}, "off track with 50% of its time gone: 34% done"),
        ({"start_value": 200, "current_value": 140}, None),
        ({"start_value": 200, "current_value": 210}, "-10% done"),
        ({"current_value": 0, "status": "cancelled"}, None),
        ({"current_value": 90, "status": "at_risk"}, "marked as at risk"),
        ({"start_value": 100, "current_value": 100}, None),
        ({}, None),
    ],
)
async def test_a_goal_is_judged_by_progress_against_time(find, today, values, expected):
    half = timedelta(50)
    goal = Goal(
        name="G", target_value=100, start_date=today - half, due_date=today + half, **values
    )
    found = await find("off_track_goals", goals=[goal])
    assert [expected in message for message in found] == ([True] if expected else [])


async def test_unknown_costs_and_revenue_are_owned_up_to(find):
    resources = [Resource(name="Ann", annual_cost=10), Resource(name="Bo")]
    assert await find("headcount_cost", resources=resources) == [
        "Headcount: 2 people, costing 10 a year, not counting 1 whose cost is not recorded."
    ]
    streams = [RevenueStream(name="A", annual_revenue=5), RevenueStream(name="B")]
    [message] = await find("revenue_concentration", revenue_streams=streams)
    assert message.endswith("No revenue is recorded for 1 of the streams.")


async def test_a_slow_step_off_the_critical_path_is_no_bottleneck(find):
    steps = [
        Activity(id="a", name="A", process="P", work_hours=4),
        Activity(id="b", name="B", process="P", work_hours=4, depends_on=["a"]),
        Activity(id="c", name="C", process="P", work_hours=4, depends_on=["b"]),
        Activity(id="d", name="D", process="P", work_hours=11),
    ]
    records = {"processes": [Process(name="P")], "activities": steps}
    assert await find("bottleneck_activities", **records) == []
    assert await find("critical_paths", **records) == ["P takes 12 hours at the least: A > B > C."]


async def test_cycles_and_dangling_ids_in_a_hosts_data_break_nothing(find):
    resources = [
        Resource(name="A", reports_to="B", roles=["gone"]),
        Resource(name="B", reports_to="A", allocated_hours=50),
        Resource(name="C", reports_to="gone"),
    ]
    steps = [Activity(id="a", name="A", process="P", depends_on=["a", "gone"], assigned_to="B")]
    found = await find(None, resources=resources, processes=[Process(name="P")], activities=steps)
    assert "A, in P, is a bottleneck: it is assigned to B, who is loaded to 125%." in found


async def test_a_reporting_line_may_be_deeper_than_the_stack(find):
    chain = [Resource(name=str(n), reports_to=str(n + 1)) for n in range(3000)]
    [structure] = await find("span_of_control", resources=chain)
    assert "3,000 levels" in structure
