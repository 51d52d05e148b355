"""`Run` is the handle of a run, and `LocalRun` is the one that a `Runtime` gives."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Generic, TypeGuard, TypeVar

from pydantic import Field
from pydantic_core import to_json

from greenroom.base.budget import Budget
from greenroom.base.checks import check
from greenroom.base.errors import (
    Conflict,
    InvalidInput,
    NotFound,
    Refused,
    StoreError,
    WouldDeadlock,
)
from greenroom.base.ids import new_id
from greenroom.base.loop import on_the_loop
from greenroom.base.results import Pause, RunResult
from greenroom.base.scope import check_name, check_optional_names
from greenroom.llm.answers import Answer, answer_fact
from greenroom.llm.facts import (
    ConversationFinished,
    ConversationStarted,
    Entry,
    MessageReceived,
    RunStarted,
)
from greenroom.llm.guardrails import filter_message, filter_text
from greenroom.llm.tool_calls import calling_scopes
from greenroom.models.messages import Message, Prompt
from greenroom.runs.manager import RunAttempt, Runs
from greenroom.runs.retry import plan_retry
from greenroom.runs.stream import SignalReader
from greenroom.signals.signal import Signal
from greenroom.store.records import FINAL, Lease, RunInfo
from greenroom.tools.tool import ToolError

T = TypeVar("T")
_Sequence = Annotated[int, Field(ge=0, lt=2**63)]


class Run(ABC, Generic[T]):
    """This is the handle of a run, from `Runtime.start` or `get_run`.

        run = await rt.start("clerk", "Where is order 7?")
        async for signal in run.signals():
            print(signal.type)
        result = await run.result()

    It works from any loop, whichever process is doing the run. Dropping it cancels nothing.
    """

    def __init__(self, id: str, tenant: str) -> None:
        self.id, self.tenant = id, tenant

    @abstractmethod
    async def result(self) -> RunResult[T]:
        """Wait until the run ends, or has to wait for a person."""

    def signals(self, after: int = 0) -> AsyncIterator[Signal]:
        """Read the whole tree's signals past sequence `after`, until it ends or waits."""
        check(_Sequence, after=after)
        return self._signals(after)

    @abstractmethod
    async def cancel(self) -> RunResult[T]:
        """Stop the whole tree, and return when it has ended. An ended run stays as it was."""

    @abstractmethod
    async def answer(
        self, pause_id: str, answer: Answer, *, by: str | None = None, message_id: str | None = None
    ) -> None:
        """Give a question its text, or an approval `Approve()`. `Deny(reason)` suits both.

        A runtime with `resume=False`, or that lacks what the run needs, only records it.
        """

    @abstractmethod
    async def send(
        self,
        message: Prompt,
        *,
        agent_path: str | None = None,
        by: str | None = None,
        message_id: str | None = None,
    ) -> str:
        """Store a message, which the agent reads before its next request. Returns its id.

        `agent_path` reaches a sub-agent. Sending a `message_id` again does nothing. It raises
        `Conflict` if the run, or that sub-agent, has ended.
        """

    @abstractmethod
    async def retry(self, *, budget: Budget | None = None) -> "Run[T]":
        """Start a run that continues this failed one from its last good step.

        No finished tool or sub-agent is repeated. What was spent still counts, so give a larger
        `budget` if that was the cause. Calling it again gives the same run.
        """

    @abstractmethod
    async def resume(self) -> RunResult[T]:
        """Like `result`, but continue the run here if its owner is gone, once its lease ends."""

    @abstractmethod
    async def info(self) -> RunInfo:
        """Read the run's status, and its result if it has one."""

    @abstractmethod
    async def entries(self, after: int = 0) -> Sequence[Entry]:
        """Read the facts that are recorded so far."""

    @abstractmethod
    def _signals(self, after: int) -> AsyncIterator[Signal]: ...


class LocalRun(Run[T]):
    """This handle works through the runtime in this process."""

    def __init__(self, runs: Runs, info: RunInfo, attempt: RunAttempt | None = None) -> None:
        super().__init__(info.id, info.tenant)
        self._runs, self._home = runs, runs.system.home
        self._info = info if info.result is None else replace(info, result=None)  # It may be long.
        self._attempt = attempt
        self.outlives_caller = info.idempotency_key is not None
        """Whether others may come for it, so that a caller who leaves must not cancel it."""

    def __repr__(self) -> str:
        return f"<Run {self.id!r} of {self._info.agent!r}>"

    async def result(self) -> RunResult[T]:
        refuse_to_wait_on_itself(self._runs, self._info, by_session=False)
        return await self._home.run(self._result())

    @on_the_loop
    async def send(
        self,
        message: Prompt,
        *,
        agent_path: str | None = None,
        by: str | None = None,
        message_id: str | None = None,
    ) -> str:
        check_optional_names(by=by, message_id=message_id)
        check(str | None, agent_path=agent_path)
        middleware = self._runs.services.middleware
        kept = await filter_message(middleware, Message.user(message), self._info.scope)
        fact = MessageReceived(message_id or new_id("message"), kept, by)
        await self.deliver(fact, agent_path)
        return fact.id

    async def info(self) -> RunInfo:
        return await self._home.run(self._runs.store.get(self.tenant, self.id))

    def _signals(self, after: int) -> AsyncIterator[Signal]:
        return SignalReader(self._runs, Lease(self.id, self.tenant), self._attempt, after).signals()

    @on_the_loop
    async def entries(self, after: int = 0) -> Sequence[Entry]:
        return await self._runs.entry_reader(self.tenant, self.id).read(after)

    @on_the_loop
    async def resume(self) -> RunResult[T]:
        info = await self.info()
        if info.result is None and (lacks := self._runs.planner.lacks(info.requires)):
            raise Refused(f"run {self.id} needs what this runtime lacks: {', '.join(lacks)}")
        return await self._result(claim=True)

    async def _result(self, *, claim: bool = False) -> RunResult[T]:
        runs = self._runs
        while True:
            if (result := await self._own_result()) is not None:
                return self._typed(result)
            change = runs.changes.watch(self.id)
            runs.check_open()
            info = await runs.store.get(self.tenant, self.id)
            if info.result is not None:
                return self._typed(info.result)
            if not (claim and await runs.claim(info)):
                await runs.wait_for_change(self.id, change)

    async def _own_result(self) -> RunResult[Any] | None:
        """The result of this process's work on the run, if that is still the latest."""
        attempt = self._attempt = self._runs.attempts.get(self.id, self._attempt)
        if attempt is None:
            return None
        if not attempt.ended.done():
            return await asyncio.shield(attempt.ended)
        result = attempt.ended.result()
        is_recorded = (
            result is not None and attempt.journal.error is None and result.status in FINAL
        )
        return result if is_recorded or self._runs.is_closed else None

    @on_the_loop
    async def cancel(self) -> RunResult[T]:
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

    @on_the_loop
    async def answer(
        self, pause_id: str, answer: Answer, *, by: str | None = None, message_id: str | None = None
    ) -> None:
        runs = self._runs
        runs.check_open()
        check_name("a pause's id", pause_id)
        check_optional_names(by=by, message_id=message_id)
        pause = await runs.store.get_pause(self.tenant, self.id, pause_id)
        fact = replace(answer_fact(pause, answer, by), message_id=message_id)
        if fact.text:
            text = await filter_text(runs.services.middleware, fact.text, self._info.scope)
            fact = replace(fact, text=text)
        if fact.arguments is not None:
            await self._check_arguments(pause, to_json(fact.arguments).decode())
        await runs.store.answer(self.tenant, self.id, fact)
        await self._wake()

    async def deliver(self, fact: MessageReceived, agent_path: str | None) -> None:
        """Store a message that middleware has filtered. Call it on the runtime's loop."""
        self._runs.check_open()
        if not fact.message.text.strip() and all(type(p) is str for p in fact.message.content):
            raise InvalidInput("the message is empty")
        if agent_path == self._info.agent:
            agent_path = None
        if agent_path is not None:
            _check_addressee(await self.entries(), agent_path, fact.id)
        await self._runs.store.send(self.tenant, self.id, agent_path, fact)
        await self._wake()

    @on_the_loop
    async def retry(self, *, budget: Budget | None = None) -> Run[T]:
        check(Budget | None, budget=budget)
        runs = self._runs
        runs.check_open()
        now = runs.system.clock.now()
        plan = await plan_retry(runs.planner, runs.store, await self.info(), budget, now)
        return LocalRun(runs, *await runs.begin(plan, buffered=True, queue=False))

    async def _wake(self) -> None:
        """Have the input that was just stored taken up, by this process if it can."""
        runs = self._runs
        runs.changes.notify(self.id)
        if (driver := runs.drivers.get(self.id)) is not None:
            if driver.has_settled:
                await asyncio.wait([runs.attempts[self.id].ended])
            else:
                driver.read_inbox()
        if (attempt := runs.attempts.get(self.id)) is not None:
            # It may be about to wait, having last looked for answers just before this one.
            attempt.ended.add_done_callback(lambda _: runs.wake_recovery())
        elif runs.resumes and not runs.planner.lacks(self._info.requires):
            with suppress(StoreError):  # The input is saved, so recovery will continue the run.
                self._attempt = await runs.claim(self._info) or self._attempt

    async def _check_arguments(self, pause: Pause, arguments: str) -> None:
        """A process that lacks the tool cannot, and leaves it to the one that calls it."""
        request = (await self.entries())[0].fact
        assert isinstance(request, RunStarted)
        tools = self._runs.planner.recall(self._info, request).resolver.snapshot.tools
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


def _check_addressee(entries: Sequence[Entry], agent_path: str, message_id: str) -> None:
    at_work: dict[str | None, bool] = {}
    for entry in entries:
        if isinstance(fact := entry.fact, ConversationStarted):
            at_work[entry.agent_path] = True
        elif isinstance(fact, ConversationFinished):
            at_work[entry.agent_path] = fact.handed_to is not None  # Its successor takes its mail.
        elif isinstance(fact, MessageReceived) and fact.id == message_id:
            return
    if agent_path not in at_work:
        paths = ", ".join(str(path) for path, is_open in at_work.items() if is_open) or "none"
        raise NotFound(f"this run has no agent at {agent_path!r:.80}. At work: {paths:.500}")
    if not at_work[agent_path]:
        raise Conflict(f"agent {agent_path!r} has ended, so it takes no message")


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
