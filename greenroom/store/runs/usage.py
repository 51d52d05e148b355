"""Each tenant's usage is totalled by day, model and agent, in rows that outlive its runs."""

from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal

from sqlalchemy import Connection, func, select

from greenroom.base.results import Usage
from greenroom.store.database.bulk import execute_values, upsert_sql
from greenroom.store.records import Spending, UsageKey
from greenroom.store.runs.tables import usage

_KEY = ("tenant", "day", "model", "agent", "writer")
_COUNTS = tuple(column.name for column in usage.c if column.name not in _KEY)
_ADD = upsert_sql(usage, (*_KEY, *_COUNTS), f"{usage.name}.{{0}} + excluded.{{0}}")
_MILLION = 10**6
_MOST = 10**12  # For one request, so that no tenant's endpoint can overflow a shared commit.


def add(connection: Connection, writer: str, totals: Mapping[UsageKey, Usage]) -> None:
    """Each process adds to rows of its own, so that none waits for another's commit."""
    rows = [(*key, writer, *_counts(each)) for key, each in totals.items()]
    execute_values(connection, _ADD, rows)


def read(connection: Connection, tenant: str, days: range) -> Sequence[Spending]:
    key = usage.c["day", "model", "agent"]
    query = select(*key, *map(func.sum, usage.c[_COUNTS])).group_by(*key)
    query = query.where(usage.c.tenant == tenant, usage.c.day.between(days.start, days.stop - 1))
    return [
        Spending(date.fromordinal(day), model, agent, _usage(*map(int, counts)))
        for day, model, agent, *counts in connection.execute(query)
    ]


def _counts(used: Usage) -> list[int]:
    """Dollars are kept as two whole numbers, since SQLite has no exact fractions."""
    micro, pico = divmod(round((used.cost or 0) * _MILLION**2), _MILLION)
    tokens = used.input_tokens, used.output_tokens, used.cached_tokens, used.reasoning_tokens
    counts = (used.requests, *tokens, used.cache_write_tokens, micro, pico, used.is_unpriced)
    return [max(0, min(int(count), _MOST)) for count in counts]


def _usage(*counts: int) -> Usage:
    requests, read, written, cached, reasoning, stored, micro, pico, unpriced = counts
    cost = None if unpriced else Decimal(micro * _MILLION + pico) / _MILLION**2
    return Usage(requests, read, written, cached, reasoning, cache_write_tokens=stored, cost=cost)
