"""From a runtime's options to what its conversations are given."""

import inspect
from functools import partial
from typing import Any

from greenroom.base.clock import Clock
from greenroom.base.scope import Scope
from greenroom.llm.services import Services
from greenroom.models import Endpoint, Gateway
from greenroom.models.model import Model
from greenroom.runs.tenants import TenantLimiter
from greenroom.runtime.options import RuntimeOptions
from greenroom.store.protocol import Store
from greenroom.supervision.supervisor import DynamicSupervisor


def make_services(
    options: RuntimeOptions, root: DynamicSupervisor, gateway: Gateway, store: Store
) -> Services:
    limiter = None
    if (budget := options.get("tenant_budget")) is not None:
        window = options.get("tenant_window", 3600.0)
        limiter = TenantLimiter(store, root.system.clock, budget, window)
    model = options.get("model")
    return Services(
        supervisor=root,
        model=model if isinstance(model, Model) else gateway,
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
            model=model, base_url=options.get("base_url"), api_key=options.get("api_key")
        )
    return Gateway(
        default,
        options.get("endpoints"),
        model=model if isinstance(model, str) else None,
        clock=clock,
        max_requests=options.get("max_model_requests", 64),
        retry=options.get("retry"),
    )


async def _resolve_deps(deps: Any, scope: Scope) -> Any:
    if not (inspect.isroutine(deps) or isinstance(deps, partial)):
        return deps
    made = deps(scope)
    return await made if inspect.isawaitable(made) else made
