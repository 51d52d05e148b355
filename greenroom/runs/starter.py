"""These are the steps of `run` and `start`, which a runtime and a group both offer."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from greenroom.base.errors import Refused, StoreError
from greenroom.base.results import RunResult
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.llm.guardrails import filter_request
from greenroom.models.messages import Prompt
from greenroom.registry.definition import Definition
from greenroom.runs.handle import LocalRun, Run, refuse_to_wait_on_itself
from greenroom.runs.manager import Runs
from greenroom.runs.options import RunOptions


async def start_run(
    runs: Runs,
    agent: str | Definition,
    prompt: Prompt,
    output_type: Any,
    options: RunOptions,
    *,
    is_awaited: bool = False,
) -> LocalRun[Any]:
    """Check a request, record it and set to work. Nobody streams a run that `is_awaited`."""
    runs.check_open()
    await runs.admission.wait(str(options.get("tenant", DEFAULT_TENANT)))
    plan = runs.planner.plan(agent, prompt, output_type, options)
    if runs.middleware:
        request = await filter_request(runs.middleware, plan.request, plan.scope)
        plan = replace(plan, request=request)
    if is_awaited:
        refuse_to_wait_on_itself(runs, plan.info, by_session=True)
    queue = options.get("when_busy") != "reject"
    return LocalRun(runs, *await runs.begin(plan, buffered=not is_awaited, queue=queue))


async def result_or_cancel(runs: Runs, starting: Awaitable[Run[Any]]) -> RunResult[Any]:
    """Wait for a run's result, and cancel the run if the wait is cancelled."""
    run = await starting
    try:
        return await run.result()
    except asyncio.CancelledError:
        # Whoever has its idempotency key may come back for it.
        if isinstance(run, LocalRun) and run._info.idempotency_key is None and not runs.is_closed:
            with suppress(StoreError, Refused):  # Neither may take the place of a cancellation.
                await run.cancel()
        raise
