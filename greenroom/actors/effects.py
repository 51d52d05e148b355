"""An agent's effects are its directives in flight: timers, tasks, monitors and children."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from greenroom.actors.actor import LoopActor
from greenroom.actors.future import ActorFuture
from greenroom.base.errors import LimitReached
from greenroom.base.log import label_logs, logger
from greenroom.directives.builtin import ToAction
from greenroom.directives.directive import Directive

Ending = asyncio.Task[Any] | ActorFuture[Any]

_current_work: ContextVar[tuple[int, weakref.ref[asyncio.Task[Any]]]] = ContextVar("greenroom_work")
"""The `id` of the `Effects` that this code runs for, even if in a thread, and the effect's task."""


@dataclass(slots=True, eq=False)
class Effect:
    """An effect is a directive in flight, with the mailbox slot reserved for its result."""

    directive: Directive | None
    key: Hashable = None
    cancel: Callable[[], object] | None = None
    ending: Ending | None = None
    """What a stop must wait for after cancelling."""


@dataclass(slots=True)
class Result:
    """This message carries an effect's value, or its failure."""

    effect: Effect
    value: Any = None
    then: ToAction | None = None
    error: Exception | None = None


class Effects:
    """These are one agent's directives in flight. They survive a restart that keeps its state."""

    __slots__ = ("_actor", "_at_once", "_by_key", "_cancelled", "_labels", "_limit")

    def __init__(self, actor: LoopActor, limit: int, labels: dict[str, Any]) -> None:
        self._actor, self._limit, self._labels = actor, limit, labels
        self._by_key: dict[Hashable, Effect] = {}
        self._at_once = object()
        """The key of the effects that never had a slot. A new one makes their results stale."""
        self._cancelled: list[Ending] = []

    def __iter__(self) -> Iterator[Effect]:
        return iter(list(self._by_key.values()))

    def get(self, key: Hashable) -> Effect | None:
        return self._by_key.get(key)

    def reserve(self, directive: Directive | None, key: Hashable = None) -> Effect:
        """Accept a directive. One that has the same key is cancelled."""
        self.cancel(key)
        if len(self._by_key) >= (limit := self._limit):
            raise LimitReached(f"{limit} directives are in flight; raise max_outstanding for more")
        effect = Effect(directive)
        effect.key = id(effect) if key is None else key
        self._by_key[effect.key] = effect
        return effect

    def includes_caller(self) -> bool:
        """Whether the calling code is part of one of these effects."""
        if (work := _current_work.get(None)) is None or work[0] != id(self):
            return False
        return (task := work[1]()) is not None and not task.done()

    def is_live(self, effect: Effect) -> bool:
        return self._by_key.get(effect.key) is effect

    def deliver(self, result: Result) -> None:
        if self.is_live(result.effect):
            self._actor.mailbox.post(result, lane="reserved")

    def report_at_once(self, directive: Directive, error: Exception | None) -> None:
        """Report the end of a directive that never had a slot."""
        effect = Effect(directive, self._at_once)
        self._actor.mailbox.post(Result(effect, error=error), lane="reserved")

    def settle(self, effect: Effect) -> bool:
        """Free an effect's slot. False means it was cancelled, so its result is stale."""
        if effect.key is self._at_once:
            return True
        return self.is_live(effect) and self._by_key.pop(effect.key) is effect

    def start(self, directive: Directive, work: Callable[[], Awaitable[Any]]) -> None:
        effect = self.reserve(directive)
        effect.ending = task = self._actor.system.start_task(self._run(effect, work))
        effect.cancel = task.cancel

    def cancel(self, key: Hashable) -> None:
        if (effect := self._by_key.pop(key, None)) is not None:
            if effect.cancel is not None:
                effect.cancel()
            if effect.ending is not None:
                self.wait_on_stop(effect.ending)

    def wait_on_stop(self, ending: Ending) -> None:
        """Make a stop wait for something that has been told to end."""
        if not _has_ended(ending):
            self._cancelled.append(ending)

    def cancel_all(self) -> bool:
        """Returns whether any will take time to end."""
        self._cancelled = [ending for ending in self._cancelled if not _has_ended(ending)]
        self._at_once = object()
        for key in list(self._by_key):
            self.cancel(key)
        return bool(self._cancelled)

    async def wait_for_cancelled(self) -> None:
        tasks = [ending for ending in self._cancelled if isinstance(ending, asyncio.Task)]
        children = [ending for ending in self._cancelled if isinstance(ending, ActorFuture)]
        try:
            async with self._actor.system.clock.timeout(self._actor.shutdown_timeout):
                if tasks:
                    await asyncio.wait(tasks)
        except TimeoutError:
            logger(**self._labels).warning("abandoned an effect that ignored being cancelled")
        for child in children:
            await child

    async def _run(self, effect: Effect, work: Callable[[], Awaitable[Any]]) -> None:
        label_logs(**self._labels)
        if (task := asyncio.current_task()) is not None:
            _current_work.set((id(self), weakref.ref(task)))
        try:
            working = work()
            del work  # Less for the collector to visit during a long wait.
            self.deliver(Result(effect, await working))
        except Exception as error:
            self.deliver(Result(effect, error=error))
        except asyncio.CancelledError:
            # When the agent itself cancelled, the effect is no longer live and this is dropped.
            self.deliver(Result(effect, error=RuntimeError("the work was cancelled")))
            raise
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # With no result, the agent would wait for ever.
            failure = RuntimeError(f"the work raised {error!r}")
            failure.__cause__ = error
            self.deliver(Result(effect, error=failure))


def _has_ended(ending: Ending) -> bool:
    return ending.done() if isinstance(ending, asyncio.Task) else ending.done
