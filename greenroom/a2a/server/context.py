"""A `RequestContext` holds a request's caller, and finds the tasks that they may see."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any

from a2a.utils import errors

from greenroom import InvalidInput, NotFound, Run, RunInfo, Runtime
from greenroom.a2a.parts import digest
from greenroom.base.changes import ChangeNotifier, SharedPoll
from greenroom.teams.org.files import ArtifactSource
from greenroom.web import Caller
from greenroom.web.errors import ApiError
from greenroom.web.limits import LimitCounters
from greenroom.web.ownership import owner_of
from greenroom.web.streams import RECHECK_SECONDS

CONTEXT_ID, MESSAGE_ID = "a2a_context_id", "a2a_message_id"
"""The keys of a run's metadata that make it a task."""

_POLL_SECONDS = 1.0


@dataclass(frozen=True, slots=True, kw_only=True)
class ServedAgent:
    """This is the agent that a router serves, with the router's options."""

    runtime: Runtime
    agent: str
    artifacts: ArtifactSource
    pool: str | None
    deduplicate: bool
    counters: LimitCounters
    pauses: SharedPoll[tuple[str, str]]
    """It finds, by tenant and run, the tasks whose pauses another process has closed."""


@dataclass(slots=True)
class RequestContext:
    """The context of a request is its caller and the agent that is served."""

    served: ServedAgent
    caller: Caller
    base_url: str
    exit_stack: AsyncExitStack
    refusal: ApiError | None = None
    """An error that A2A has no code for, and that goes out as an HTTP status instead."""
    _checked_at: float = -math.inf

    def count_stream(self) -> None:
        self.exit_stack.enter_context(self.served.counters.open_stream(self.caller.organization))

    async def is_still_valid(self) -> bool:
        """Whether a stream may go on. The credentials are checked every few seconds."""
        now, check = self.served.runtime.clock.now(), self.caller.is_still_valid
        if check is not None and now - self._checked_at >= RECHECK_SECONDS:
            if not await check():
                return False
            self._checked_at = now
        return True

    def own(self, *names: str) -> str:
        """A session or idempotency key that no other user, role or part of the host can share."""
        return f"a2a:{digest(self.caller.user, self.caller.role, self.served.agent, *names)}"

    def may_see(self, info: RunInfo) -> bool:
        is_task = info.agent == self.served.agent and CONTEXT_ID in info.metadata
        return is_task and (self.caller.is_admin or owner_of(info) == self.caller.user)

    async def find(self, task_id: str) -> tuple[Run[Any], RunInfo]:
        with suppress(NotFound, InvalidInput):
            run = await self.served.runtime.get_run(task_id, tenant=self.caller.organization)
            if self.may_see(info := await run.info()):
                return run, info
        raise errors.TaskNotFoundError(f"there is no task {task_id!r:.60}")


def poll_of_pauses(runtime: Runtime) -> SharedPoll[tuple[str, str]]:
    async def open_pauses(runs: Sequence[tuple[str, str]]) -> Mapping[tuple[str, str], object]:
        found: dict[tuple[str, str], list[str]] = {run: [] for run in runs}
        for tenant in {tenant for tenant, _ in runs}:
            for pause in await runtime.list_pauses(tenant=tenant):
                found.get((tenant, pause.run_id), []).append(pause.id)
        # A task with none is about to move, so it is left out, and woken at each poll.
        return {run: ids for run, ids in found.items() if ids}

    return SharedPoll(ChangeNotifier(runtime.clock), lambda: _POLL_SECONDS, open_pauses)
