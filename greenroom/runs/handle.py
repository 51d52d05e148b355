"""The handle of a run."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeGuard, TypeVar

from pydantic_core import to_json

from greenroom.base.errors import InvalidInput, Refused, WouldDeadlock
from greenroom.base.results import Pause, RunResult
from greenroom.base.scope import check_name
from greenroom.llm.answers import Answer, answer_fact
from greenroom.llm.facts import Entry, RunStarted
from greenroom.llm.tool_calls import calling_scopes
from greenroom.runs.manager import Runs, Stint
from greenroom.runs.stream import Follower
from greenroom.signals.signal import Signal
from greenroom.store.records import FINAL, Lease, RunInfo
from greenroom.tools.tool import ToolError

T = TypeVar("T")


class Run(Generic[T]):
    """Works from any loop, and whichever process is doing the run. Dropping it cancels nothing."""

    def __init__(self, runs: Runs, info: RunInfo, stint: Stint | None = None) -> None:
        self._runs = runs
        self._home = runs.system.home
        self._info = info
        self._stint = stint

    def __repr__(self) -> str:
        return f"<Run {self.id!r} of {self._info.agent!r}>"

    @property
    def id(self) -> str:
        return self._info.id

    @property
    def tenant(self) -> str:
        return self._info.tenant

    async def result(self) -> RunResult[T]:
        """Wait until the run ends, or has to wait for a person."""
        refuse_to_wait_on_itself(self._runs, self._info, by_session=False)
        return await self._home.run(self._result())

    def signals(self, after: int = 0) -> AsyncIterator[Signal]:
        """The whole tree's signals until it ends or waits, from the one after sequence `after`."""
        if type(after) is not int or not 0 <= after < 2**63:
            raise InvalidInput(f"after must be a signal's sequence number, not {after!r:.60}")
        return Follower(self._runs, Lease(self.id, self.tenant), self._stint, after).signals()

    async def cancel(self) -> RunResult[T]:
        """Stop the whole tree, and return when it has ended. An ended run stays as it was."""
        return await self._home.run(self._cancel())

    async def answer(
        self, pause_id: str, answer: Answer, *, by: str | None = None, message_id: str | None = None
    ) -> None:
        """Give a question its text, or an approval `Approve()`. `Deny(reason)` suits both.

        A runtime with `resume=False`, or that lacks what the run needs, only records it.
        """
        await self._home.run(self._answer(pause_id, answer, by, message_id))

    async def resume(self) -> RunResult[T]:
        """Like `result`, but continue the run here if its owner is gone, once its lease ends."""
        return await self._home.run(self._resume())

    async def info(self) -> RunInfo:
        return await self._home.run(self._runs.store.get(self.tenant, self.id))

    async def entries(self, after: int = 0) -> Sequence[Entry]:
        """The facts recorded so far."""
        return await self._home.run(self._runs.store.entries(self.tenant, self.id, after))

    async def _resume(self) -> RunResult[T]:
        if (info := await self.info()).result is None and (lacks := self._runs.planner.lacks(info)):
            raise Refused(f"run {self.id} needs what this runtime lacks: {', '.join(lacks)}")
        return await self._result(claim=True)

    async def _result(self, *, claim: bool = False) -> RunResult[T]:
        runs = self._runs
        while True:
            change = runs.changes.watch(self.id)
            if (result := await self._own_result()) is not None:
                return self._typed(result)
            runs.check_open()
            info = await runs.store.get(self.tenant, self.id)
            if info.result is not None:
                return self._typed(info.result)
            if not (claim and await runs.claim(info)):
                await runs.changes.wait(change, runs.store.poll_interval)

    async def _own_result(self) -> RunResult[Any] | None:
        """The result of this process's work on the run, if that is still the latest."""
        stint = self._stint = self._runs.stints.get(self.id, self._stint)
        if stint is None:
            return None
        if not stint.ended.done():
            return await asyncio.shield(stint.ended)
        result = stint.ended.result()
        is_recorded = result is not None and stint.feed.error is None and result.status in FINAL
        return result if is_recorded or self._runs.is_closed else None

    async def _cancel(self) -> RunResult[T]:
        runs = self._runs
        if (driver := runs.drivers.get(self.id)) is not None:
            driver.stop()
        if _has_ended(result := await self._own_result()):
            return self._typed(result)
        while True:
            runs.check_open()
            await runs.store.request_cancel(self.tenant, self.id)
            result = await self._result(claim=True)  # Ending a run takes none of its tools.
            if result.status != "waiting":
                return result

    async def _answer(
        self, pause_id: str, answer: Answer, by: str | None, message_id: str | None
    ) -> None:
        runs = self._runs
        runs.check_open()
        check_name("a pause's id", pause_id)
        for what, name in (("by", by), ("message_id", message_id)):
            if name is not None:
                check_name(what, name)
        pause = await runs.store.get_pause(self.tenant, self.id, pause_id)
        fact = replace(answer_fact(pause, answer, by), message_id=message_id)
        if fact.arguments is not None:
            await self._check_arguments(pause, to_json(fact.arguments).decode())
        await runs.store.answer(self.tenant, self.id, fact)
        runs.changes.notify(self.id)
        if (stint := runs.stints.get(self.id)) is not None:
            # It may be about to wait, having last looked for answers just before this one.
            stint.ended.add_done_callback(lambda _: runs.wake_keeper())
        elif runs.resumes and not runs.planner.lacks(self._info):
            self._stint = await runs.claim(self._info) or self._stint

    async def _check_arguments(self, pause: Pause, arguments: str) -> None:
        """A process that lacks the tool cannot, and leaves it to the one that calls it."""
        request = (await self.entries())[0].fact
        assert isinstance(request, RunStarted)
        tools = self._runs.planner.recall(self._info, request).catalogue.shelf.tools
        try:
            if pause.tool in tools:
                tools[pause.tool].parse(arguments)
        except ToolError as error:
            raise InvalidInput(str(error)) from None

    def _typed(self, result: RunResult[Any]) -> RunResult[T]:
        if result.status == "completed" and (
            typed := self._runs.planner.output_type_of(self._info)
        ):
            return replace(result, output=typed.convert(result.output))
        return result


def _has_ended(result: RunResult[Any] | None) -> TypeGuard[RunResult[Any]]:
    """Not if it waits, or if this process only stopped working on it."""
    if result is None or result.status == "waiting":
        return False
    return result.error is None or result.error.kind not in ("store", "interrupted")


def refuse_to_wait_on_itself(runs: Runs, awaited: RunInfo, *, by_session: bool) -> None:
    for scope in calling_scopes.get():
        shares_session = (scope.tenant, scope.session or "") == (awaited.tenant, awaited.session)
        is_behind = shares_session and (by_session or awaited.id in runs.drivers)
        if scope.run_id in runs.drivers and (scope.run_id == awaited.id or is_behind):
            raise WouldDeadlock(
                f"a tool of run {scope.run_id} cannot wait for that run, or for another in its "
                "session; use a different session, or start() without waiting"
            )
