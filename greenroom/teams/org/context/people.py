"""These checks are on people: their load, what only they can do, their managers and cost."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from greenroom.teams.org.context.findings import Finding, Severity, Snapshot, counted, number
from greenroom.teams.org.context.paths import longest_paths
from greenroom.teams.org.data.models import Function, Resource, RevenueStream, Role
from greenroom.teams.org.data.record import targets


def employed(org: Snapshot) -> list[Resource]:
    return [r for r in org.of(Resource) if r.type == "person" and r.status != "inactive"]


def available(org: Snapshot, field: str) -> dict[str, list[Resource]]:
    """The active resources that have each role, or each function."""
    holders = defaultdict(list)
    for resource in org.of(Resource):
        if resource.status == "active":
            for held in set(targets(resource, field)):
                holders[held].append(resource)
    return holders


def overloads(org: Snapshot) -> Iterator[tuple[Resource, float]]:
    """Each overloaded person, with their work as a share of their hours."""
    for person in employed(org):
        hours = person.allocated_hours or 0
        if hours > person.capacity_hours * org.thresholds.max_load:
            # Somebody who has no hours at all counts as having one, to keep the share finite.
            yield person, hours / (person.capacity_hours or 1)


def overloaded_people(org: Snapshot) -> Iterator[Finding]:
    for person, load in overloads(org):
        share = f" ({load:.0%})" if person.capacity_hours else ""
        yield Finding(
            person.name,
            f"{_identify(person)} is overloaded: {number(person.allocated_hours or 0)} hours "
            f"a week against a capacity of {number(person.capacity_hours)}{share}.",
            "critical" if load >= org.thresholds.critical_load else "warning",
            load,
            record=("resources", person.id),
        )


def single_points_of_failure(org: Snapshot) -> Iterator[Finding]:
    capable = available(org, "functions")
    for function in org.of(Function):
        match capable.get(function.id):
            case [only] if only.type == "person":
                yield Finding(
                    function.name,
                    f"Only 1 active person, {_identify(only)}, can do {_describe(function)}.",
                    "critical" if function.critical else "warning",
                    1,
                    record=("functions", function.id),
                )


def coverage_gaps(org: Snapshot) -> Iterator[Finding]:
    holders, capable = available(org, "roles"), available(org, "functions")
    for role in org.of(Role):
        team = holders.get(role.id, [])
        if len(team) < role.required_headcount:
            yield Finding(
                role.name,
                f"The role {role.name} is held by {len(team):,} of the "
                f"{role.required_headcount:,} needed.",
                "warning" if team else "critical",
                role.required_headcount - len(team),
                record=("roles", role.id),
            )
        covered = {function for resource in team for function in resource.functions}
        for needed in role.functions:
            if team and needed not in covered:
                name = org.name("functions", needed)
                message = f"The role {role.name} needs {name}, which none of its holders can do."
                yield Finding(role.name, message, value=1, record=("roles", role.id), key=needed)
    for function in org.of(Function) if "functions" in org.scopes else ():
        if function.id not in capable:
            message = f"Nobody active can do {_describe(function)}."
            severity: Severity = "critical" if function.critical else "warning"
            yield Finding(function.name, message, severity, 1, record=("functions", function.id))


def span_of_control(org: Snapshot) -> Iterator[Finding]:
    people, limit = employed(org), org.thresholds.max_direct_reports
    reports = Counter(person.reports_to for person in people if person.reports_to)
    for manager in org.of(Resource):
        count, record = reports[manager.id], ("resources", manager.id)
        if count > limit:
            message = f"{_identify(manager)} has {count:,} direct reports; the limit is {limit}."
            yield Finding(manager.name, message, value=count, record=record)
        if count and manager.status == "inactive":
            message = f"{_identify(manager)} is inactive but has {counted(count, 'direct report')}."
            yield Finding(manager.name, message, value=count, record=record, key="inactive")
    if reports:
        chains = longest_paths({p.id: (1, targets(p, "reports_to")) for p in people})
        levels = int(max((chain.length for chain in chains.values()), default=0))
        yield Finding(
            "Structure",
            f"The organization has {counted(levels, 'level')} and "
            f"{counted(len(reports), 'manager')}, with "
            f"{number(reports.total() / len(reports))} direct reports on average.",
            "info",
            levels,
        )


def headcount_cost(org: Snapshot) -> Iterator[Finding]:
    people = employed(org)
    if not people:
        return
    cost_of = _cost if org.shows_pay else _size
    total, message = cost_of("Headcount", people)
    if "revenue_streams" in org.scopes and total:
        streams = org.of(RevenueStream)
        if revenue := sum(s.annual_revenue or 0 for s in streams if s.status == "active"):
            message += f" That is {total / revenue:.0%} of the revenue of {number(revenue)}."
    yield Finding("Headcount", message, "info", total)
    departments = defaultdict(list)
    for person in people:
        departments[person.department or "No department"].append(person)
    for name, members in departments.items() if len(departments) > 1 else ():
        cost, message = cost_of(name, members)
        yield Finding(name, message, "info", cost)


def _size(group: str, people: Sequence[Resource]) -> tuple[float, str]:
    return 0, f"{group}: {counted(len(people), 'person', 'people')}."


def _cost(group: str, people: Sequence[Resource]) -> tuple[float, str]:
    costs = [person.annual_cost for person in people]
    total, unknown = sum(cost or 0 for cost in costs), costs.count(None)
    size = counted(len(costs), "person", "people")
    if unknown == len(costs):
        return 0, f"{group}: {size}, with no costs recorded."
    caveat = f", not counting {unknown:,} whose cost is not recorded" if unknown else ""
    return total, f"{group}: {size}, costing {number(total)} a year{caveat}."


def _identify(person: Resource) -> str:
    """In a large organization a name is not enough."""
    return person.name if person.id == person.name else f"{person.name} ({person.id})"


def _describe(function: Function) -> str:
    return f"{function.name}, a critical function" if function.critical else function.name
