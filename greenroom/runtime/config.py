"""What a runtime can be given."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from greenroom.base.budget import Budget
from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.base.extras import needs_extra
from greenroom.base.log import logger
from greenroom.base.settings import ModelSettings
from greenroom.llm.gateway import Endpoint, EndpointFactory, Retry
from greenroom.llm.gateway.permits import Permits
from greenroom.llm.middleware import Middleware
from greenroom.llm.model import Model
from greenroom.registry.definition import Definition
from greenroom.registry.registry import Registry
from greenroom.runtime.durable.kinds import DurableSource
from greenroom.runtime.tenants import TenantBudget
from greenroom.store.memory import MemoryStore
from greenroom.store.protocol import Store
from greenroom.supervision.policy import RestartPolicy
from greenroom.tools.mcp.startup import McpSource
from greenroom.tools.tool import Tool
from greenroom.tools.workspace import Workspace

PathLike = str | os.PathLike[str]


class RuntimeOptions(TypedDict, total=False):
    model: str | Model | None
    """The default endpoint's model, or an object that stands in for the whole gateway."""
    base_url: str | None
    api_key: str | None
    endpoints: Mapping[str, Endpoint] | EndpointFactory | None
    max_model_requests: int | Permits
    retry: Retry
    model_aliases: Mapping[str, str]
    settings: ModelSettings | None

    definitions: Iterable[Definition]
    agents: PathLike | Sequence[PathLike] | None
    """Markdown files, or folders of them."""
    watch_agents: bool
    """Whether to reload agents' files when they change. Needs the `watch` extra."""
    tools: Iterable[Tool]
    mcp: McpSource | Sequence[McpSource] | None
    """MCP servers, or the paths of `.mcp.json` files."""
    workspace: Workspace | None
    deps: Any
    """What tools get as `context.deps`. A function is called with the `Scope`, at each call."""
    middleware: Sequence[Middleware]
    max_result_length: int
    """In characters. A longer tool result is cut, with a note."""
    output_types: Iterable[Any]
    """Types such as `list[Order]`, so that runs which another process began can be resumed."""

    budget: Budget | None
    """For each run that does not set its own."""
    tenant_budget: TenantBudget | None
    tenant_window: float

    store: PathLike | Store | None
    """A SQLite path or a database URL. Without one, everything is kept in memory."""
    resume: bool
    """Whether to pick up interrupted runs unasked."""
    lease: float
    session_ttl: float
    retention: float | None

    durable: Iterable[DurableSource]
    """The classes of agent that `send` reaches, and that this process may wake."""
    restart_policy: RestartPolicy
    max_agents: int | None
    clock: Clock | None


_TYPES: Mapping[str, Any] = {
    "budget": Budget,
    "clock": Clock,
    "retry": Retry,
    "settings": ModelSettings,
    "workspace": Workspace,
}


def check_runtime_options(options: RuntimeOptions) -> None:
    given: Mapping[str, Any] = options
    for name, value in given.items():
        if name not in RuntimeOptions.__optional_keys__:
            known = ", ".join(RuntimeOptions.__annotations__)
            raise InvalidInput(f"{name!r} is not an option of a runtime; the options are {known}")
        if name in _TYPES and not isinstance(value, _TYPES[name] | None):
            raise InvalidInput(f"{name} must be a {_TYPES[name].__name__}, not {value!r:.60}")
    if not isinstance(options.get("model"), str | Model | None):
        raise InvalidInput(f"model must be a name or a Model, not {options['model']!r:.60}")
    for each in options.get("middleware", ()):
        if not isinstance(each, Middleware):
            raise InvalidInput(f"middleware must hold instances of Middleware, not {each!r:.60}")
    if type(length := options.get("max_result_length", 1)) is not int or length < 1:
        raise InvalidInput(f"max_result_length must be 1 or more, not {length!r}")


def make_store(given: PathLike | Store | None) -> Store:
    if given is None:
        return MemoryStore()
    if not isinstance(given, str | os.PathLike):
        return given
    with needs_extra("store"):
        from greenroom.store.sql import SqlStore
    store: Store = SqlStore(given)
    return store


def load_agents(registry: Registry, options: RuntimeOptions) -> None:
    for definition in options.get("definitions", ()):
        registry.register(definition)
    paths = options.get("agents") or ()
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for problem in registry.load(path).errors:
            logger().warning("an agent file was not loaded", problem=str(problem))
