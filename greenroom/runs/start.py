"""These functions take a prompt from its caller to a run that is recorded and at work."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from greenroom.base.errors import Conflict, InvalidInput, NotFound, Refused, StoreError
from greenroom.base.frozen import EMPTY, frozen_json
from greenroom.base.ids import new_id
from greenroom.base.results import RunResult
from greenroom.base.scope import DEFAULT_TENANT, Scope
from greenroom.llm.facts import MessageReceived, RunStarted
from greenroom.llm.guardrails import filter_request
from greenroom.models.messages import Message, Prompt
from greenroom.registry.definition import Definition
from greenroom.registry.lookup import unknown_agent
from greenroom.runs.handle import LocalRun, refuse_to_wait_on_itself
from greenroom.runs.manager import Runs
from greenroom.runs.options import RunOptions, check_options
from greenroom.runs.planner import Plan
from greenroom.store.records import RunInfo


async def result_or_cancel(starting: Awaitable[LocalRun[Any]]) -> RunResult[Any]:
    """Wait for a run's result, and cancel the run if the wait is cancelled."""
    run = await starting
    try:
        return await run.result()
    except asyncio.CancelledError:
        if not run.outlives_caller and not run._runs.is_closed:
            with suppress(StoreError, Refused):  # Neither may take the place of a cancellation.
                await run.cancel()
        raise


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
    plan = _plan(runs, agent, prompt, output_type, options)
    if middleware := runs.services.middleware:
        plan = replace(plan, request=await filter_request(middleware, plan.request, plan.scope))
    if is_awaited:
        refuse_to_wait_on_itself(runs, plan.info, by_session=True)
    if options.get("when_busy") == "steer" and plan.info.session is not None:
        run = await _start_or_steer(runs, plan, plan.info.session, buffered=not is_awaited)
        run.outlives_caller = True
        return run
    queue = options.get("when_busy") != "reject"
    return LocalRun(runs, *await runs.begin(plan, buffered=not is_awaited, queue=queue))


def _plan(
    runs: Runs, agent: str | Definition, prompt: Prompt, output_type: Any, options: RunOptions
) -> Plan:
    """Check a request, and put it as names that can be recorded."""
    check_options(options)
    planner, services = runs.planner, runs.services
    message, metadata = Message.user(prompt), options.get("metadata")
    own = list(options.get("definitions") or ())
    if isinstance(agent, Definition):
        own.append(agent)
        agent = agent.name
    scope = Scope(
        options.get("tenant", DEFAULT_TENANT),
        options.get("session"),
        new_id("run"),
        frozen_json("metadata", metadata) if metadata else EMPTY,
    )
    listed, workspace = options.get("tools"), options.get("workspace")
    ceiling = None if listed is None else tuple(str(getattr(t, "name", t)) for t in listed)
    resolver = planner.resolver(scope, own, workspace, ceiling)
    if not isinstance(agent, str) or agent not in resolver.definitions:
        raise unknown_agent(agent, resolver.definitions)
    for problem in resolver.environment.rules.settings.errors:
        raise InvalidInput(f"the workspace's restrictions cannot be read: {problem}")
    reach = resolver.reach(agent)
    for name in reach[0].definition.handoffs:
        if name not in resolver.definitions:
            raise unknown_agent(name, resolver.definitions)
    kept = {each.name: each for each in [*(toolset.definition for toolset in reach), *own]}
    typed = planner.output_type(output_type)
    pool: Any = getattr(options.get("pool"), "name", options.get("pool"))
    if pool is not None and pool not in services.pools:
        raise NotFound(f"this runtime has no pool named {pool!r:.60}")
    budget, trace = options.get("budget"), services.trace_source
    request = RunStarted(
        agent=agent,
        prompt=message,
        definitions=tuple(kept.values()),
        budget=planner.budget if budget is None else budget.over(planner.budget),
        history=tuple(options.get("history") or ()),
        model=options.get("model"),
        endpoints=tuple(options.get("endpoints") or ()),
        settings=options.get("settings"),
        workspace=workspace,
        tools=ceiling,
        output_type=typed.key if typed else None,
        pool=pool,
        session=scope.session,
        remember=options.get("remember") is not False,
        trace=frozen_json("trace headers", trace()) if trace else EMPTY,
    )
    now = runs.system.clock.now()
    info = RunInfo(
        id=str(scope.run_id),
        tenant=scope.tenant,
        agent=agent,
        status="running" if scope.session is None else "queued",
        created_at=now,
        updated_at=now,
        session=scope.session,
        metadata=scope.metadata,
        idempotency_key=options.get("idempotency_key"),
        requires=planner.requirements(request, resolver),
    )
    return Plan(info, request, resolver, typed)


async def _start_or_steer(runs: Runs, plan: Plan, session: str, *, buffered: bool) -> LocalRun[Any]:
    """Send the prompt to the session's run at work, or else start a run with it."""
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
