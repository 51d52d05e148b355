"""The hub is the one process that counts what the whole cluster shares: model permits and pools.

Whatever a member holds here it holds by an open call, which ends if the member dies.

A limit can be passed, until the work in flight ends, in two cases: a process is out of the hub's
reach for longer than a `lease`, or a caller that holds workers or permits itself finds a restarted
hub later than the shards do.

After a restart it gives out nothing new until every shard has said what it holds, or for one
`lease`.
"""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from greenroom import AgentDied, Clock, Conflict, Exit, Permits, Runtime
from greenroom.cluster.server import Caller, Session
from greenroom.cluster.signals import forward
from greenroom.pool import actions


@dataclass(frozen=True, slots=True)
class PoolSpec:
    """This is enough to start a pool again. Members keep it, for a hub that restarts empty."""

    id: str
    size: int
    options: Mapping[str, Any]
    resized_to: int | None = None


class Hub:
    """This serves the calls by which members take model permits and pool workers."""

    def __init__(
        self, shards: int, max_model_requests: int | None, lease: float, clock: Clock
    ) -> None:
        self._shards, self._shards_to_join, self._lease = shards, shards, lease
        self._have_joined = asyncio.Event()
        """Set once the shards have said what they hold from a hub before this one."""
        self._permits = Permits(max_model_requests)
        self._runtime = Runtime(clock=clock)
        self._specs: dict[str, PoolSpec] = {}
        self._stopped: set[str] = set()
        self._starting = asyncio.Lock()
        self._members: set[Caller] = set()
        self._allocating: dict[str | None, asyncio.Event] = {}
        self._allocated: dict[tuple[str, str], tuple[Session, str]] = {}
        """By pool and worker: who last allocated it, and with which ticket."""

    async def open(self) -> None:
        await self._runtime.open()
        self._runtime.clock.call_later(self._lease, self._have_joined.set)  # Some may be gone.

    async def shard_count(self, _: Caller) -> int:
        return self._shards

    async def subscribe(self, caller: Caller, pattern: Any, options: dict[str, Any]) -> None:
        await forward(self._runtime, caller, pattern, options)

    async def permit(self, caller: Caller, tenant: str, endpoint: str | None) -> None:
        await self._let_holders_go_first(caller)
        await self._permits.acquire(tenant, endpoint)
        try:
            caller.emit(True)
            await caller.hold()
        finally:
            self._permits.release(tenant, endpoint)

    async def join(self, caller: Caller, known: Mapping[str, PoolSpec], is_shard: bool) -> None:
        """Emit the pools, now and whenever they change."""
        self._shards_to_join -= is_shard
        if self._shards_to_join == 0:  # After the rest of this batch, which has all that it holds.
            asyncio.get_running_loop().call_soon(self._have_joined.set)
        try:
            async with self._starting:
                for name, spec in known.items():
                    if name not in self._specs and spec.id not in self._stopped:
                        await self._start(spec)
                self._members.add(caller)
                caller.emit(self._specs)
            await caller.hold()
        finally:
            self._members.discard(caller)
            for (pool, worker), (session, ticket) in list(self._allocated.items()):
                if session is caller.session:
                    self._allocated.pop((pool, worker), None)
                    await self._withdraw(pool, ticket)

    async def catch_up(self, _: Caller) -> None:
        """Its reply follows every change that was emitted before it."""
        async with self._starting:
            return

    async def start_pool(self, _: Caller, size: int, options: Mapping[str, Any]) -> None:
        async with self._starting:
            name = options["name"]
            if not isinstance(name, str) or (running := self._specs.get(name)) is None:
                await self._start(PoolSpec(secrets.token_hex(12), size, options))
            elif (running.size, running.options) != (size, options):
                raise Conflict(
                    f"a pool named {name!r} is running with other options; "
                    "use rt.pools, or give another name="
                )

    async def ask(self, _: Caller, pool: str, action: actions.PoolAction) -> Any:
        result = await self._ask(pool, action)
        if isinstance(action, actions.Resize):
            self._specs[pool] = replace(self._specs[pool], resized_to=action.size)
            self._announce()
        elif isinstance(action, actions.Close):
            self._stopped.add(self._specs.pop(pool).id)
            self._announce()
        return result

    async def bench(self, caller: Caller, pool: str, request: actions.Allocate) -> list[str]:
        """The workers stay allocated until they are released, or their member is gone."""
        await self._let_holders_go_first(caller)
        try:
            names: list[str] = await self._ask(pool, request)
        except asyncio.CancelledError:
            await self._withdraw(pool, request.claim.ticket)
            raise
        self._allocated |= {(pool, name): (caller.session, request.claim.ticket) for name in names}
        return names

    async def seat(self, caller: Caller, pool: str, request: actions.Allocate) -> None:
        """Emit a worker's name, and return if it is taken back."""
        ticket = request.claim.ticket
        try:
            caller.emit(await self._allocate_after_parent(caller, pool, request))
            await self._ask(pool, actions.Watch(ticket=ticket))
        except asyncio.CancelledError:
            await self._withdraw(pool, ticket)
            raise

    async def _let_holders_go_first(self, caller: Caller) -> None:
        """Or a restarted hub would give out again what is still in use."""
        if not caller.is_repeat:
            await self._have_joined.wait()

    async def _allocate_after_parent(
        self, caller: Caller, pool: str, request: actions.Allocate
    ) -> Any:
        """After a lost link both ask again. A child that came first could borrow nothing, and
        parents that then filled the pool would wait for their children for ever."""
        ticket, parent = request.claim.ticket, self._allocating.get(request.claim.parent)
        allocated = self._allocating[ticket] = asyncio.Event()
        try:
            await self._let_holders_go_first(caller)
            if parent is not None:
                await parent.wait()
            return await self._ask(pool, request)
        finally:
            allocated.set()
            if self._allocating.get(ticket) is allocated:
                del self._allocating[ticket]

    async def _start(self, spec: PoolSpec) -> None:
        pool = await self._runtime.start_pool(spec.resized_to or spec.size, **spec.options)
        self._specs[pool.name] = spec
        self._announce()

    def _announce(self) -> None:
        for member in self._members:
            member.emit(self._specs)

    async def _ask(self, name: str, action: actions.PoolAction) -> Any:
        async with self._starting:  # A member's `join` may still be starting it.
            pool = self._runtime.pools.get(name)
        if pool is None:
            raise AgentDied(Exit(f"pool:{name}", "stopped"))
        return await pool.ask(action)

    async def _withdraw(self, pool: str, ticket: str) -> None:
        with suppress(AgentDied):
            await self._ask(pool, actions.Withdraw(ticket=ticket))
