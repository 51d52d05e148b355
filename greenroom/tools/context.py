"""This module defines what a tool may know about the call that it serves."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from greenroom.base.scope import Scope

DepsT_co = TypeVar("DepsT_co", covariant=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolContext(Generic[DepsT_co]):
    """A ToolContext tells a tool who is calling, and gives it the host's objects.

    Declare it as `def find(order: int, context: ToolContext[Shop])`. The model never sees it.
    """

    deps: DepsT_co
    """The host's own objects, from `Runtime(deps=...)`."""
    scope: Scope = field(default_factory=Scope)
    agent_path: str = ""
    call_id: str = ""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set on cancel or at the deadline. A thread cannot be interrupted, so it must look."""

    @property
    def tenant(self) -> str:
        return self.scope.tenant

    @property
    def session(self) -> str | None:
        return self.scope.session

    @property
    def run_id(self) -> str | None:
        return self.scope.run_id

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.scope.metadata

    @property
    def idempotency_key(self) -> str:
        """The same whenever this call is run, in any process, and different for any other call."""
        return f"{self.run_id}:{self.agent_path}:{self.call_id}"
