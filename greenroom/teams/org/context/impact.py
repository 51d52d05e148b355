"""This module finds what the loss of a person, a role or a partner would affect."""

from collections.abc import Iterator
from dataclasses import replace
from types import MappingProxyType

from greenroom import InvalidInput, NotFound
from greenroom.teams.org.context.findings import Snapshot, counted, number
from greenroom.teams.org.context.graph import Edge, Graph, Link, listed
from greenroom.teams.org.context.text import one_line
from greenroom.teams.org.data.cells import fold
from greenroom.teams.org.data.models import Activity, Goal, Resource, RevenueStream, Role
from greenroom.teams.org.data.problems import suggest
from greenroom.teams.org.data.record import Record
from greenroom.teams.org.models import Model

LOSABLE = ("resources", "roles", "partners")

_EFFECTS = MappingProxyType(
    {
        "assigned_to": "The step {} has nobody to do it",
        "role": "The step {} needs that role",
        "roles": "{} holds that role",
        "owner": "{} has no owner",
        "reports_to": "{} has no manager",
        "partners": "{} relies on that partner",
    }
)


class Impact(Model):
    """An impact is what follows if one record is lost."""

    scope: str
    id: str
    name: str
    affected: tuple[Link, ...]
    findings: tuple[str, ...]
    """The messages of the findings that would begin or worsen."""

    def lines(self) -> list[str]:
        found = [f"- New finding: {one_line(message, 600)}" for message in self.findings]
        return [*(link.line() for link in self.affected), *found]


def find_record(org: Snapshot, name: str, scope: str | None) -> tuple[str, Record]:
    """A record by its id or its name."""
    if scope is not None and scope not in org.scopes:
        raise InvalidInput(f"{scope!r:.60} is not among the scopes: {', '.join(org.scopes)}")
    scopes = [scope] if scope else [each for each in LOSABLE if each in org.scopes]
    records = [(each, record) for each in scopes for record in org.records[each]]
    found = [pair for pair in records if fold(pair[1].id) == fold(name)] or [
        pair for pair in records if fold(pair[1].name) == fold(name)
    ]
    if not found:
        hint = suggest(name, (record.name for _, record in records))
        raise NotFound(f"{name!r:.80} is not among the {' or '.join(scopes) or 'records'}{hint}")
    if len(found) > 1:
        choices = listed(f"{record.id!r} in {each}" for each, record in found)
        raise InvalidInput(f"{name!r:.80} could be {choices}; give its id and scope")
    return found[0]


def without(org: Snapshot, scope: str, lost: Record) -> Snapshot:
    """The data after the loss. A person turns inactive, and a role loses its holders."""

    def after(resource: Resource) -> Resource:
        if resource is lost:
            return resource.model_copy(update={"status": "inactive"})
        if scope == "roles" and lost.id in resource.roles:
            roles = tuple(id for id in resource.roles if id != lost.id)
            return resource.model_copy(update={"roles": roles})
        return resource

    if scope in ("resources", "roles") and "resources" in org.scopes:
        changed = {"resources": [*map(after, org.of(Resource))]}
        return replace(org, records={**org.records, **changed})
    kept = [record for record in org.records[scope] if record is not lost]
    return replace(org, records={**org.records, scope: kept})


def affected(graph: Graph, scope: str, lost: Record) -> Iterator[Link]:
    if isinstance(lost, Resource) and lost.status == "active":
        yield from _lost_abilities(graph, lost)
    if isinstance(lost, Role):
        yield from _lost_functions(graph, lost)
    if canvas := graph.get("canvases", getattr(lost, "canvas", None)):
        yield graph.link(0, "canvases", canvas, f"The canvas {canvas.name} lists {lost.name}.")
    # Reports are many and alike, so they come last.
    for edge in sorted(graph.incoming(scope, lost.id), key=lambda each: each.scope == "resources"):
        yield _effect(graph, edge)
        if isinstance(edge.record, Activity):
            yield from _stalled(graph, edge.record)
        elif isinstance(edge.record, Goal) and (parent := graph.get("goals", edge.record.parent)):
            yield graph.link(1, "goals", parent, f"The goal {parent.name} rests on it.")


def _effect(graph: Graph, edge: Edge) -> Link:
    text = _EFFECTS.get(edge.field, f"{{}} refers to it as {edge.field}").format(edge.record.name)
    if isinstance(edge.record, RevenueStream) and edge.record.annual_revenue:
        text += f", and brings {number(edge.record.annual_revenue)} a year"
    return graph.link(0, edge.scope, edge.record, f"{text}.", edge.field, "annual_revenue")


def _lost_abilities(graph: Graph, person: Resource) -> Iterator[Link]:
    for id in graph.sole_functions(person):
        text = f"Nobody else can do {graph.org.name('functions', id)}."
        yield graph.link(0, "resources", person, text, "functions")
        for role in graph.referring("functions", id, "roles", "functions"):
            yield graph.link(1, "roles", role, f"The role {role.name} needs it.", "functions")
    for role in filter(None, (graph.get("roles", id) for id in person.roles)):
        left = len(graph.holders("roles", role.id)) - 1
        text = f"The role {role.name} keeps {left:,} of the {role.required_headcount:,} needed."
        yield graph.link(0, "roles", role, text, "required_headcount")


def _lost_functions(graph: Graph, role: Role) -> Iterator[Link]:
    for id in role.functions:
        capable = graph.holders("functions", id)
        if capable and all(role.id in person.roles for person in capable):
            text = f"Nobody outside the role can do {graph.org.name('functions', id)}."
            yield graph.link(0, "roles", role, text, "functions")


def _stalled(graph: Graph, step: Activity) -> Iterator[Link]:
    """The step's own process, and any other that has a step waiting for it."""
    steps = graph.referring("processes", step.process, "activities", "process")
    waiting = {step.id: step}
    if not any(each.depends_on for each in steps):  # They follow one another as listed.
        waiting |= {each.id: each for each in steps[steps.index(step) :]}
    queue = list(waiting.values())
    for each in queue:
        for later in graph.referring("activities", each.id, "activities", "depends_on"):
            if later.id not in waiting:
                waiting[later.id] = later
                queue.append(later)
    for id in dict.fromkeys(each.process for each in queue):
        if process := graph.get("processes", id):
            text = f"{process.name} stalls"
            if process.runs_per_month:
                text += f" ({counted(round(process.runs_per_month), 'run')} a month)"
            if names := [each.name for each in queue[1:] if each.process == id]:
                text += f", which holds up {listed(names)}"
            yield graph.link(1, "processes", process, f"{text}.", "runs_per_month")
