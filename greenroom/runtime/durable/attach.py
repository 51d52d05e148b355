"""A durable agent's `RunAgent`, which finds the same run however often it is carried out."""

import asyncio
from collections.abc import Callable
from typing import Any

from greenroom.base.errors import StoreError
from greenroom.base.results import RunResult
from greenroom.directives.builtin import RunAgent
from greenroom.runtime.options import RunOptions
from greenroom.runtime.run import Run
from greenroom.runtime.runs import Runs
from greenroom.store.records import FINAL

SECONDS_BETWEEN_LOOKS = 5.0
"""At a run that waits for a person, who may answer in another process."""


async def attach(
    runs: Runs, directive: RunAgent, tenant: str, key: str, is_abandoned: Callable[[], bool]
) -> Any:
    options = RunOptions(
        tenant=tenant,
        session=directive.session,
        budget=directive.budget,
        metadata=directive.metadata,
        idempotency_key=key,
    )
    while True:
        # Made anew each time, since a plan that failed to be recorded has used up its run id.
        plan = runs.planner.plan(directive.agent, directive.prompt, directive.output_type, options)
        try:
            run: Run[Any] = Run(runs, *await runs.begin(plan, buffered=False, queue=True))
            result = await _final_result(runs, run, is_abandoned)
        except StoreError:  # The run may well exist, so this is no failure of the directive.
            await runs.system.clock.sleep(SECONDS_BETWEEN_LOOKS)
        else:
            return result if directive.then is None else directive.then(result)


async def _final_result(
    runs: Runs, run: Run[Any], is_abandoned: Callable[[], bool]
) -> RunResult[Any]:
    """Only the store says that a run has ended. `result` also returns if it waits or is cut off."""
    try:
        while True:
            await run.result()
            change = runs.changes.watch(run.id)
            if (await run.info()).status in FINAL:
                return await run.result()
            await runs.changes.wait(change, runs.store.poll_interval and SECONDS_BETWEEN_LOOKS)
    except asyncio.CancelledError:
        if is_abandoned():
            await run.cancel()
        raise
