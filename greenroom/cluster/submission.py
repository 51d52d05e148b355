"""A submission asks a shard for a run, in a way that is safe to repeat if the shard is lost."""

import asyncio
import secrets
import weakref
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from greenroom import GreenroomError, Pool, Run, RunResult, Runtime, Scope, Tool
from greenroom.cluster.fleet import Fleet
from greenroom.cluster.link import Link
from greenroom.cluster.run import ClusterRun
from greenroom.cluster.shard import RunRequest

T = TypeVar("T")

DEFAULT_TENANT = Scope().tenant


def or_new_key(idempotency_key: str | None) -> str:
    return f"cluster_{secrets.token_hex(12)}" if idempotency_key is None else idempotency_key


class Submission:
    """This is one call of `run` or `start`. Its options become names, which the shard checks."""

    def __init__(self, fleet: Fleet, agent: Any, prompt: Any, given: Mapping[str, Any]) -> None:
        options = {**given, "idempotency_key": or_new_key(given.get("idempotency_key"))}
        if isinstance(pool := options.get("pool"), Pool):
            options["pool"] = pool.name
        if isinstance(tools := options.get("tools"), list | tuple):
            options["tools"] = [each.name if isinstance(each, Tool) else each for each in tools]
        tenant = options.get("tenant", DEFAULT_TENANT)
        self._key = tenant, options.get("session") or options["idempotency_key"]
        self._fleet, self._request = fleet, RunRequest(agent, prompt, options)
        self._outlives_caller = (
            given.get("idempotency_key") is not None or given.get("when_busy") == "steer"
        )
        self._was_sent = False

    async def run(self) -> RunResult[Any]:
        return cast(RunResult[Any], await self._send(lambda link: link.call("run", self._request)))

    async def start(self, runtime: Runtime) -> Run[Any]:
        return await self._send(partial(self._start, runtime))

    async def _start(self, runtime: Runtime, link: Link) -> Run[Any]:
        call = link.begin("start", self._request)
        try:
            run_id = await call.first_item()
        except asyncio.CancelledError:
            call.cancel()
            raise
        run: Run[Any] = ClusterRun(runtime, self._fleet, self._key, run_id)
        # The shard keeps the run's buffer of signals for as long as this handle lives.
        weakref.finalize(run, self._fleet.call_soon, call.cancel)
        return run

    async def _send(self, request: Callable[[Link], Awaitable[T]]) -> T:
        def attempt(link: Link) -> Awaitable[T]:
            self._was_sent = True
            return request(link)

        try:
            return await self._fleet.retrying(self._key, attempt)
        except asyncio.CancelledError:
            # Nobody else can come for a run that has no key of the caller's, and was not steered.
            if self._was_sent and not self._outlives_caller:
                with suppress(GreenroomError):
                    await self._fleet.call(self._key, "abandon", self._request)
            raise
