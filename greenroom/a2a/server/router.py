"""This module puts the SDK's routes behind the REST API's auth and limits."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from email.utils import formatdate
from typing import Annotated
from urllib.parse import quote

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import build_error_response
from a2a.server.routes import (
    ServerCallContextBuilder,
    create_agent_card_routes,
    create_jsonrpc_routes,
    create_rest_routes,
)
from a2a.types import SecurityScheme
from a2a.utils import errors
from a2a.utils.constants import (
    A2A_JSON_MEDIA_TYPE,
    AGENT_CARD_WELL_KNOWN_PATH,
    PROTOCOL_VERSION_1_0,
    VERSION_HEADER,
)
from a2a.utils.error_handlers import build_rest_error_payload
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from pydantic_core import from_json
from sse_starlette import EventSourceResponse
from starlette.routing import Route

from greenroom import NotFound, Runtime
from greenroom.a2a.server.card import card_of, key_schemes
from greenroom.a2a.server.context import RequestContext, ServedAgent, poll_of_pauses
from greenroom.a2a.server.handler import RunHandler
from greenroom.a2a.server.views import files_of
from greenroom.teams.org.files import ArtifactSource
from greenroom.web.caller import Auth, Caller
from greenroom.web.context import check_router_options
from greenroom.web.errors import ApiError
from greenroom.web.guard import guarded_router
from greenroom.web.limits import Limits, counters_of
from greenroom.web.streams import STALLED_SECONDS
from greenroom.web.uploads import download

PATH = "/a2a"
MAX_VALUES = 10_000

Endpoint = Callable[[Request], Awaitable[Response]]


def create_a2a_router(
    runtime: Runtime,
    agent: str,
    *,
    auth: Auth,
    artifacts: ArtifactSource = None,
    pool: str | None = None,
    limits: Limits | None = None,
    public_url: str | None = None,
    security_schemes: Mapping[str, SecurityScheme] | None = None,
    deduplicate: bool = False,
) -> APIRouter:
    """Serve a registered agent at `/a2a`, with its card at `/.well-known/agent-card.json`.

    Every route but the card depends on `auth`, which returns the `Caller` or raises
    `HTTPException`. `public_url` is where clients find this router, if requests do not show it.
    """
    check_router_options(auth, [agent])
    runtime.registry.get(agent)
    limits = limits or Limits()
    served = ServedAgent(
        runtime=runtime,
        agent=agent,
        artifacts=artifacts,
        pool=pool,
        deduplicate=deduplicate,
        counters=counters_of(limits, runtime),
        pauses=poll_of_pauses(runtime),
    )
    schemes = key_schemes() if security_schemes is None else security_schemes
    started = formatdate(runtime.clock.now(), usegmt=True)
    router = guarded_router(limits, include_in_schema=False)

    def base_url(request: Request, own_path: str) -> str:
        return (public_url or _mount_url(request, own_path)).rstrip("/") + PATH

    @router.get(AGENT_CARD_WELL_KNOWN_PATH)
    async def get_agent_card(request: Request) -> Response:
        url = base_url(request, AGENT_CARD_WELL_KNOWN_PATH)
        card = card_of(runtime.registry.get(agent), url, schemes, has_files=artifacts is not None)
        (route,) = create_agent_card_routes(card, cache_control="max-age=300")
        response: Response = await route.endpoint(request)
        response.headers["Last-Modified"] = started
        return response

    def add(path: str, methods: list[str], endpoint: Endpoint) -> None:
        async def admit(
            request: Request, caller: Annotated[Caller, Depends(auth)]
        ) -> AsyncIterator[None]:
            served.counters.admit(caller)
            async with AsyncExitStack() as stack:
                url = base_url(request, PATH + path)
                request.state.greenroom_a2a = RequestContext(served, caller, url, stack)
                yield

        router.add_api_route(PATH + path, endpoint, methods=methods, dependencies=[Depends(admit)])

    handler, contexts = RunHandler(), _Contexts()
    (rpc,) = create_jsonrpc_routes(handler, "/", contexts)
    for path in ("", "/"):
        add(path, ["POST"], _checked(rpc.endpoint, _refuse_as_rpc))
    for rest in create_rest_routes(handler, contexts):
        if isinstance(rest, Route):  # The rest are under a tenant, which here comes from `auth`.
            methods = sorted({*(rest.methods or ())} - {"HEAD"})
            add(rest.path, methods, _checked(rest.endpoint, _refuse_as_rest))
    add("/tasks/{id}/files/{name}", ["GET"], _get_file)
    return router


class _Contexts(ServerCallContextBuilder):
    """This checks a request's A2A version, and gives the SDK its `RequestContext`."""

    def build(self, request: Request) -> ServerCallContext:
        ctx: RequestContext = request.state.greenroom_a2a
        version = request.headers.get(VERSION_HEADER) or request.query_params.get(VERSION_HEADER)
        if ".".join((version or "").split(".")[:2]) != PROTOCOL_VERSION_1_0:
            raise errors.VersionNotSupportedError(
                f"this server speaks only A2A 1.0, not {version or '0.3'!r:.20}; "
                f"send the header {VERSION_HEADER}: 1.0"
            )
        state = {"greenroom": ctx, "headers": {VERSION_HEADER: PROTOCOL_VERSION_1_0}}
        return ServerCallContext(state=state, tenant=ctx.caller.organization)


def _checked(dispatch: Endpoint, refuse: Callable[[errors.A2AError], Response]) -> Endpoint:
    async def a2a(request: Request) -> Response:
        # Read here, where a body that is too large is still a 413.
        has_body = bool(await request.body())
        # Another site's form can post any other type, with the browser's cookies.
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if has_body and kind not in ("application/json", A2A_JSON_MEDIA_TYPE):
            return refuse(errors.ContentTypeNotSupportedError("send it as application/json"))
        if has_body:
            _check_size(await request.body())
        response = await dispatch(request)
        if isinstance(response, EventSourceResponse):
            response.send_timeout = STALLED_SECONDS
        if (refusal := request.state.greenroom_a2a.refusal) is not None:
            raise refusal
        return response

    return a2a


def _check_size(body: bytes) -> None:
    """The SDK turns each value into protobuf in Python, which for a megabyte takes seconds."""
    if body.count(b",") + body.count(b"[") + body.count(b"{") < MAX_VALUES:
        return
    try:
        values = [from_json(body)]
    except ValueError as error:
        raise ApiError(400, f"the body is not JSON: {error}") from None
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > MAX_VALUES:
            raise ApiError(413, f"the body has over {MAX_VALUES:,} JSON values; send data as text")


def _refuse_as_rpc(error: errors.A2AError) -> Response:
    return JSONResponse(build_error_response(None, error))


def _refuse_as_rest(error: errors.A2AError) -> Response:
    body = build_rest_error_payload(error)
    body["error"]["code"] = 415
    return JSONResponse(body, 415, media_type=A2A_JSON_MEDIA_TYPE)


async def _get_file(request: Request) -> Response:
    ctx: RequestContext = request.state.greenroom_a2a
    name = request.path_params["name"]
    try:
        _, info = await ctx.find(request.path_params["id"])
    except errors.TaskNotFoundError as error:
        raise ApiError(404, str(error)) from None
    for file in await files_of(ctx, info):
        if file.name == name:
            return download(file)
    raise NotFound(f"this task made no file {name!r:.80}")


def _mount_url(request: Request, own_path: str) -> str:
    """The request's address, less the route's own part."""
    path, root = request.scope["path"], request.scope.get("root_path", "")
    if not f"{path}/".startswith(f"{root}/"):  # A proxy took it off.
        path = root + path
    prefix = "/".join(path.split("/")[: -own_path.count("/")])
    return f"{request.base_url.scheme}://{request.base_url.netloc}{quote(prefix)}"
