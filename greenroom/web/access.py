"""The auth dependency of `greenroom serve`: an API key, a sign-in cookie, or no keys at all."""

import hmac
from collections.abc import Awaitable, Callable
from functools import partial
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

from greenroom import Scope
from greenroom.web.caller import Caller
from greenroom.web.errors import ApiError
from greenroom.web.keys import ApiKey, ApiKeys, digest

COOKIE = "greenroom_session"
CSRF_HEADER = "X-CSRF-Token"
LOCAL_USER = "local"


class KeyAccess:
    """Use it as `auth=`, or call `await access(request)`.

    With `open_on_loopback`, this machine's programs are admins of every organization until the
    first key is made. Revoking keys never opens it again.
    """

    def __init__(self, keys: ApiKeys, *, open_on_loopback: bool = False) -> None:
        self.keys = keys
        self._may_be_open = open_on_loopback

    async def is_open(self) -> bool:
        if self._may_be_open and await self.keys.were_ever_made():
            self._may_be_open = False
        return self._may_be_open

    async def __call__(self, request: Request) -> Caller:
        if await self.is_open():
            check_is_local(request)
            organization = request.path_params.get("orgId", Scope().tenant)
            return Caller(organization, "admin", LOCAL_USER, is_still_valid=self.is_open)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        secret = bearer if scheme.lower() == "bearer" else request.headers.get("x-api-key")
        if secret is not None:
            return await _caller(partial(self.keys.check, secret.strip()))
        if (token := request.cookies.get(COOKIE)) is None:
            raise unauthenticated("send an API key, as in Authorization: Bearer KEY")
        caller = await self.signed_in(token)
        given = request.headers.get(CSRF_HEADER, "").encode()
        is_intended = hmac.compare_digest(given, str(caller.csrf_token).encode())
        if not (is_intended or request.method in ("GET", "HEAD")):
            raise ApiError(403, f"send the session's csrfToken as {CSRF_HEADER}", code="csrf")
        return caller

    async def signed_in(self, token: str) -> Caller:
        return await _caller(partial(self.keys.check_sign_in, token), digest(f"csrf {token}"))


async def _caller(find: Callable[[], Awaitable[ApiKey | None]], csrf: str | None = None) -> Caller:
    async def is_still_valid() -> bool:
        return await find() is not None

    if (key := await find()) is None:
        raise unauthenticated()
    return Caller(
        key.organization, key.role, key.user, csrf_token=csrf, is_still_valid=is_still_valid
    )


def unauthenticated(message: str = "that key or sign-in is not valid") -> ApiError:
    return ApiError(401, message, headers={"WWW-Authenticate": "Bearer"})


def check_is_local(request: Request) -> None:
    """Keep out other machines, and the pages of other sites in this machine's browser."""
    headers, host = request.headers, request.headers.get("host", "")
    peer = request.client.host if request.client else ""
    if not (is_loopback(peer) and is_loopback(_host_name(host))):
        raise ApiError(403, "with no API keys, this server answers only as localhost")
    is_foreign = headers.get("origin") not in (None, f"http://{host}", f"https://{host}")
    # A link from another site may open a page. Nothing else from there may reach it.
    is_embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site") and (
        headers.get("sec-fetch-dest") != "document"
    )
    if is_foreign or is_embedded:
        raise ApiError(403, "with no API keys, this server refuses requests from other origins")


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
