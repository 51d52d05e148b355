"""The actor system holds what all the actors of one runtime share."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from greenroom.base.clock import Clock
from greenroom.base.errors import NotFound
from greenroom.base.loop import RuntimeLoop
from greenroom.directives.builtin import Tell
from greenroom.directives.router import Router
from greenroom.signals.bus import Bus

T = TypeVar("T")


class ActorSystem:
    """The system holds one runtime's clock, loop, bus and router, and its running agents."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.home = RuntimeLoop()
        self.bus = Bus(self.home, clock)
        self.router = Router(self.bus)
        self.agents: dict[tuple[str, str], Any] = {}
        """The `AgentServer` of each running agent, by tenant and id."""
        self.tasks: set[asyncio.Task[Any]] = set()
        # Made once, since a task would otherwise keep one of each for as long as it lasts.
        self._forget_task, self._no_context = self.tasks.discard, Context()
        self.mail_lock = threading.Lock()
        """One lock serves every mailbox: it is held briefly, and idle agents stay small."""
        self.inline_steps = 0
        self.tell_durably: Callable[[Tell, Any], Awaitable[None] | None] | None = None
        """Set where there are durable agents. It gives `None` for a `Tell` to a plain one."""

    def start_task(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self.home.loop.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._forget_task, context=self._no_context)
        return task

    async def run_apart(self, work: Coroutine[Any, Any, None]) -> None:
        """Finish `work` even if it stops the caller, which may be a tool of a run that it ends."""
        await asyncio.shield(Context().run(self.start_task, work))

    def find(self, tenant: str, id: str) -> Any:
        try:
            return self.agents[tenant, id]
        except KeyError:
            raise NotFound(f"no agent with the id {id!r} is running") from None
