"""A deployment starts the hub and the shards, or finds them, and ends them."""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Protocol

from pydantic import Field

from greenroom import Clock, Conflict, InvalidInput, check_name
from greenroom.base.checks import PositiveCount, PositiveSeconds, check
from greenroom.cluster.fleet import Fleet
from greenroom.cluster.hub import Hub
from greenroom.cluster.server import Service
from greenroom.cluster.shard import Setup, Shard
from greenroom.cluster.wire import Remote
from greenroom.store import StorePolicy

_Shards = Annotated[int, Field(ge=1, le=4096)]
_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):([1-9]\d{0,4})", re.ASCII)
_SECONDS_TO_HAND_BACK = 30.0


class Placement(Protocol):
    """This starts the processes, or finds those with the cluster's name. Its methods may block."""

    def hub(self, make: Callable[[], Service]) -> Remote: ...

    def shard(self, index: int, make: Callable[[Remote], Service], hub: Remote) -> Remote: ...


@dataclass(kw_only=True)
class Deployment:
    """These are a cluster's settings, and the processes that were placed by them."""

    address: str
    name: str | None
    shards: int
    setup: Setup | None
    actor_options: Mapping[str, Any]
    timeout: float
    max_model_requests: int | None
    options: Mapping[str, Any] = field(repr=False)
    """For each shard's runtime. They may hold keys."""
    remotes: list[Remote] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Given anything else, such as "local" or nothing, Ray would start a cluster or seek one.
        found = _ADDRESS.fullmatch(self.address) if isinstance(self.address, str) else None
        if found is None or int(found[2]) > 65535:
            raise InvalidInput("a Ray address is the head's host and port, as in 10.0.0.1:6379")
        if self.name is not None:
            check_name("a cluster's name", self.name)
        check(_Shards, shards=self.shards)
        check(Setup | None, setup=self.setup)
        check(Mapping[str, Any], actor_options=self.actor_options)
        check(PositiveSeconds, timeout=self.timeout)
        check(PositiveCount | None, max_model_requests=self.max_model_requests)

    @property
    def lease(self) -> float:
        return float(self.options.get("lease", StorePolicy().lease))

    async def join(self, fleet: Fleet, placement: Placement) -> None:
        make_hub = partial(Hub, self.shards, self.max_model_requests, self.lease, Clock())
        self.remotes.append(hub := await asyncio.to_thread(placement.hub, make_hub))
        fleet.hub.start(hub)
        if self.name is not None:  # Before placing any, since they would outlive the mistake.
            await self._check_hub(fleet)
        make_shard = partial(Shard, self.options, self.setup)
        for index, link in enumerate(fleet.shards):
            shard = await asyncio.to_thread(placement.shard, index, make_shard, hub)
            self.remotes.append(shard)
            link.start(shard)
        await self._check_hub(fleet)
        await fleet.wait_for(fleet.shards, "each shard needs a free CPU on a node with Greenroom")

    async def hand_back(self, fleet: Fleet, clock: Clock) -> None:
        """Close the shards' runtimes. What they hold after the deadline is freed by its lease."""
        seconds = _SECONDS_TO_HAND_BACK + self.options.get("shutdown_grace", 0)
        with suppress(TimeoutError):
            async with clock.timeout(seconds):
                await fleet.on_each("close")

    def kill(self) -> None:
        while self.remotes:
            self.remotes.pop().kill()

    async def _check_hub(self, fleet: Fleet) -> None:
        await fleet.wait_for([fleet.hub], "the hub needs Greenroom on the head node")
        if (count := await fleet.hub.ask("shard_count").result()) != self.shards:
            self.remotes.clear()  # Ending the hub alone would strand its shards.
            raise Conflict(f"the cluster {self.name!r} was started with shards={count}")
