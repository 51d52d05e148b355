"""The background work for durable agents: keeping holds, finding those due, and pruning."""

import asyncio
from contextlib import suppress
from operator import methodcaller

from greenroom.base.errors import StoreError
from greenroom.base.log import log_error, logger
from greenroom.durable.activator import Host
from greenroom.store.records import LeaseLost

PRUNE_INTERVAL = 600.0
ROUSE_INTERVAL = 1.0
"""Between looks at the runs that agents hibernate on, each of which reads them all."""


async def keep_agents(host: Host, *, resume: bool, retention: float | None) -> None:
    clock, backend = host.system.clock, host.ledger.backend
    rouse_at, prune_at = clock.now(), clock.now() + PRUNE_INTERVAL
    while True:
        delay = host.runs.store.poll_interval or PRUNE_INTERVAL
        try:
            if clock.now() >= rouse_at:
                await asyncio.gather(*map(host.ledger.rouse, await backend.ended_waits()))
                rouse_at = clock.now() + ROUSE_INTERVAL
            await _survey(host, resume)
            if retention is not None and (now := clock.now()) >= prune_at:
                has_more = await backend.write(methodcaller("prune", now - retention), ())
                prune_at = now if has_more else now + PRUNE_INTERVAL
        except StoreError as error:
            logger().warning("the store is failing", error=str(error))
            delay = max(delay, 1.0)
        except Exception as error:
            log_error("could not tend the durable agents", error)
        await clock.sleep(delay)


async def _survey(host: Host, resume: bool) -> None:
    if host.runs.store.poll_interval is None:
        return
    awake = list(host.awake.values())
    now = host.system.clock.now()
    found = await host.ledger.backend.survey(host.kinds.versions, now, bool(host.stays))
    for server in awake:
        if server.hold not in found.held:
            server.give_up(LeaseLost(f"agent {server.id!r} has passed to another process"))
        elif found.held[server.hold]:
            server.reader.check()
    for address in found.due if resume else ():
        host.wake(address)
    for hold in found.held:
        if hold.address not in host.stays:  # It ended while the store was failing.
            with suppress(LeaseLost):
                await host.ledger.release(hold)
                host.wake(hold.address)
