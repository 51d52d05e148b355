"""This module explains a finding, as a chain of causes through the graph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from greenroom.teams.org.context.changes import Changes
from greenroom.teams.org.context.finance import Account, accounts, totals_by_name
from greenroom.teams.org.context.findings import Finding, Severity, counted, number
from greenroom.teams.org.context.graph import Graph, Link, listed
from greenroom.teams.org.context.text import one_line, plain
from greenroom.teams.org.data.cells import fold
from greenroom.teams.org.data.models import Activity, Goal, Process, Resource
from greenroom.teams.org.data.record import Record, references, targets
from greenroom.teams.org.models import Model

_BRANCHES = 5
"""The most causes of one sort under one link. The largest come first."""
_WEEKS_A_MONTH = 52 / 12
_LOAD = ("status", "allocated_hours", "capacity_hours")


class Explanation(Model):
    """This is a finding, and the chain of records that accounts for it."""

    key: str
    kind: str
    subject: str
    severity: Severity
    message: str
    chain: tuple[Link, ...]

    def lines(self) -> list[str]:
        ending = " Why:" if self.chain else ""
        return [one_line(self.message, 600) + ending, *(link.line() for link in self.chain)]


class Causes:
    """This explains findings from a graph, its findings, and what recent imports changed."""

    def __init__(self, graph: Graph, findings: Sequence[Finding], recent: Changes) -> None:
        self._graph = graph
        self._recent = recent
        self._changed = {(each.scope, each.id): each for each in recent.records}
        self._problems: dict[tuple[str, str], list[Finding]] = defaultdict(list)
        for finding in findings:
            if finding.record and finding.severity != "info":
                self._problems[finding.record].append(finding)

    def explain(self, finding: Finding) -> Explanation:
        chain = list(self._chain(finding))
        records = [*filter(None, [finding.record]), *((link.scope, link.id) for link in chain)]
        chain += self._changes(list(dict.fromkeys(records)))
        fields = {
            name: getattr(finding, name) for name in Explanation.model_fields.keys() - {"chain"}
        }
        return Explanation(**fields, chain=tuple(chain))

    def _chain(self, finding: Finding) -> Iterator[Link]:
        scope, id = finding.record or ("", "")
        record = self._graph.get(scope, id)
        match finding.kind, record:
            case "overspend", _ if finding.key in self._accounts:
                yield from self._overspent_lines(self._accounts[finding.key])
            case "critical_paths", Process():
                yield from self._slow_steps(record)
            case "bottleneck_activities", Activity():
                yield from self._step(0, record)
            case "overloaded_people", Resource():
                yield self._person(0, record, record.name)
                yield from self._workload(1, record)
            case "span_of_control", Resource():
                reports = self._graph.referring(scope, id, "resources", "reports_to")
                text = f"{listed(each.name for each in reports)} report to {record.name}."
                yield self._graph.link(0, scope, record, text, "status")
            case "single_points_of_failure" | "coverage_gaps", Record():
                yield from self._holders(0, scope, record)
            case "off_track_goals", Goal():
                yield from self._goal(record)
            case _, Record():
                yield from self._related(scope, record)

    def _slow_steps(self, process: Process) -> Iterator[Link]:
        steps = self._graph.referring("processes", process.id, "activities", "process")
        steps.sort(key=lambda step: -(step.work_hours or 0) - (step.wait_hours or 0))
        flagged = [step for step in steps if ("activities", step.id) in self._problems]
        for step in flagged[:_BRANCHES] or steps[:1]:
            yield from self._step(0, step)

    def _step(self, depth: int, step: Activity) -> Iterator[Link]:
        graph = self._graph
        text = (
            f"{graph.org.name('processes', step.process)} waits {_hours(step.wait_hours)} "
            f"at {step.name}, which is {_hours(step.work_hours)} of work."
        )
        yield graph.link(depth, "activities", step, text, "work_hours", "wait_hours", "assigned_to")
        role = graph.get("roles", step.role)
        if person := graph.get("resources", step.assigned_to):
            yield self._person(depth + 1, person, f"{step.name} depends on {person.name}, who")
            sole = [id for id in graph.sole_functions(person) if role and id in role.functions]
            if sole:
                names = listed(graph.org.name("functions", id) for id in sole)
                text = f"{person.name} is the only one who can do {names}, which {role.name} needs."
                yield graph.link(depth + 2, "resources", person, text, "functions")
            elif role:
                others = [each for each in graph.holders("roles", role.id) if each != person]
                text = f"Nobody else holds the role {role.name}."
                if others:
                    names = listed(f"{each.name} ({_load(each)})" for each in others)
                    text = f"The role {role.name} is also held by {names}."
                yield graph.link(depth + 2, "roles", role, text, "required_headcount")
        elif role and "resources" in graph.org.scopes:
            yield from self._holders(depth + 1, "roles", role)

    def _person(self, depth: int, person: Resource, opening: str) -> Link:
        text = f"{opening} is {_load(person)}"
        if person.status == "active" and person.allocated_hours is not None:
            hours = number(person.allocated_hours), number(person.capacity_hours)
            text += f": {hours[0]} of {hours[1]} hours a week"
        return self._graph.link(depth, "resources", person, f"{text}.", *_LOAD)

    def _workload(self, depth: int, person: Resource) -> Iterator[Link]:
        graph = self._graph
        if sole := graph.sole_functions(person):
            names = listed(graph.org.name("functions", id) for id in sole)
            text = f"{person.name} is the only one who can do {names}."
            yield graph.link(depth, "resources", person, text, "functions")
        for role in filter(None, (graph.get("roles", id) for id in person.roles[:_BRANCHES])):
            if (held := len(graph.holders("roles", role.id))) < role.required_headcount:
                text = f"The role {role.name} has {held:,} of {role.required_headcount:,} people."
                yield graph.link(depth, "roles", role, text, "required_headcount")

        def weekly_hours(step: Activity) -> float:
            process = graph.get("processes", step.process)
            runs = (process and process.runs_per_month) or 0
            return (step.work_hours or 0) * runs / _WEEKS_A_MONTH

        steps = graph.referring("resources", person.id, "activities", "assigned_to")
        for step in sorted(steps, key=weekly_hours, reverse=True)[:_BRANCHES]:
            text = f"{person.name} does {step.name}, in {graph.org.name('processes', step.process)}"
            if hours := round(weekly_hours(step), 1):
                text += f": {number(hours)} hours a week"
            yield graph.link(depth, "activities", step, f"{text}.", "work_hours", "assigned_to")

    def _holders(self, depth: int, scope: str, record: Record) -> Iterator[Link]:
        """Who has a role or a function, including those who are away."""
        holders = self._graph.referring(scope, record.id, "resources", scope)
        verb = "holds" if scope == "roles" else "can do"
        active = counted(
            len(self._graph.holders(scope, record.id)), "active person", "active people"
        )
        text = f"{record.name} has {active}."
        yield self._graph.link(depth, scope, record, text, "required_headcount", "critical")
        for person in holders[:_BRANCHES]:
            yield self._person(depth + 1, person, f"{person.name} {verb} it, and")

    def _goal(self, goal: Goal) -> Iterator[Link]:
        figures = ("start_value", "current_value", "target_value", "due_date", "status")
        yield self._graph.link(0, "goals", goal, _facts(goal, figures), *figures)
        for child in self._graph.referring("goals", goal.id, "goals", "parent")[:_BRANCHES]:
            for problem in self._problems.get(("goals", child.id), ()):
                yield self._graph.link(1, "goals", child, problem.message, *figures)
        if owner := self._graph.get("resources", goal.owner):
            yield self._person(1, owner, f"Its owner, {owner.name},")

    def _related(self, scope: str, record: Record) -> Iterator[Link]:
        """For any other kind: the record's values, and the problems of those that it refers to."""
        fields = [name for name, value in record if value and name not in ("id", "name")]
        yield self._graph.link(0, scope, record, _facts(record, fields), *fields)
        for field, ref in references(type(record)).items():
            for id in targets(record, field)[:_BRANCHES]:
                for problem in self._problems.get((ref.scope, id), ()):
                    yield self._graph.link(
                        1, ref.scope, self._graph.get(ref.scope, id), problem.message
                    )

    @cached_property
    def _accounts(self) -> dict[str, Account]:
        return {f"overspend:{each.key}": each for each in accounts(self._graph.org)}

    def _overspent_lines(self, account: Account) -> Iterator[Link]:
        budgets, spent = totals_by_name(account.budgets), totals_by_name(account.actuals)
        over = {name: total - budgets.get(name, 0) for name, total in spent.items()}
        lines = {fold(line.name): line for line in account.actuals}
        for name in sorted(over, key=over.__getitem__, reverse=True)[:_BRANCHES]:
            if over[name] > 0:
                limit = f"against {number(budgets[name])}" if name in budgets else "with no budget"
                text = f"{lines[name].name} cost {number(spent[name])} {limit}."
                yield self._graph.link(0, "actuals", lines[name], text, "period", "amount")

    def _changes(self, records: Sequence[tuple[str, str]]) -> Iterator[Link]:
        since = f"Since {self._recent.start:%Y-%m-%d}" if self._recent.start else "Lately"
        for scope, id in records:
            if change := self._changed.get((scope, id)):
                evidence = {each.field: [each.old, each.new] for each in change.fields}
                text = f"{since}, in {change.line()}."
                yield Link(depth=0, text=text, scope=scope, id=id, evidence=evidence)


def _hours(hours: float | None) -> str:
    return "1 hour" if hours == 1 else f"{number(hours or 0)} hours"


def _load(person: Resource) -> str:
    if person.status != "active":
        return person.status.replace("_", " ")
    if person.allocated_hours is None or not person.capacity_hours:
        return "at an unknown load"
    return f"at {person.allocated_hours / person.capacity_hours:.0%}"


def _facts(record: Record, fields: Sequence[str]) -> str:
    values = record.model_dump(mode="json", include=set(fields), exclude_none=True)
    facts = (
        f"{field} {listed(map(str, value)) if isinstance(value, list) else plain(value)}"
        for field, value in values.items()
    )
    return f"{record.name}: {'; '.join(facts)}."
