"""Checks on strategy: goals, the business model, and where revenue comes from."""

from collections import defaultdict
from collections.abc import Iterator

from greenroom.teams.org.context.findings import Finding, Snapshot, counted, number
from greenroom.teams.org.data.models import Canvas, Goal, RevenueStream

OWN_BLOCKS = ("customer_segments", "key_activities", "key_resources", "cost_structure")
SEGMENT_BLOCKS = ("value_propositions", "channels", "customer_relationships", "revenue_streams")
SCOPE_BLOCKS = ("partners", *SEGMENT_BLOCKS)


def off_track_goals(org: Snapshot) -> Iterator[Finding]:
    for goal in org.of(Goal):
        progress = _progress(goal)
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
        if progress is not None:
            figures = f"{number(goal.current_value or 0)} against {number(goal.target_value or 0)}"
            verdict += f": {progress:.0%} done, at {figures} {goal.unit or ''}".rstrip()
        owner = f" Its owner is {org.name('resources', goal.owner)}." if goal.owner else ""
        serious = late > 0 or lag > 2 * org.thresholds.max_goal_lag
        message = f'The goal "{goal.name}" {verdict}.{owner}'
        yield Finding(goal.name, message, "critical" if serious else "warning", lag)


def _progress(goal: Goal) -> float | None:
    if goal.current_value is None or goal.target_value is None:
        return None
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
        for record in org.records[block]:
            row = vars(record)
            if row.get("status") != "ended":
                segments = [segment.casefold() for segment in row.get("segments", ())]
                served[block, row["canvas"]].update(segments or [None])

    for canvas in org.of(Canvas):
        filled = {
            block: sets
            for block in SCOPE_BLOCKS
            if any(sets := (served[block, canvas.id], served[block, None]))
        }
        empty = [block for block in OWN_BLOCKS if not getattr(canvas, block)]
        empty += [block for block in SCOPE_BLOCKS if block not in filled]
        if empty:
            message = f"The canvas {canvas.name} leaves {len(empty)} of 9 blocks empty"
            yield Finding(canvas.name, f"{message}: {_spell(empty)}.", value=len(empty))
        for segment in canvas.customer_segments:
            missing = [
                block
                for block in SEGMENT_BLOCKS
                if block in filled
                and all(each.isdisjoint((None, segment.casefold())) for each in filled[block])
            ]
            if missing:
                message = f"On the canvas {canvas.name}, the segment {segment} is missing from"
                yield Finding(segment, f"{message}: {_spell(missing)}.", value=len(missing))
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
    yield Finding(largest.name, message, "warning" if concentrated else "info", amount / total)
