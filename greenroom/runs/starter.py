"""`run` and `start`, which a runtime and a group both offer."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar, Unpack, overload

from greenroom.base.errors import Refused, StoreError
from greenroom.base.results import RunResult
from greenroom.models.messages import Prompt
from greenroom.registry.definition import Definition
from greenroom.runs.handle import Run, refuse_to_wait_on_itself
from greenroom.runs.manager import Runs
from greenroom.runs.options import RunOptions
from greenroom.runs.planner import Plan

T = TypeVar("T")


class Starter:
    _runs: Runs

    @overload
    async def run(
        self, agent: str | Definition, prompt: Prompt, **options: Unpack[RunOptions]
    ) -> RunResult[str]: ...
    @overload
    async def run(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: type[T],
        **options: Unpack[RunOptions],
    ) -> RunResult[T]: ...
    async def run(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[Any]:
        """Put a prompt to an agent, and wait. Cancelling this call cancels the run."""
        return await self._on_the_loop(self._run(agent, prompt, output_type, options))

    @overload
    async def start(
        self, agent: str | Definition, prompt: Prompt, **options: Unpack[RunOptions]
    ) -> Run[str]: ...
    @overload
    async def start(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: type[T],
        **options: Unpack[RunOptions],
    ) -> Run[T]: ...
    async def start(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: Any = None,
        **options: Unpack[RunOptions],
    ) -> Run[Any]:
        """Like `run`, but return as soon as the run is recorded, and stream its replies."""
        return await self._on_the_loop(self._start(agent, prompt, output_type, options))

    def _on_the_loop(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return self._runs.system.home.run(work)

    async def _start(
        self, agent: str | Definition, prompt: Prompt, output_type: Any, options: RunOptions
    ) -> Run[Any]:
        await self._runs.pace()
        plan = self._runs.planner.plan(agent, prompt, output_type, options)
        return await self._begin(plan, options, buffered=True)

    async def _run(
        self, agent: str | Definition, prompt: Prompt, output_type: Any, options: RunOptions
    ) -> RunResult[Any]:
        await self._runs.pace()
        plan = self._runs.planner.plan(agent, prompt, output_type, options)
        refuse_to_wait_on_itself(self._runs, plan.info, by_session=True)
        run = await self._begin(plan, options, buffered=False)
        try:
            return await run.result()
        except asyncio.CancelledError:
            # Whoever has its idempotency key may come back for it.
            if plan.info.idempotency_key is None and not self._runs.is_closed:
                with suppress(StoreError, Refused):  # Neither may take the place of a cancellation.
                    await run.cancel()
            raise

    async def _begin(self, plan: Plan, options: RunOptions, *, buffered: bool) -> Run[Any]:
        queue = options.get("when_busy") != "reject"
        return Run(self._runs, *await self._runs.begin(plan, buffered=buffered, queue=queue))
