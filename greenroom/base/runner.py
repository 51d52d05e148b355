"""These protocols let folders below the runtime start runs, and lend workers to them."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from greenroom.base.results import RunResult
from greenroom.base.scope import Scope


class Runner(Protocol):
    """A runner starts runs and waits for them. `Runtime` is one."""

    async def run(self, agent: str, prompt: Any, **options: Any) -> RunResult[Any]:
        """As `Runtime.run`: cancelling the call cancels the run."""


class WorkerPool(Protocol):
    """This limits how many conversations work at once. A pool is one."""

    @property
    def name(self) -> str: ...

    def seat(
        self, scope: Scope, agent_path: str, parent: Any, revoke: Callable[[], None]
    ) -> AbstractAsyncContextManager[Any]:
        """Wait for a place, and hold it for the block. `revoke` cancels the conversation in it.

        `parent` is what the block of the delegating conversation was given, or `None` at the
        root. A child must never wait for a place that only its ancestors' end could free.
        """
