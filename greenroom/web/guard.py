"""`guarded_router` gives routes their limits and error shape, in any app."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from greenroom.web.errors import ErrorHandler, documented, error_response
from greenroom.web.limits import Limits, slots_of, with_body_limit

SAFE_HEADERS = (("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff"))

_LONGEST_TURN = 0.05


def guarded_router(
    limits: Limits, *, on_error: ErrorHandler = lambda _, e: error_response(e), **options: Any
) -> APIRouter:
    """A router whose own routes limit their bodies and answer errors in the one shape.

    It is done in the route, because a host's app has none of our middleware or handlers.
    """
    slots = slots_of(limits)

    class GuardedRoute(APIRoute):
        """This route limits a request's body, and gives every error the same shape."""

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()
            described = (self.openapi_extra or {}).get("requestBody", {})
            takes_files = "multipart/form-data" in described.get("content", {})
            limit = limits.upload_bytes if takes_files else limits.body_bytes
            what = "upload" if takes_files else "body"

            async def guarded(request: Request) -> Response:
                try:
                    async with _turn(slots.of(_sender(request))):
                        response = await handle(with_body_limit(request, limit, what))
                except Exception as error:
                    response = on_error(request, error)
                for name, value in SAFE_HEADERS:
                    response.headers.setdefault(name, value)
                return response

            return guarded

        async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
            try:
                await super().handle(scope, receive, send)
            except HTTPException as error:  # A method that the route does not have.
                await error_response(error)(scope, receive, send)

    return APIRouter(
        route_class=GuardedRoute,
        responses=documented(400, 401, 403, 404, 413, 429),
        generate_unique_id_function=lambda route: route.name,
        **options,
    )


def _sender(request: Request) -> str:
    """With the credentials, since they are not checked yet and anybody can name an organization."""
    given = [request.headers.get(name) for name in ("authorization", "x-api-key", "cookie")]
    return repr((request.path_params.get("orgId"), *given))


@asynccontextmanager
async def _turn(slots: asyncio.Semaphore) -> AsyncIterator[None]:
    """Hold a slot until the request is answered, or has taken so long that it must be waiting.

    The event loop is first come, first served, so a burst that all got in would hold up everybody
    until its end. This paces the CPU, so it goes by real time and not by the runtime's clock.
    """
    await slots.acquire()

    def release() -> None:
        if not timer.cancelled():
            timer.cancel()
            slots.release()

    timer = asyncio.get_running_loop().call_later(_LONGEST_TURN, release)
    try:
        yield
    finally:
        release()
