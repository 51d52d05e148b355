"""`ClusterRuntime` keeps its runs and durable agents on the shards of a Ray cluster."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

from greenroom import (
    Clock,
    InvalidInput,
    Pool,
    Receipt,
    Run,
    RunInfo,
    RunResult,
    Runtime,
    check_name,
    needs_extra,
)
from greenroom.cluster.deployment import Deployment, Placement
from greenroom.cluster.fleet import Fleet
from greenroom.cluster.inherited import inherited
from greenroom.cluster.link import Call
from greenroom.cluster.member import SharedPermits, SharedPools
from greenroom.cluster.run import ClusterRun
from greenroom.cluster.shard import Setup
from greenroom.cluster.signals import ClusterBus
from greenroom.cluster.submission import DEFAULT_TENANT, Submission, or_new_key

_REMEMBERED_TYPES = 1024


class ClusterRuntime(Runtime):
    """This runtime gives its work, and a `Runtime`'s options, to each shard of a Ray cluster.

        async with ClusterRuntime("10.0.0.1:6379", shards=8, store=postgres_url) as rt:
            result = await rt.run("clerk", "Where is order 7?")

    It never starts Ray. Each shard calls `setup` with its own runtime before opening it. With a
    `name`, the shards outlive this process, and serve every process that gives the same one.
    """

    def __init__(
        self,
        address: str,
        *,
        shards: int = 1,
        setup: Setup | None = None,
        name: str | None = None,
        actor_options: Mapping[str, Any] | None = None,
        timeout: float = 60.0,
        max_model_requests: int | None = None,
        **options: Any,
    ) -> None:
        # An iterator would be used up by this process, and reach the shards empty.
        options = {k: list(v) if isinstance(v, Iterator) else v for k, v in options.items()}
        self._deployment = Deployment(
            address=address,
            name=name,
            shards=shards,
            setup=setup,
            actor_options=actor_options or {},
            timeout=timeout,
            max_model_requests=max_model_requests,
            options=options,
        )
        self._check_store(options.get("store"))
        if options.get("clock") is not None:
            raise InvalidInput("a cluster takes no clock: its processes share only the real one")
        self._fleet = fleet = Fleet(shards, Clock(), timeout)
        self._output_types: dict[Any, list[Call]] = {}
        own: Any = {**options, "max_model_requests": SharedPermits(fleet.hub), "resume": False}
        super().__init__(**own)
        self._deployment.options = options | inherited(options)  # Now that they are checked.
        self.bus = cast(Any, ClusterBus(self.bus, [fleet.hub, *fleet.shards], fleet.call_on_loop))
        self.sessions.add_eraser(self._delete_on_shards)
        self._shared_pools = SharedPools(fleet.hub, self, is_shard=False)

    async def open(self) -> None:
        await super().open()
        self._fleet.open()
        try:
            await self._deployment.join(self._fleet, await asyncio.to_thread(self._placement))
            await self._shared_pools.catch_up()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Unless they have a name, the shards hand their runs back to the store and end."""
        await self._fleet.on_loop(self._leave(stop_shards=self._deployment.name is None))

    async def stop_shards(self) -> None:
        """Like `close`, but end named shards too, for every process that uses them."""
        await self._fleet.on_loop(self._leave(stop_shards=True))

    async def shard_statistics(self) -> Mapping[int, Any]:
        """The `statistics()` of each shard that is alive, by its number."""
        return await self._on_every_shard("statistics")

    async def run(
        self, agent: Any, prompt: Any, *, output_type: Any = None, **options: Any
    ) -> RunResult[Any]:
        self.add_output_type(output_type)
        options["output_type"] = output_type
        return await self._fleet.on_loop(Submission(self._fleet, agent, prompt, options).run())

    async def start(
        self, agent: Any, prompt: Any, *, output_type: Any = None, **options: Any
    ) -> Run[Any]:
        self.add_output_type(output_type)
        options["output_type"] = output_type
        return await self._fleet.on_loop(
            Submission(self._fleet, agent, prompt, options).start(self)
        )

    async def get_run(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> Run[Any]:
        return self._handle(await (await super().get_run(run_id, tenant=tenant)).info())

    async def unfinished_runs(self) -> Sequence[Run[Any]]:
        return [self._handle(await run.info()) for run in await super().unfinished_runs()]

    async def send(
        self,
        agent: Any,
        id: str,
        action: Any,
        *,
        tenant: str = DEFAULT_TENANT,
        idempotency_key: str | None = None,
    ) -> Receipt:
        options = {"tenant": tenant, "idempotency_key": or_new_key(idempotency_key)}
        if isinstance(agent, type):  # A class from a script would be pickled whole each time.
            agent = getattr(agent, "name", None) or agent.__name__
        sending = self._fleet.call((tenant, id), "on_runtime", "send", (agent, id, action), options)
        return cast(Receipt, await self._fleet.on_loop(sending))

    async def start_pool(self, size: int = 20, **options: Any) -> Pool:
        """Gives the running pool if it has the same options, so every process may call this."""
        self._fleet.check_open()
        return await self._fleet.on_loop(self._shared_pools.start(size, options))

    async def erase_tenant(self, tenant: str) -> None:
        check_name("tenant", tenant)
        await self._on_every_shard("erase_tenant", tenant)
        await super().erase_tenant(tenant)

    def add_output_type(self, annotation: Any) -> None:
        """Tell every shard too, since any of them may have to continue a run."""
        super().add_output_type(annotation)
        if annotation is not None and annotation not in self._output_types:
            self._fleet.call_on_loop(partial(self._share_output_type, annotation))

    def _share_output_type(self, annotation: Any) -> None:
        if len(self._output_types) >= _REMEMBERED_TYPES:
            for call in self._output_types.pop(next(iter(self._output_types))):
                call.cancel()
        self._output_types[annotation] = [
            link.keep("learn", annotation) for link in self._fleet.shards
        ]

    def _check_store(self, store: object) -> None:
        if not (isinstance(store, str) and re.match(r"\s*postgres(ql)?(\+\w+)?://", store)):
            raise InvalidInput("a cluster's shards share one store, so it must be a PostgreSQL URL")

    def _placement(self) -> Placement:
        with needs_extra("ray"):
            from greenroom.cluster.on_ray import RayPlacement
        return RayPlacement(self._deployment)

    async def _leave(self, *, stop_shards: bool) -> None:
        try:
            if stop_shards:
                await self._deployment.hand_back(self._fleet, self.clock)
            await super().close()
        finally:
            await self._fleet.close()
            if stop_shards:
                self._deployment.kill()

    def _handle(self, info: RunInfo) -> Run[Any]:
        key = info.tenant, info.session or info.idempotency_key or info.id
        return ClusterRun(self, self._fleet, key, info.id)

    async def _delete_on_shards(self, tenant: str, session: str) -> None:
        """What `setup` installed may keep files of its own."""
        await self._fleet.on_loop(self._fleet.on_each("delete_session", tenant, session))

    async def _on_every_shard(self, method: str, *args: Any) -> dict[int, Any]:
        self._fleet.check_open()
        return await self._fleet.on_loop(self._fleet.on_each("on_runtime", method, args, {}))
