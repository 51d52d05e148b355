"""What each built-in specialist may read, and what each built-in check needs."""

from types import MappingProxyType

from greenroom.teams.org.context import people, processes, strategy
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
        "finance": ("revenue_streams", "resources", "goals"),
    }
)

BUILT_IN_CHECKS = tuple(
    Check(find.__name__, scopes, find)
    for find, scopes in (
        (people.overloaded_people, ("resources",)),
        (people.single_points_of_failure, ("resources", "functions")),
        (people.coverage_gaps, ("resources", "roles")),
        (people.span_of_control, ("resources",)),
        (people.headcount_cost, ("resources",)),
        (processes.bottleneck_activities, ("processes", "activities")),
        (processes.critical_paths, ("processes", "activities")),
        (processes.neglected_processes, ("processes",)),
        (processes.automation_candidates, ("processes", "activities")),
        (strategy.off_track_goals, ("goals",)),
        (strategy.canvas_gaps, ("canvases", *strategy.SCOPE_BLOCKS)),
        (strategy.revenue_concentration, ("revenue_streams",)),
    )
)
