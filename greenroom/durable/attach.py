"""A durable agent's `RunAgent` finds the same run however often it is carried out."""

import asyncio
from collections.abc import Callable
from typing import Any

from greenroom.base.errors import Refused, StoreError
from greenroom.base.results import RunResult
from greenroom.directives.builtin import RunAgent
from greenroom.runs.handle import LocalRun, Run
from greenroom.runs.manager import Runs
from greenroom.runs.options import RunOptions
from greenroom.runs.start import start_run
from greenroom.store.records import FINAL

_SECONDS_AFTER_A_FAILURE = 5.0


class AttachedRuns:
    """These are the runs that one durable agent waits for."""

    def __init__(self, runs: Runs, tenant: str, is_abandoned: Callable[[], bool]) -> None:
        self._runs, self._tenant, self._is_abandoned = runs, tenant, is_abandoned
        self.paused: dict[str, str] = {}
        """By directive's key, the runs in flight that have had to wait for a person."""

    async def join(self, directive: RunAgent, key: str) -> Any:
        while True:
            try:
                result = await self._await_run(directive, key)
            except StoreError:  # The run may well exist, so this is no failure of the directive.
                await self._runs.system.clock.sleep(_SECONDS_AFTER_A_FAILURE)
            else:
                return result if directive.then is None else directive.then(result)

    async def _await_run(self, directive: RunAgent, key: str) -> RunResult[Any]:
        # Apart, because an agent that is woken only to stop must still find its run to cancel it.
        finding = self._runs.system.start_task(self._find(directive, key))
        try:
            return await self._final_result(await asyncio.shield(finding), key)
        except asyncio.CancelledError:
            if self._is_abandoned():
                await (await finding).cancel()
            raise
        finally:
            finding.cancel()
            self.paused.pop(key, None)

    async def _find(self, directive: RunAgent, key: str) -> Run[Any]:
        options = RunOptions(
            tenant=self._tenant,
            session=directive.session,
            budget=directive.budget,
            metadata=directive.metadata,
            idempotency_key=key,
        )
        request = directive.agent, directive.prompt, directive.output_type, options
        try:
            return await start_run(self._runs, *request, is_awaited=True)
        except Refused:
            # A run keeps its definition, so it may exist though it could not be started here.
            if (info := await self._runs.store.find_by_key(self._tenant, key)) is None:
                raise
            return LocalRun(self._runs, info)

    async def _final_result(self, run: Run[Any], key: str) -> RunResult[Any]:
        """Only the store says that a run has ended. `result` also returns if it waits."""
        runs = self._runs
        while True:
            await run.result()
            change = runs.changes.watch(run.id)
            if (status := (await run.info()).status) in FINAL:
                return await run.result()
            if status == "waiting":
                self.paused[key] = run.id
            await runs.wait_for_change(run.id, change)
