"""These are a runtime's side of the permits and pools that the hub shares out."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

from greenroom import Permits, Pool, Refused, Runtime, TimedOut
from greenroom.cluster.hub import PoolSpec
from greenroom.cluster.link import Call, Link
from greenroom.cluster.wire import LinkLost
from greenroom.pool import actions


class SharedPermits(Permits):
    """Each of these permits is a standing call, so a hub that restarts is told of them."""

    def __init__(self, hub: Link) -> None:
        self.held = 0
        self._hub = hub
        self._calls: dict[tuple[str, str | None], list[Call]] = {}

    async def acquire(self, tenant: str, endpoint: str | None = None) -> None:
        call = self._hub.keep("permit", tenant, endpoint)
        try:
            await call.first_item()
        except BaseException:
            call.cancel()
            raise
        self._calls.setdefault((tenant, endpoint), []).append(call)
        self.held += 1

    def release(self, tenant: str | None = None, endpoint: str | None = None) -> None:
        route = next(iter(self._calls)) if tenant is None else (tenant, endpoint)
        self._calls[route].pop().cancel()
        if not self._calls[route]:
            del self._calls[route]
        self.held -= 1


class SharedPools:
    """This keeps a runtime's pools the same as the hub's."""

    def __init__(self, hub: Link, runtime: Runtime, *, is_shard: bool) -> None:
        self._hub, self._runtime = hub, runtime
        self._specs: dict[str, PoolSpec] = {}
        self._seats: dict[str, Call] = {}
        # Changed in place, so each new connection is told the latest.
        hub.keep("join", self._specs, is_shard).on_item = self._match

    async def start(self, size: int, options: Mapping[str, Any]) -> Pool:
        options = {"name": "default", **options}  # So that equal pools have equal options.
        await self._hub.ask("start_pool", size, options).result()
        return self._runtime.pools[options["name"]]

    async def catch_up(self) -> None:
        await self._hub.ask("catch_up").result()

    def _match(self, latest: Mapping[str, PoolSpec]) -> None:
        for name, spec in list(self._specs.items()):
            if name not in latest or latest[name].id != spec.id:
                del self._specs[name]
                self._runtime.remove_pool(name)
        for name in latest.keys() - self._specs.keys():
            self._runtime.add_pool(Pool(name, partial(self.ask, name), cast(Any, self._runtime)))
        self._specs.update(latest)

    async def ask(self, pool: str, action: actions.PoolAction) -> Any:
        match action:
            case actions.Allocate(claim=claim) if claim.task is not None:
                return await self._take_seat(pool, action)
            case actions.Allocate():
                call = self._hub.ask("bench", pool, action)
                try:
                    return await call.result()
                finally:
                    call.cancel()
            case actions.Watch(ticket=ticket):
                with suppress(Refused, TimedOut):  # After a lost link, it got no place again.
                    await self._seats[ticket].result()
            case actions.Withdraw(ticket=ticket):
                if (seat := self._seats.pop(ticket, None)) is not None:
                    seat.cancel()
                with suppress(LinkLost, Refused):  # Then all that it held comes back anyway.
                    await self._hub.begin("ask", pool, action).result()
            case _:
                return await self._hub.ask("ask", pool, action).result()
        return None

    async def _take_seat(self, pool: str, request: actions.Allocate) -> Any:
        ticket = request.claim.ticket
        seat = self._seats[ticket] = self._hub.ask("seat", pool, request)
        try:
            return await seat.first_item()
        except Exception:
            del self._seats[ticket]
            raise
