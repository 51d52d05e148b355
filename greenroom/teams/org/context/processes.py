"""These checks find where work queues, what is out of date, and what could be automated."""

from collections import defaultdict
from collections.abc import Iterator

from greenroom.teams.org.context.findings import Finding, Snapshot, number
from greenroom.teams.org.context.paths import longest_paths
from greenroom.teams.org.context.people import available, overloads
from greenroom.teams.org.data.models import Activity, Process, Resource

# In a process of two steps, one always takes half of the time.
MIN_STEPS = 3


def bottleneck_activities(org: Snapshot) -> Iterator[Finding]:
    staffing = _staffing_problems(org) if "resources" in org.scopes else {}
    for process, steps in _live_processes(org):
        path = _critical_path(steps)
        total = sum(map(_hours, path))
        on_path = {step.id for step in path}
        for step in steps:
            reasons = []
            share = _hours(step) / total if total and step.id in on_path else 0
            if len(steps) >= MIN_STEPS and share >= org.thresholds.bottleneck_share:
                reasons.append(
                    f"it takes {number(_hours(step))} of the {number(total)} hours on the "
                    f"critical path ({share:.0%}), {number(step.wait_hours or 0)} of them waiting"
                )
            if step.id in staffing:
                reasons.append(staffing[step.id])
            if reasons:
                yield Finding(
                    step.name,
                    f"{step.name}, in {process.name}, is a bottleneck: {', and '.join(reasons)}.",
                    "critical" if len(reasons) > 1 else "warning",
                    share,
                    record=("activities", step.id),
                )


def critical_paths(org: Snapshot) -> Iterator[Finding]:
    for process, steps in _live_processes(org):
        path = _critical_path(steps)
        if total := sum(map(_hours, path)):
            route = " > ".join(step.name for step in path)
            message = f"{process.name} takes {number(total)} hours at the least: {route}."
            yield Finding(process.name, message, "info", total, record=("processes", process.id))


def neglected_processes(org: Snapshot) -> Iterator[Finding]:
    for process in org.of(Process):
        age = (org.today - process.last_reviewed).days if process.last_reviewed else 0
        faults = {
            "has no owner": not process.owner,
            "has no description": not process.description,
            f"was last reviewed {age:,} days ago": age > org.thresholds.review_days,
        }
        found = [fault for fault, holds in faults.items() if holds]
        if found and process.status == "active":
            message = f"{process.name} {'; '.join(found)}."
            yield Finding(process.name, message, value=len(found), record=("processes", process.id))


def automation_candidates(org: Snapshot) -> Iterator[Finding]:
    for process, steps in _live_processes(org):
        for step in steps:
            hours = (step.work_hours or 0) * (process.runs_per_month or 0)
            if step.type == "manual" and hours and hours >= org.thresholds.automation_hours:
                message = (
                    f"{step.name}, in {process.name}, is {number(hours)} manual hours a month."
                )
                yield Finding(step.name, message, "info", hours, record=("activities", step.id))


def _live_processes(org: Snapshot) -> list[tuple[Process, list[Activity]]]:
    steps = defaultdict(list)
    for activity in org.of(Activity):
        steps[activity.process].append(activity)
    return [(each, steps[each.id]) for each in org.of(Process) if each.status != "deprecated"]


def _hours(step: Activity) -> float:
    return (step.work_hours or 0) + (step.wait_hours or 0)


def _critical_path(steps: list[Activity]) -> list[Activity]:
    """Where no step names a dependency, they follow one another as listed."""
    if not any(step.depends_on for step in steps):
        return steps
    by_id = {step.id: step for step in steps}
    paths = longest_paths({step.id: (_hours(step), step.depends_on) for step in steps})
    last = max(reversed(paths), key=lambda id: paths[id].length, default=None)
    path = []
    while last is not None:
        path.append(by_id[last])
        last = paths[last].previous
    return path[::-1]


def _staffing_problems(org: Snapshot) -> dict[str, str]:
    """Why each activity, by id, lacks somebody with the time to do it."""
    unavailable = {
        person.id: f"it is assigned to {person.name}, who is loaded to {load:.0%}"
        for person, load in overloads(org)
    } | {
        each.id: f"it is assigned to {each.name}, who is {each.status.replace('_', ' ')}"
        for each in org.of(Resource)
        if each.status != "active"
    }
    holders = available(org, "roles")
    problems = {}
    for step in org.of(Activity):
        if step.assigned_to and step.assigned_to in unavailable:
            problems[step.id] = unavailable[step.assigned_to]
        elif step.role and not step.assigned_to and step.role not in holders:
            problems[step.id] = f"nobody holds its role, {org.name('roles', step.role)}"
    return problems
