"""These checks are on strategy: goals, the business model, and where revenue comes from."""

from collections import defaultdict
from collections.abc import Iterator

from greenroom.teams.org.context.findings import Finding, Severity, Snapshot, counted, number
from greenroom.teams.org.data.models import Canvas, Goal, RevenueStream

OWN_BLOCKS = ("customer_segments", "key_activities", "key_resources", "cost_structure")
SEGMENT_BLOCKS = ("value_propositions", "channels", "customer_relationships", "revenue_streams")
SCOPE_BLOCKS = ("partners", *SEGMENT_BLOCKS)


def off_track_goals(org: Snapshot) -> Iterator[Finding]:
    for goal in org.of(Goal):
        progress = _progress(goal)
        # A start of 0 may be a blank, so there the owner's word outweighs the arithmetic.
        is_doubted = goal.status == "at_risk" and not goal.start_value and (progress or 0) > 1
        progress = None if is_doubted else progress
        if goal.status not in ("active", "at_risk") or (progress or 0) >= 1:
            continue
        elapsed = _elapsed(goal, org)
        # Rounded, so that a lag of exactly the limit is not over it by a float's error.
        lag = 0 if progress is None or elapsed is None else round(elapsed - progress, 9)
        late = (org.today - goal.due_date).days if goal.due_date else 0
        if late > 0:
            verdict = f"is {counted(late, 'day')} overdue"
        elif lag > org.thresholds.max_goal_lag:
            verdict = f"is off track with {elapsed:.0%} of its time gone"
        elif goal.status == "at_risk":
            verdict = "is marked as at risk"
        else:
            continue
        if goal.current_value is not None and goal.target_value is not None:
            done = "" if progress is None else f" {progress:.0%} done,"
            figures = f"{number(goal.current_value)} against {number(goal.target_value)}"
            verdict += f":{done} at {figures} {goal.unit or ''}".rstrip()
        owner = f" Its owner is {org.name('resources', goal.owner)}." if goal.owner else ""
        serious = late > 0 or lag > 2 * org.thresholds.max_goal_lag
        message = f'The goal "{goal.name}" {verdict}.{owner}'
        severity: Severity = "critical" if serious else "warning"
        yield Finding(goal.name, message, severity, lag, record=("goals", goal.id))


def _progress(goal: Goal) -> float | None:
    if goal.current_value is None or goal.target_value is None:
        return None
    if not goal.start_value and goal.direction in ("down", "unknown") and goal.target_value >= 0:
        return 1 if goal.current_value <= goal.target_value and goal.direction == "down" else None
    distance = goal.target_value - goal.start_value
    if not distance:  # A level to hold, and nothing says which side of it is the good one.
        return 1 if goal.current_value == goal.target_value else None
    return (goal.current_value - goal.start_value) / distance + 0.0


def _elapsed(goal: Goal, org: Snapshot) -> float | None:
    if not (goal.start_date and goal.due_date) or org.today < goal.start_date:
        return None
    return min(
        1, (org.today - goal.start_date).days / ((goal.due_date - goal.start_date).days or 1)
    )


def canvas_gaps(org: Snapshot) -> Iterator[Finding]:
    # The segments that each block serves on each canvas. None stands for all of either.
    served: dict[tuple[str, str | None], set[str | None]] = defaultdict(set)
    for block in SCOPE_BLOCKS:
        for row in map(vars, org.records[block]):
            if row.get("status") != "ended":
                segments = [segment.casefold() for segment in row.get("segments", ())]
                served[block, row["canvas"]].update(segments or [None])

    for canvas in org.of(Canvas):
        record = "canvases", canvas.id
        filled = {
            block: sets
            for block in SCOPE_BLOCKS
            if any(sets := (served[block, canvas.id], served[block, None]))
        }
        empty = [block for block in OWN_BLOCKS if not getattr(canvas, block)]
        empty += [block for block in SCOPE_BLOCKS if block not in filled]
        if empty:
            message = f"The canvas {canvas.name} leaves {len(empty)} of 9 blocks empty"
            message += f": {_spell(empty)}."
            yield Finding(canvas.name, message, value=len(empty), record=record)
        for segment in canvas.customer_segments:
            missing = [
                block
                for block in SEGMENT_BLOCKS
                if block in filled
                and all(each.isdisjoint((None, segment.casefold())) for each in filled[block])
            ]
            if missing:
                message = f"On the canvas {canvas.name}, the segment {segment} is missing from"
                message += f": {_spell(missing)}."
                yield Finding(segment, message, value=len(missing), record=record, key=segment)
    if not org.of(Canvas) and any(served.values()):
        yield Finding("Canvas", "No business model canvas is recorded.", value=9)


def _spell(blocks: list[str]) -> str:
    return ", ".join(blocks).replace("_", " ")


def revenue_concentration(org: Snapshot) -> Iterator[Finding]:
    streams = [stream for stream in org.of(RevenueStream) if stream.status == "active"]
    total = sum(stream.annual_revenue or 0 for stream in streams)
    if not total:
        return
    largest = max(streams, key=lambda stream: stream.annual_revenue or 0)
    amount = largest.annual_revenue or 0
    message = (
        f"{largest.name}, the largest of {counted(len(streams), 'active revenue stream')}, brings "
        f"{amount / total:.0%} of revenue: {number(amount)} of {number(total)} a year."
    )
    if unknown := sum(stream.annual_revenue is None for stream in streams):
        message += f" No revenue is recorded for {unknown:,} of the streams."
    concentrated = amount / total > org.thresholds.max_revenue_share
    severity: Severity = "warning" if concentrated else "info"
    record = "revenue_streams", largest.id
    yield Finding(largest.name, message, severity, amount / total, record=record)
