"""These are the things that the runtime gives to conversations and their executors."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

from greenroom.base.errors import StoreError
from greenroom.base.limiter import Limiter
from greenroom.base.log import logger
from greenroom.base.runner import WorkerPool
from greenroom.base.scope import Scope
from greenroom.base.settings import ModelSettings
from greenroom.llm.budgets import Meter
from greenroom.llm.facts import Fact, RunStarted
from greenroom.llm.middleware import Middleware
from greenroom.llm.output import OutputType
from greenroom.llm.tool_access import AgentToolset
from greenroom.models.gateway import Gateway
from greenroom.models.messages import Message
from greenroom.models.model import Model
from greenroom.registry.definition import Definition
from greenroom.supervision.supervisor import DynamicSupervisor


@dataclass(kw_only=True, slots=True)
class Services:
    """This is what all the runs of one runtime share."""

    supervisor: DynamicSupervisor
    gateway: Gateway
    stand_in: Model | None
    """The host's own model, such as a scripted one, which takes the gateway's place."""
    middleware: Sequence[Middleware]
    deps: Callable[[Scope], Awaitable[Any]]
    limiter: Limiter | None
    model_aliases: Mapping[str, str]
    settings: ModelSettings | None
    max_result_length: int
    pools: dict[str, WorkerPool] = field(default_factory=dict)
    report_missing: Callable[[str, tuple[str, ...]], None] = field(
        default_factory=lambda: lru_cache(4096)(_log_missing)  # Once for each file.
    )
    named_models: dict[str | None, Model] = field(default_factory=dict)
    trace_source: Callable[[], Mapping[str, str]] | None = None

    def stand_in_for(self, name: str | None) -> Model | None:
        return self.named_models.get(name, self.stand_in)

    @property
    def default_gateway(self) -> Gateway | None:
        """The gateway that is asked by default, unless a model of another kind stands in."""
        if self.stand_in is None:
            return self.gateway
        return self.stand_in if isinstance(self.stand_in, Gateway) else None


class Recorder(Protocol):
    """A recorder is the journal and the signals of one run."""

    @property
    def wants_deltas(self) -> bool: ...

    def record(self, agent_path: str | None, fact: Fact) -> None:
        """Journal a fact, and signal it once it is safe."""

    def set_queued(self, *, is_queued: bool) -> None:
        """Note whether the whole run waits for a pool's worker, for every process to see."""

    def saved(self) -> asyncio.Future[None] | None:
        """What to wait for until every fact so far is safe, or `None` if they are."""

    async def confirm(self) -> None:
        """Return once no other process can have taken the run over, or raise `StoreError`."""

    def keep_result(self, agent_path: str, call_id: str) -> None:
        """Note that a tool really runs, so that its result is kept even if the store fails."""

    def signal(
        self, agent_path: str | None, type: str, data: Any, channels: tuple[str, ...] = ()
    ) -> None:
        """Signal what is not recorded, in order with what is."""

    def deltas(self, agent_path: str, texts: Sequence[str]) -> None:
        """Signal each of one or more pieces of a reply."""

    def fail(self, error: StoreError) -> None:
        """Record nothing more, and leave the run to be continued when the store is back."""


@dataclass(kw_only=True, slots=True)
class ConversationContext:
    """The context is what stays the same in one conversation. The rest comes in each directive."""

    services: Services
    recorder: Recorder
    scope: Scope
    request: RunStarted
    path: str
    definition: Definition
    system: tuple[Message, ...]
    toolset: AgentToolset
    meter: Meter
    output_type: OutputType | None


async def spend(recorder: Recorder, spending: Awaitable[None]) -> None:
    """A tenant's budget is counted in the store, whose failure must not end the run."""
    try:
        await spending
    except StoreError as error:
        recorder.fail(error)
        raise


def _log_missing(path: str, tools: tuple[str, ...]) -> None:
    logger().warning("an agent works without tools that it names", path=path, tools=tools)
