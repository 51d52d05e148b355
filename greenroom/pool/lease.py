"""A lease holds a worker for the length of a block."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from greenroom.actors.exits import AgentDied
from greenroom.base.errors import GreenroomError, InvalidInput
from greenroom.base.results import RunResult
from greenroom.base.runner import Runner
from greenroom.pool.actions import Allocate, Ask, Claim, Watch, Withdraw
from greenroom.pool.roles import Role


class LeaseEnded(GreenroomError):
    """The worker was taken back, or its block has ended, so its work was cancelled."""


class Worker:
    """A worker is what `pool.lease()` gives. It remembers the prompts of that lease only.

    async with pool.lease(role="planner") as worker:
        result = await worker.run("Plan a wish list.")
    """

    def __init__(self, role: Role, claim: Claim, runner: Runner) -> None:
        self.name = ""
        self.role = role
        self._claim = claim
        self._runner = runner
        self._ended = False
        self._runs: set[asyncio.Timeout] = set()

    def __repr__(self) -> str:
        return f"<Worker {self.name!r} as {self.role.name!r}>"

    async def run(self, prompt: Any, **options: Any) -> RunResult[Any]:
        """Put a prompt to the worker's role. The options are those of `Runtime.run`."""
        if given := options.keys() & {"pool", "tenant"}:
            raise InvalidInput(f"the lease decides a worker's {min(given)}; leave it out here")
        options = {
            "session": self._claim.ticket,
            **options,
            "tenant": self._claim.tenant,
            "definitions": [*(options.get("definitions") or ()), self.role.definition],
        }
        guard = asyncio.timeout(None)
        if not self._ended:
            try:
                async with guard:
                    self._runs.add(guard)
                    return await self._runner.run(self.role.name, prompt, **options)
            except TimeoutError:
                if not guard.expired():
                    raise
            finally:
                self._runs.discard(guard)
        raise LeaseEnded(f"worker {self.name!r} was released; take a new lease")

    def _end(self) -> None:
        self._ended = True
        while self._runs:
            self._runs.pop().reschedule(0)


@asynccontextmanager
async def leased(ask: Ask, request: Allocate, role: Role, runner: Runner) -> AsyncIterator[Worker]:
    worker = Worker(role, request.claim, runner)
    async with holding(ask, request, worker._end) as worker.name:
        try:
            yield worker
        finally:
            worker._end()


@asynccontextmanager
async def holding(ask: Ask, request: Allocate, revoke: Callable[[], None]) -> AsyncIterator[str]:
    """Give the name of one worker, and call `revoke` if it is taken back before the block ends."""
    [name] = await allocate(ask, request)
    ticket = request.claim.ticket
    # The manager may be in another process, so the news comes as the answer to a question.
    watching = asyncio.create_task(_watch(ask, ticket, revoke))
    try:
        yield name
    finally:
        watching.cancel()
        await _withdraw(ask, ticket)


async def allocate(ask: Ask, request: Allocate) -> list[str]:
    try:
        return list(await ask(request))
    except asyncio.CancelledError:
        # The answer may be on its way, with workers that nobody would ever release.
        await _withdraw(ask, request.claim.ticket)
        raise


async def _watch(ask: Ask, ticket: str, revoke: Callable[[], None]) -> None:
    # A runtime that shuts down leaves its runs to be resumed, so that must not cancel them.
    with suppress(AgentDied):
        await ask(Watch(ticket=ticket))
        revoke()


async def _withdraw(ask: Ask, ticket: str) -> None:
    with suppress(AgentDied):
        await ask(Withdraw(ticket=ticket))
