"""This module lets a supervisor have a stock `pykka.ThreadingActor` as a child."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pykka

from greenroom.actors.actor import Supervisor
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.mailbox import Phase
from greenroom.actors.system import ActorSystem
from greenroom.base.errors import InvalidInput, Refused, summarise
from greenroom.base.log import logger


class ThreadChild:
    """This is a supervised thread. Each restart is a new actor, with a new thread and inbox."""

    shutdown_timeout = 5.0
    supervisor: Supervisor | None = None

    def __init__(
        self,
        system: ActorSystem,
        id: str,
        actor_class: type[pykka.ThreadingActor],
        args: tuple[Any, ...],
    ) -> None:
        if not (isinstance(actor_class, type) and issubclass(actor_class, pykka.ThreadingActor)):
            raise InvalidInput(f"expected a subclass of pykka.ThreadingActor, not {actor_class!r}")
        self.system = system
        self.id = id
        self.name = actor_class.__name__
        self.phase: Phase = "running"
        self.started: ActorFuture[None] = ActorFuture(system.home)
        self.ended: ActorFuture[Exit] = ActorFuture(system.home)
        self.report_exit: Callable[[Exit], None] | None = None
        self._actor_class = _reporting(actor_class, self)
        self._args = args

    def begin(self) -> None:
        self.actor_ref: pykka.ActorRef[Any] = self._actor_class.start(*self._args)

    def restart(self) -> None:
        self.begin()
        self.phase = "running"

    def stop(self) -> None:
        if self.phase == "restarting":
            self.terminate(Exit(self.id, "stopped"))
        elif self.phase == "running":
            self.phase = "stopping"
            self.actor_ref.stop(block=False)
            deadline = self.system.clock.call_later(self.shutdown_timeout, self._abandon)
            self.ended.when_done(deadline.cancel)

    kill = stop  # A thread cannot be killed.

    def terminate(self, exit: Exit) -> None:
        if self.phase != "dead":
            self.phase = "dead"
            self.ended.set(exit)
            self.started.fail(AgentDied(exit))

    def thread_ended(self, error: BaseException | None) -> None:
        """Called from the actor's thread."""
        with suppress(Refused):  # An abandoned thread may outlive the runtime.
            self.system.home.call(lambda: self._exit(error))

    def _exit(self, error: BaseException | None) -> None:
        exit = Exit(self.id, "crashed", summarise(error)) if error else Exit(self.id, "stopped")
        if self.phase == "running" and self.report_exit is not None and self.started.done:
            self.phase = "restarting"
            self.report_exit(exit)
            return
        if error is not None:
            self.started.fail(error)
        self.terminate(exit)

    def _abandon(self) -> None:
        detail = f"its thread was still busy after {self.shutdown_timeout:g} s"
        logger(agent=self.id).error("abandoned a thread", reason=detail)
        self.terminate(Exit(self.id, "abandoned", detail))


def _reporting(actor_class: Any, child: ThreadChild) -> type[pykka.ThreadingActor]:
    """Pykka has no monitors, so a subclass reports through the lifecycle hooks."""

    class Reporting(actor_class):  # type: ignore[misc]
        """This is the host's actor, which also tells its `ThreadChild` of each end."""

        use_daemon_thread = True  # Or an abandoned thread would keep the process from exiting.

        def on_start(self) -> None:
            try:
                super().on_start()
            except Exception as error:
                child.thread_ended(error)
                raise
            child.started.set()

        def on_stop(self) -> None:
            try:
                super().on_stop()
            finally:
                child.thread_ended(None)

        def on_failure(self, exception_type: Any, exception_value: Any, traceback: Any) -> None:
            try:
                super().on_failure(exception_type, exception_value, traceback)
            finally:
                child.thread_ended(exception_value)

    Reporting.__name__ = actor_class.__name__
    return Reporting


class ThreadRef:
    """This is a handle on a supervised `ThreadingActor`, as `start_thread` returns it."""

    def __init__(self, child: ThreadChild) -> None:
        self._child = child
        self.id = child.id

    @property
    def pykka(self) -> pykka.ActorRef[Any]:
        """The actor that is running now. Read it again after a restart."""
        return self._child.actor_ref

    async def wait(self) -> Exit:
        return await self._child.ended

    async def stop(self) -> Exit:
        if not (child := self._child).ended.done and child.supervisor is not None:
            child.system.home.call(partial(child.supervisor.stop_child, child))
        return await self.wait()
