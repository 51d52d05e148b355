"""This says what each built-in specialist may read, and what each built-in check needs."""

from types import MappingProxyType

from greenroom.teams.org.context import finance, people, processes, strategy
from greenroom.teams.org.context.findings import Check

SPECIALIST_SCOPES = MappingProxyType(
    {
        "people": ("resources", "roles", "functions"),
        "process": ("processes", "activities", "resources", "roles"),
        "strategy": (
            "canvases",
            "goals",
            "partners",
            "channels",
            "value_propositions",
            "customer_relationships",
            "revenue_streams",
        ),
        "finance": ("revenue_streams", "resources", "goals", "budgets", "actuals"),
    }
)

BUILT_IN_CHECKS = tuple(
    Check(find.__name__, scopes, find, figure)
    for find, scopes, figure in (
        (people.overloaded_people, ("resources",), "{:.0%} load"),
        (people.single_points_of_failure, ("resources", "functions"), "{} person"),
        (people.coverage_gaps, ("resources", "roles"), "{} short"),
        (people.span_of_control, ("resources",), "{}"),
        (people.headcount_cost, ("resources",), "{} a year"),
        (processes.bottleneck_activities, ("processes", "activities"), "{:.0%} of the time"),
        (processes.critical_paths, ("processes", "activities"), "{} hours"),
        (processes.neglected_processes, ("processes",), "{} of 3 faults"),
        (processes.automation_candidates, ("processes", "activities"), "{} hours a month"),
        (strategy.off_track_goals, ("goals",), "{:.0%} behind"),
        (strategy.canvas_gaps, ("canvases", *strategy.SCOPE_BLOCKS), "{} missing"),
        (strategy.revenue_concentration, ("revenue_streams",), "{:.0%} of revenue"),
        (finance.overspend, ("budgets", "actuals"), "{:.0%} over budget"),
    )
)
