"""What each tenant has spent lately, in all processes together."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import bindparam, delete, func, insert, select, update

from greenroom.base.limiter import Resource
from greenroom.store.sql.batch import Batch
from greenroom.store.sql.tables import spending

_THEIRS = spending.c.tenant == bindparam("owner")
_FORGET = delete(spending).where(_THEIRS, spending.c.at <= bindparam("since"))
_TOTALS = (
    select(spending.c.resource, func.sum(spending.c.amount))
    .where(_THEIRS)
    .group_by(spending.c.resource)
)
_RAISE = (
    update(spending)
    .where(_THEIRS, spending.c.at == bindparam("time"), spending.c.resource == bindparam("kind"))
    .values(amount=spending.c.amount + bindparam("more"))
)


def spend(
    tenant: str,
    resource: Resource,
    amount: float,
    at: float,
    since: float,
    limits: Mapping[Resource, float],
    batch: Batch,
) -> Resource | None:
    """The caller holds the tenant's lock."""
    execute, theirs = batch.connection.execute, {"owner": tenant}
    known_since, totals = batch.spent.get(tenant, (None, Counter()))
    if known_since != since:
        execute(_FORGET, {**theirs, "since": since})
        totals = Counter(dict(execute(_TOTALS, theirs).all()))
        batch.spent[tenant] = since, totals
    for name, limit in limits.items():
        if totals[name] >= limit:
            return name
    totals[resource] += amount  # type: ignore[assignment]
    if not execute(_RAISE, {**theirs, "time": at, "kind": resource, "more": amount}).rowcount:
        execute(
            insert(spending), {"tenant": tenant, "at": at, "resource": resource, "amount": amount}
        )
    return None
