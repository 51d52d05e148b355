"""What a runtime can be given."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from greenroom.base.budget import Budget
from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.base.extras import needs_extra
from greenroom.base.log import logger
from greenroom.base.settings import ModelSettings
from greenroom.durable.codec import DurableSource
from greenroom.llm.middleware import Middleware
from greenroom.models import Endpoint, EndpointFactory, Retry
from greenroom.models.model import Model
from greenroom.models.permits import Permits
from greenroom.registry.definition import Definition
from greenroom.registry.registry import Registry
from greenroom.runs.tenants import TenantBudget
from greenroom.store.memory import MemoryStore
from greenroom.store.protocol import Store
from greenroom.supervision.policy import RestartPolicy
from greenroom.tools.mcp.startup import McpSource
from greenroom.tools.tool import Tool
from greenroom.tools.workspace import Workspace

if TYPE_CHECKING:
    from greenroom.store.database import Database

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

    store: "PathLike | Database | Store | None"
    """A SQLite path, a URL or a `Database`. Without one, everything is kept in memory."""
    resume: bool
    """Whether to continue interrupted and answered runs without a call to `Run.resume`."""
    shutdown_grace: float
    """Seconds that closing waits for tools that could not be repeated, if there is a store."""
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
    "base_url": str,
    "api_key": str,
}
_FLAGS = ("resume", "watch_agents")
_LISTS = ("definitions", "tools", "middleware", "output_types", "durable")


def check_runtime_options(options: RuntimeOptions) -> None:
    given: Mapping[str, Any] = options
    for name, value in given.items():
        if name not in RuntimeOptions.__optional_keys__:
            known = ", ".join(RuntimeOptions.__annotations__)
            raise InvalidInput(f"{name!r} is not an option of a runtime; the options are {known}")
        if (expected := _expected_instead(name, value)) is not None:
            # Only the type, since a value in the wrong place may be a key or a password.
            raise InvalidInput(f"{name} must be {expected}, not a {type(value).__name__}")
    if not isinstance(options.get("model"), str | Model | None):
        raise InvalidInput(f"model must be a name or a Model, not {options['model']!r:.60}")
    grace = options.get("shutdown_grace", 0)
    if type(grace) not in (int, float) or not 0 <= grace < math.inf:
        raise InvalidInput(f"shutdown_grace must be 0 seconds or more, not {grace!r:.60}")
    for each in options.get("middleware", ()):
        if not isinstance(each, Middleware):
            raise InvalidInput(f"middleware must hold instances of Middleware, not {each!r:.60}")
    if type(length := options.get("max_result_length", 1)) is not int or length < 1:
        raise InvalidInput(f"max_result_length must be 1 or more, not {length!r}")


def _expected_instead(name: str, value: object) -> str | None:
    if name in _TYPES and not isinstance(value, _TYPES[name] | None):
        return f"a {_TYPES[name].__name__}"
    if name in _FLAGS and not isinstance(value, bool):
        return "True or False"
    if name == "middleware" and not isinstance(value, Sequence):  # Checking uses up an iterator.
        return "a list"
    if name in _LISTS and (isinstance(value, str) or not isinstance(value, Iterable)):
        return "a list"
    if name == "agents" and not isinstance(value, os.PathLike | Iterable | None):
        return "a path or a list of paths"
    if name == "model_aliases" and not isinstance(value, Mapping):
        return "a mapping"
    return None


def make_store(given: object) -> Store:
    if given is None:
        return MemoryStore()
    if isinstance(given, Store):
        return given
    with needs_extra("store"):
        from greenroom.store.database import Database
        from greenroom.store.sql import SqlStore
    if not isinstance(given, str | os.PathLike | Database):
        raise InvalidInput(
            "store must be a SQLite file's path, a URL as text, a Database or a SqlStore, "
            f"not a {type(given).__name__}"
        )
    store: Store = SqlStore(given)
    return store


def load_agents(registry: Registry, options: RuntimeOptions) -> None:
    for definition in options.get("definitions", ()):
        registry.register(definition)
    paths = options.get("agents") or ()
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for problem in registry.load(path).errors:
            logger().warning("an agent file was not loaded", problem=str(problem))
