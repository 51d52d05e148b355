"""These are the console's routes. Everything else that it shows comes from the REST API."""

import json
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from greenroom import InvalidInput
from greenroom.base.fairness import TenantSlots
from greenroom.teams.org import Orchestrator
from greenroom.web.access import KeyAccess
from greenroom.web.caller import Auth, Caller
from greenroom.web.console.assets import Assets
from greenroom.web.console.markdown import Markdown
from greenroom.web.console.pages import PAGES, Pages
from greenroom.web.errors import ApiError, ErrorHandler, error_response
from greenroom.web.guard import guarded_router
from greenroom.web.limits import Limits, RateLimiter
from greenroom.web.schema import Body

MAX_CHARACTERS = 100_000


class Texts(Body):
    """These are markdown texts to turn into HTML."""

    texts: Annotated[list[str], Field(max_length=100)]


def create_console(
    orchestrator: Orchestrator, *, auth: Auth, limits: Limits | None = None, api_prefix: str = ""
) -> APIRouter:
    """Include it with the prefix of `create_router`, or give that one as `api_prefix`."""
    return console_and_error_handler(orchestrator, auth, limits or Limits(), api_prefix)[0]


def console_and_error_handler(
    orchestrator: Orchestrator, auth: Auth, limits: Limits, api_prefix: str = ""
) -> tuple[APIRouter, ErrorHandler]:
    """The handler answers a browser with a page, for an app whose root is the console."""
    if api_prefix and (not api_prefix.startswith("/") or api_prefix.startswith("//")):
        raise InvalidInput(f"api_prefix is a path such as '/greenroom', not {api_prefix!r:.60}")
    providers = orchestrator.providers
    assets, markdown = Assets(Path(__file__).with_name("static")), Markdown()
    pages = Pages(
        static=f"static/{assets.version}",
        api=f"{api_prefix.rstrip('/') if api_prefix else '.'}/api/",
        providers=None if providers is None else [(name, name) for name in providers],
    )
    router = guarded_router(limits, on_error=pages.error, include_in_schema=False)
    rate = RateLimiter(orchestrator.runtime.clock, limits.requests_per_minute, "requests")
    threads = TenantSlots(1)  # Parsing holds the GIL, so more would only slow the event loop.

    @router.get("/")
    async def console() -> Response:
        return RedirectResponse(PAGES[0])

    @router.api_route("/static/{version}/{name:path}", methods=["GET", "HEAD"])
    async def asset(version: str, name: str) -> Response:
        return assets.response(version, name)

    @router.post("/markdown")
    async def parse_markdown(body: Texts, caller: Annotated[Caller, Depends(auth)]) -> Response:
        rate.take((caller.organization, caller.user))
        if sum(map(len, body.texts)) > MAX_CHARACTERS:
            raise ApiError(413, f"the texts are over the limit of {MAX_CHARACTERS:,} characters")
        trees = await threads.in_thread(
            caller.organization, lambda: json.dumps(list(map(markdown.tree, body.texts)))
        )
        return Response(trees, media_type="application/json")

    for page in PAGES:
        if isinstance(auth, KeyAccess):
            _add_page_behind_keys(router, pages, page, auth)
        else:
            _add_page_behind_host(router, pages, page, auth)
    if isinstance(auth, KeyAccess):
        _add_sign_in(router, pages, auth)

    def on_error(request: Request, error: Exception) -> Response:
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        if path.startswith(("/api/", "/a2a/")):
            return error_response(error)
        return pages.error(request, error, to_root="../" * (path.count("/") - 1))

    return router, on_error


def _add_page_behind_host(router: APIRouter, pages: Pages, page: str, auth: Auth) -> None:
    @router.get(f"/{page}")
    async def console_page(caller: Annotated[Caller, Depends(auth)]) -> Response:
        return pages.render(page, access="host", person=caller)


def _add_page_behind_keys(router: APIRouter, pages: Pages, page: str, access: KeyAccess) -> None:
    @router.get(f"/{page}")
    async def console_page(request: Request) -> Response:
        try:
            caller = await access(request)
        except ApiError as error:
            if error.status_code != 401:
                raise
            wanted = f"{page}?{request.url.query}".removesuffix("?")
            return RedirectResponse(f"sign-in?{urlencode({'next': wanted})}")
        return pages.render(page, access="open" if await access.is_open() else "key", person=caller)


def _add_sign_in(router: APIRouter, pages: Pages, access: KeyAccess) -> None:
    @router.get("/sign-in")
    async def sign_in_page(request: Request, next: str = "") -> Response:
        if await access.is_open():
            return RedirectResponse(PAGES[0])
        is_ours = next.partition("?")[0] in PAGES
        is_from_elsewhere = request.headers.get("sec-fetch-site") == "cross-site"
        return pages.render(
            "sign-in", next=next if is_ours else PAGES[0], is_from_elsewhere=is_from_elsewhere
        )
