"""These are the steps of `run` and `start`, which a runtime and a group both offer."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from greenroom.base.errors import Conflict, Refused, StoreError
from greenroom.base.ids import new_id
from greenroom.base.results import RunResult
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.llm.facts import MessageReceived
from greenroom.llm.guardrails import filter_request
from greenroom.models.messages import Prompt
from greenroom.registry.definition import Definition
from greenroom.runs.handle import LocalRun, Run, refuse_to_wait_on_itself
from greenroom.runs.manager import Runs
from greenroom.runs.options import RunOptions
from greenroom.runs.planner import Plan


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
    if options.get("when_busy") == "steer" and plan.info.session is not None:
        run = await _start_or_steer(runs, plan, plan.info.session, buffered=not is_awaited)
        run.outlives_caller = True
        return run
    queue = options.get("when_busy") != "reject"
    return LocalRun(runs, *await runs.begin(plan, buffered=not is_awaited, queue=queue))


async def _start_or_steer(runs: Runs, plan: Plan, session: str, *, buffered: bool) -> LocalRun[Any]:
    store, tenant, key = runs.store, plan.info.tenant, plan.info.idempotency_key
    if key is not None and (run_id := await store.run_with_message(tenant, session, key)):
        return LocalRun(runs, await store.get(tenant, run_id))
    with suppress(Conflict):
        return LocalRun(runs, *await runs.begin(plan, buffered=buffered, queue=False))
    for run_id, _ in (await store.first_in_sessions([(tenant, session)])).values():
        busy: LocalRun[Any] = LocalRun(runs, await store.get(tenant, run_id))
        with suppress(Conflict):  # It has just ended, so the prompt starts the next turn.
            await busy.deliver(MessageReceived(key or new_id("message"), plan.request.prompt), None)
            return busy
    return LocalRun(runs, *await runs.begin(plan, buffered=buffered, queue=True))


async def result_or_cancel(runs: Runs, starting: Awaitable[Run[Any]]) -> RunResult[Any]:
    """Wait for a run's result, and cancel the run if the wait is cancelled."""
    run = await starting
    try:
        return await run.result()
    except asyncio.CancelledError:
        if isinstance(run, LocalRun) and not run.outlives_caller and not runs.is_closed:
            with suppress(StoreError, Refused):  # Neither may take the place of a cancellation.
                await run.cancel()
        raise
