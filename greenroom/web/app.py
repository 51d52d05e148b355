"""`create_app` builds the app of `greenroom serve`: API, console, keys, health and OpenAPI."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Literal

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from sqlalchemy import select
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from greenroom import StoreError
from greenroom.teams.org import Orchestrator
from greenroom.teams.org.files import ArtifactSource
from greenroom.web.access import KeyAccess, check_is_local
from greenroom.web.console.router import console_and_error_handler
from greenroom.web.errors import ErrorHandler
from greenroom.web.guard import guarded_router
from greenroom.web.keys import ApiKeys
from greenroom.web.limits import Limits
from greenroom.web.router import api_routers
from greenroom.web.schema import View


class Health(View):
    """This says that the server is up."""

    status: Literal["ok"] = "ok"


def create_app(
    orchestrator: Orchestrator,
    *,
    open_on_loopback: bool = False,
    agents: Sequence[str] = ("*",),
    artifacts: ArtifactSource = None,
    pool: str | None = None,
    limits: Limits | None = None,
) -> FastAPI:
    """Build a FastAPI app with the API and the console, behind API keys.

    `open_on_loopback` is as for `KeyAccess`, and the other options as for `create_router`. For
    routes added later, `app.state.access` is the `KeyAccess` and `app.state.limits` the `Limits`.
    """
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="Greenroom", version=version("greenroom"), docs_url=None, redoc_url=None)
    keys = ApiKeys(orchestrator.database, clock=orchestrator.runtime.clock)
    app.state.limits = limits = limits or Limits()
    app.state.access = access = KeyAccess(keys, open_on_loopback=open_on_loopback, limits=limits)
    console, on_error = console_and_error_handler(orchestrator, access, limits)

    async def answer_error(request: Request, error: Exception) -> Response:
        return on_error(request, error)

    app.add_middleware(_LocalWhileOpen, access=access, on_error=on_error)
    app.add_exception_handler(HTTPException, answer_error)
    app.add_exception_handler(Exception, answer_error)

    described = HTTPBearer(scheme_name="apiKey", auto_error=False)  # Only for OpenAPI.
    for router in api_routers(orchestrator, access, agents, artifacts, pool, limits):
        app.include_router(router, dependencies=[Depends(described)])

    public = guarded_router(limits, tags=["health"])

    @public.get("/health")
    async def get_health() -> Health:
        """200 while the store answers, and 503 otherwise. It needs no key."""
        await orchestrator.database.read(lambda connection: connection.scalar(select(1)))
        return Health()

    app.include_router(public)
    app.include_router(console)
    return app


class _LocalWhileOpen:
    """This middleware holds routes that ask for no key to `KeyAccess`'s rule for open servers."""

    def __init__(self, app: ASGIApp, access: KeyAccess, on_error: ErrorHandler) -> None:
        self._app, self._access, self._on_error = app, access, on_error

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        try:
            if scope["type"] == "http" and await self._access.is_open():
                check_is_local(Request(scope))
        except (HTTPException, StoreError) as error:
            answer = self._on_error(Request(scope), error)
        await answer(scope, receive, send)
