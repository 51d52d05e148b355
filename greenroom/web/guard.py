"""`guarded_router` gives routes their limits and error shape, in any app."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from greenroom.web.errors import documented, error_response
from greenroom.web.limits import Limits, with_body_limit

SAFE_HEADERS = (("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff"))


def guarded_router(limits: Limits, **options: Any) -> APIRouter:
    """A router whose own routes limit their bodies and answer errors in the one shape.

    It is done in the route, because a host's app has none of our middleware or handlers.
    """

    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()
            takes_files = "multipart/form-data" in _described_body(self)
            limit = limits.upload_bytes if takes_files else limits.body_bytes
            what = "upload" if takes_files else "body"

            async def guarded(request: Request) -> Response:
                try:
                    response = await handle(with_body_limit(request, limit, what))
                except Exception as error:
                    response = error_response(error)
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


def _described_body(route: APIRoute) -> Any:
    return (route.openapi_extra or {}).get("requestBody", {}).get("content", {})
