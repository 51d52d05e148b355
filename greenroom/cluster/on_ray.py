"""The hub and the shards are actors, which Ray places, connects and restarts."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray.exceptions import RayError

from greenroom import Clock, InvalidInput
from greenroom.cluster import pickling
from greenroom.cluster.connecting import connect
from greenroom.cluster.deployment import Deployment
from greenroom.cluster.server import Server, Service
from greenroom.cluster.wire import Codec, LinkLost

NAMESPACE = "greenroom"
_SHARD = {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
# The head is the one node that a Ray cluster does not outlive anyway.
_HUB = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}
# Ray keeps an argument of 100 KB or more only as long as the process that gave it.
_MAX_INLINE_BYTES = 90_000
_USE_SETUP = "make such things inside setup(runtime), in a module that the shards can import"


class GreenroomActor:
    """This Ray actor holds the `Server` of the hub or of one shard."""

    async def __init__(self, recipe: bytes, lease: float, *args: Any) -> None:  # type: ignore[misc]
        # The recipe may hold keys. As bytes, it is nothing that Ray would describe in a log.
        self._server = Server(lambda: pickling.loads(recipe)(*args), pickling, Clock(), lease)
        await self._server.open()  # Now, so that a restarted shard works with no caller about.

    async def serve(self, method: str, *args: Any) -> Any:
        return await getattr(self._server, method)(*args)


class RayRemote:
    """This is the `Remote` for a Ray actor."""

    codec: Codec = pickling

    def __init__(self, name: str, actor: Any = None) -> None:
        self._name, self._actor = name, actor

    def __reduce__(self) -> tuple[Any, ...]:
        """By name: Ray may not be able to restart an actor that was given a handle."""
        return RayRemote, (self._name,)

    async def call(self, method: str, *args: Any) -> Any:
        if self._actor is None:
            try:
                self._actor = await asyncio.to_thread(ray.get_actor, self._name, NAMESPACE)
            except (RayError, ValueError):
                raise LinkLost(f"there is no actor named {self._name}") from None
        try:
            return await self._actor.serve.remote(method, *args)
        except RayError as error:
            raise LinkLost(type(error).__name__) from None

    def kill(self) -> None:
        ray.kill(self._actor)


class RayPlacement:
    """This is the `Placement` on a Ray cluster. Making one connects to Ray."""

    def __init__(self, deployment: Deployment) -> None:
        self._is_shared = deployment.name is not None
        self._name = deployment.name or secrets.token_hex(12)
        self._options = deployment.actor_options
        self._lease = deployment.lease
        connect(deployment.address, deployment.timeout)

    def hub(self, make: Callable[[], Service]) -> RayRemote:
        return self._place("hub", _HUB, make)

    def shard(self, index: int, make: Callable[[Any], Service], hub: Any) -> RayRemote:
        return self._place(f"shard-{index}", {**_SHARD, **self._options}, make, hub)

    def _place(self, role: str, options: Mapping[str, Any], make: Any, *args: Any) -> RayRemote:
        name = f"{self._name}/{role}"
        options = {**options, "max_restarts": -1, "name": name, "namespace": NAMESPACE}
        if self._is_shared:
            options = {**options, "lifetime": "detached", "get_if_exists": True}
        try:
            kind: Any = ray.remote(GreenroomActor).options(**options)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"actor_options: {error}") from None
        return RayRemote(name, kind.remote(self._recipe(make), self._lease, *args))

    def _recipe(self, make: Any) -> bytes:
        try:
            recipe = pickling.dumps(make)
        except Exception as error:
            raise InvalidInput(f"the options cannot be pickled: {error}; {_USE_SETUP}") from None
        if self._is_shared and len(recipe) > _MAX_INLINE_BYTES:
            raise InvalidInput(
                f"the options pickle to {len(recipe):,} bytes, and a named cluster can be "
                f"restarted from at most {_MAX_INLINE_BYTES:,}; {_USE_SETUP}"
            )
        return recipe
