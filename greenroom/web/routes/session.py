"""These routes say who the caller is, and sign in and out with a cookie."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from pydantic import Field

from greenroom.teams.org import Orchestrator
from greenroom.web.access import COOKIE, KeyAccess
from greenroom.web.caller import Auth, Caller, Role
from greenroom.web.guard import guarded_router
from greenroom.web.keys import SIGN_IN_SECONDS
from greenroom.web.limits import Limits
from greenroom.web.schema import PAGE_SIZE, Body, Cursor, Limit, Name, Page, View, page_of

Access = Literal["open", "key", "host"]


class SignIn(Body):
    """This is the API key to trade for a cookie."""

    api_key: Name


class Session(View):
    """This says who the caller is, and how they were let in."""

    access: Access = Field(description="`open` has no keys, and any organization may be used.")
    organization: str
    role: Role
    user: str
    csrf_token: str | None = Field(description="Send it as `X-CSRF-Token` with every change.")


def session_router(orchestrator: Orchestrator, auth: Auth, limits: Limits) -> APIRouter:
    router = guarded_router(limits, tags=["session"])

    @router.get("/api/session")
    async def get_session(caller: Annotated[Caller, Depends(auth)]) -> Session:
        """Say who the caller is."""
        if isinstance(auth, KeyAccess):
            return _session(caller, "open" if await auth.is_open() else "key")
        return _session(caller, "host")

    @router.get("/api/session/organizations")
    async def list_organizations(
        caller: Annotated[Caller, Depends(auth)], cursor: Cursor = None, limit: Limit = PAGE_SIZE
    ) -> Page[str]:
        """Those that the caller may use: its own, or where access is `open`, all that are used."""
        names = {caller.organization}
        if isinstance(auth, KeyAccess) and await auth.is_open():
            names.update(await orchestrator.organizations())
        return page_of(sorted(names, key=lambda name: (name.casefold(), name)), cursor, limit)

    if isinstance(auth, KeyAccess):
        _add_sign_in(router, auth)
    return router


def _add_sign_in(router: APIRouter, access: KeyAccess) -> None:
    @router.post("/api/session")
    async def sign_in(body: SignIn, request: Request, response: Response) -> Session:
        """Trade an API key for an HttpOnly cookie."""
        token, caller = await access.sign_in(request, body.api_key)
        is_secure = request.url.scheme == "https"
        response.set_cookie(
            COOKIE, token, SIGN_IN_SECONDS, secure=is_secure, httponly=True, samesite="strict"
        )
        return _session(caller, "key")

    @router.delete("/api/session", status_code=204, dependencies=[Depends(access)])
    async def sign_out(request: Request, response: Response) -> None:
        """End the cookie's sign-in."""
        await access.keys.sign_out(request.cookies.get(COOKIE, ""))
        response.delete_cookie(COOKIE, httponly=True, samesite="strict")


def _session(caller: Caller, access: Access) -> Session:
    return Session(
        access=access,
        organization=caller.organization,
        role=caller.role,
        user=caller.user,
        csrf_token=caller.csrf_token,
    )
