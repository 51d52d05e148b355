"""These are a runtime's options, and the functions that build its parts from them."""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, TypeVar

from pydantic import BeforeValidator, InstanceOf, SkipValidation
from pydantic_core import PydanticKnownError

from greenroom.base.budget import Budget
from greenroom.base.checks import PositiveCount, Seconds
from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.base.extras import needs_extra
from greenroom.base.log import logger
from greenroom.base.scope import Scope
from greenroom.base.settings import ModelSettings
from greenroom.llm.middleware import Middleware
from greenroom.llm.services import Services
from greenroom.models import Endpoint, EndpointFactory, Gateway, Price, ProtocolName, Retry
from greenroom.models.model import Model
from greenroom.models.permits import Permits
from greenroom.registry.definition import Definition
from greenroom.registry.registry import Registry
from greenroom.runs.tenants import TenantBudget, TenantLimiter
from greenroom.store.memory import MemoryStore
from greenroom.store.runs.ledger import RunLedger
from greenroom.supervision.policy import RestartPolicy
from greenroom.supervision.supervisor import DynamicSupervisor
from greenroom.tools.mcp.startup import McpSource
from greenroom.tools.tool import Tool
from greenroom.tools.workspace import Workspace

T = TypeVar("T")
PathLike = str | InstanceOf[os.PathLike[str]]

if TYPE_CHECKING:
    from greenroom.durable.codec import DurableSource
    from greenroom.store.database import Database

    StoreSource = PathLike | Database | RunLedger
else:  # Checked where they are used: one would load SQLAlchemy, and pydantic refuses the other.
    StoreSource = DurableSource = Any


def _not_text(value: object) -> object:
    if isinstance(value, str):
        raise PydanticKnownError("iterable_type")
    return value


Items = Annotated[Iterable[T], BeforeValidator(_not_text)]


class RuntimeOptions(TypedDict, total=False):
    """These are the keyword arguments of `Runtime`. Each is checked against its annotation."""

    model: str | Model | None
    """The default endpoint's model, or an object that stands in for the whole gateway."""
    base_url: str | None
    api_key: str | None
    protocol: ProtocolName | None
    """The default endpoint's. It is chosen by the host unless it is given."""
    endpoints: SkipValidation[Mapping[str, Endpoint] | EndpointFactory | None]
    max_model_requests: PositiveCount | Permits
    retry: InstanceOf[Retry] | None
    prices: Mapping[str, InstanceOf[Price]]
    """By model name. They take the place of the list that genai-prices ships with."""
    model_aliases: Mapping[str, str]
    settings: InstanceOf[ModelSettings] | None

    definitions: Items[InstanceOf[Definition]]
    agents: PathLike | Iterable[PathLike] | None
    """Markdown files, or folders of them."""
    watch_agents: bool
    """Whether to reload agents' files when they change. Needs the `watch` extra."""
    tools: Items[InstanceOf[Tool]]
    mcp: SkipValidation[McpSource | Sequence[McpSource] | None]
    """MCP servers, or the paths of `.mcp.json` files."""
    tool_aliases: Mapping[str, str]
    """Other names for tools, as in `{"WebSearch": "mcp__search__find"}`."""
    workspace: InstanceOf[Workspace] | None
    skills: PathLike | Iterable[PathLike] | None
    """Folders of skills. Those of a run's workspace are found without this."""
    deps: Any
    """What tools get as `context.deps`. A function is called with the `Scope`, at each call."""
    middleware: Sequence[Middleware]
    max_result_length: PositiveCount
    """In characters. A longer tool result is cut, with a note."""
    output_types: Items[Any]
    """Types such as `list[Order]`, so that runs which another process began can be resumed."""

    budget: InstanceOf[Budget] | None
    """For each run that does not set its own."""
    tenant_budget: SkipValidation[TenantBudget | None]
    tenant_window: float

    store: StoreSource | None
    """A SQLite path, a URL or a `Database`. Without one, everything is kept in memory."""
    resume: bool
    """Whether to continue interrupted and answered runs without a call to `Run.resume`."""
    shutdown_grace: Seconds
    """Seconds that closing waits for tools that could not be repeated, if there is a store."""
    lease: float
    session_ttl: float
    retention: float | None

    durable: Items[DurableSource]
    """The classes of agent that `send` reaches, and that this process may wake."""
    restart_policy: InstanceOf[RestartPolicy] | None
    max_agents: int | None
    clock: Clock | None


def make_store(given: object) -> RunLedger:
    if given is None:
        return MemoryStore()
    if isinstance(given, RunLedger):
        return given
    with needs_extra("store"):
        from greenroom.store.database import Database
        from greenroom.store.sql import SqlStore
    if not isinstance(given, str | os.PathLike | Database):
        raise InvalidInput(
            "store must be a SQLite file's path, a URL as text, a Database or a SqlStore, "
            f"not a {type(given).__name__}"
        )
    return SqlStore(given)


def load_agents(registry: Registry, options: RuntimeOptions) -> None:
    for definition in options.get("definitions", ()):
        registry.register(definition)
    paths = options.get("agents") or ()
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for problem in registry.load(path).errors:
            logger().warning("an agent file was not loaded", problem=str(problem))


def make_services(
    options: RuntimeOptions, root: DynamicSupervisor, gateway: Gateway, store: RunLedger
) -> Services:
    limiter = None
    if (budget := options.get("tenant_budget")) is not None:
        window = options.get("tenant_window", 3600.0)
        limiter = TenantLimiter(store, root.system.clock, budget, window)
    model = options.get("model")
    return Services(
        supervisor=root,
        gateway=gateway,
        stand_in=model if isinstance(model, Model) else None,
        middleware=tuple(options.get("middleware", ())),
        deps=partial(_resolve_deps, options.get("deps")),
        limiter=limiter,
        model_aliases=dict(options.get("model_aliases", {})),
        settings=options.get("settings"),
        max_result_length=options.get("max_result_length", 100_000),
    )


def make_gateway(options: RuntimeOptions, clock: Clock) -> Gateway:
    model = options.get("model")
    default = None
    if not isinstance(model, Model):
        default = Endpoint.from_environment(
            model=model,
            base_url=options.get("base_url"),
            api_key=options.get("api_key"),
            protocol=options.get("protocol"),
            # A key that happens to be set must not take the place of each tenant's own.
            only_openai=callable(options.get("endpoints")),
        )
    return Gateway(
        default,
        options.get("endpoints"),
        model=model if isinstance(model, str) else None,
        clock=clock,
        max_requests=options.get("max_model_requests"),
        retry=options.get("retry"),
        prices=options.get("prices"),
    )


async def _resolve_deps(deps: Any, scope: Scope) -> Any:
    if not (inspect.isroutine(deps) or isinstance(deps, partial)):
        return deps
    made = deps(scope)
    return await made if inspect.isawaitable(made) else made
