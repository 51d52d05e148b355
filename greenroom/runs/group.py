"""A group is a fan-out of runs that is written in code."""

from typing import Any, Self, Unpack

from greenroom.base.budget import Budget
from greenroom.base.checks import check
from greenroom.base.clock import Timer
from greenroom.base.errors import Refused
from greenroom.base.limiter import OverBudget
from greenroom.base.loop import on_the_loop
from greenroom.base.results import RunError, RunResult, Usage
from greenroom.llm.budgets import Meter, budget_error
from greenroom.llm.tree import CANCELLED
from greenroom.models.messages import Prompt
from greenroom.registry.definition import Definition
from greenroom.runs.handle import LocalRun, Run
from greenroom.runs.manager import Runs
from greenroom.runs.options import Output, RunOptions
from greenroom.runs.start import result_or_cancel, start_run


class RunGroup:
    """A group is a set of runs that share one budget and one cancel.

        async with rt.group(budget=Budget(tokens=50_000)) as group:
            runs = [await group.start("reviewer", path) for path in paths]

    Leaving the block waits for them or, on an exception, cancels them.
    """

    def __init__(self, runs: Runs, budget: Budget | None) -> None:
        check(Budget | None, budget=budget)
        self._runs, self._home = runs, runs.system.home
        self._meter = Meter("the group", budget, None)
        self._members: list[Run[Any]] = []
        self._deadline: Timer | None = None
        self._stop_reason: RunError | None = None
        self._is_open = False

    @property
    def usage(self) -> Usage:
        return self._meter.usage

    async def run(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: type[Output] | None = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[Output]:
        """Like `Runtime.run`, as a member of the group."""
        starting = self._start(agent, prompt, output_type, options, is_awaited=True)
        return await self._home.run(result_or_cancel(starting))

    async def start(
        self,
        agent: str | Definition,
        prompt: Prompt,
        *,
        output_type: type[Output] | None = None,
        **options: Unpack[RunOptions],
    ) -> Run[Output]:
        """Like `Runtime.start`, as a member of the group."""
        return await self._home.run(self._start(agent, prompt, output_type, options))

    @on_the_loop
    async def cancel(self) -> None:
        """Cancel every run of the group, those started later too."""
        self._stop(CANCELLED)
        for run in self._members:
            await run.cancel()

    @on_the_loop
    async def __aenter__(self) -> Self:
        self._is_open = True
        if (seconds := self._meter.budget.seconds) is not None:
            late = budget_error(OverBudget("the group", "seconds", seconds))
            self._deadline = self._runs.system.clock.call_later(seconds, lambda: self._stop(late))
        return self

    @on_the_loop
    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        has_waited = False
        try:
            if error is None:
                for run in self._members:
                    await run.result()
                has_waited = True
        finally:
            self._is_open = False
            if self._deadline is not None:
                self._deadline.cancel()
            for run in self._members:
                self._runs.group_meters.pop(run.id, None)
            if not has_waited and not self._runs.is_closed:
                await self.cancel()

    async def _start(self, *request: Any, is_awaited: bool = False) -> LocalRun[Any]:
        if not self._is_open:
            raise Refused("a group starts runs only inside `async with rt.group() as group:`")
        run = await start_run(self._runs, *request, is_awaited=is_awaited)
        # Its driver has yet to take its first step, so nothing has been spent.
        self._runs.group_meters[run.id] = self._meter
        self._members.append(run)
        if self._stop_reason is not None and (driver := self._runs.drivers.get(run.id)):
            driver.stop(self._stop_reason)
        return run

    def _stop(self, reason: RunError) -> None:
        self._stop_reason = self._stop_reason or reason
        for run in self._members:
            if (driver := self._runs.drivers.get(run.id)) is not None:
                driver.stop(self._stop_reason)
