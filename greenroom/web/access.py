"""`KeyAccess` authenticates a request by API key, by sign-in cookie, or as local."""

import asyncio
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
from greenroom.web.limits import Limits, RateLimiter

COOKIE = "greenroom_session"
CSRF_HEADER = "X-CSRF-Token"
LOCAL_USER = "local"

_REMEMBERED_SECRETS = 10_000
_NO_KEY = ""

Check = Callable[[str], Awaitable[ApiKey | None]]


class KeyAccess:
    """This is the auth dependency of `greenroom serve`, which checks API keys and sign-ins.

        create_router(orchestrator, auth=KeyAccess(ApiKeys(orchestrator.database)))

    With `open_on_loopback`, this machine's programs are admins of every organization until the
    first key is made. Revoking keys never opens it again.
    """

    def __init__(
        self, keys: ApiKeys, *, open_on_loopback: bool = False, limits: Limits | None = None
    ) -> None:
        self.keys = keys
        self._may_be_open = open_on_loopback
        most = (limits or Limits()).bad_keys_per_minute
        self._refusals = RateLimiter(keys.clock, most, "requests with no valid key")
        self._seen_valid: dict[str, None] = {}
        self._to_recheck: set[str] = set()
        self._rechecking: asyncio.Task[set[str]]

    async def is_open(self) -> bool:
        return self._may_be_open and await self._recheck(_NO_KEY)

    async def __call__(self, request: Request) -> Caller:
        if await self.is_open():
            check_is_local(request)
            organization = request.path_params.get("orgId", Scope().tenant)
            return Caller(organization, "admin", LOCAL_USER, is_still_valid=self.is_open)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        secret = bearer if scheme.lower() == "bearer" else request.headers.get("x-api-key")
        if secret is not None:
            return await self._caller(request, self.keys.check, secret.strip())
        if (token := request.cookies.get(COOKIE)) is None:
            self._refusals.take(_peer(request))
            raise _unauthenticated("send an API key, as in Authorization: Bearer KEY")
        caller = await self._signed_in(request, token)
        given = request.headers.get(CSRF_HEADER, "").encode()
        is_intended = hmac.compare_digest(given, str(caller.csrf_token).encode())
        if not (is_intended or request.method in ("GET", "HEAD")):
            raise ApiError(403, f"send the session's csrfToken as {CSRF_HEADER}", code="csrf")
        return caller

    async def sign_in(self, request: Request, secret: str) -> tuple[str, Caller]:
        """Trade an API key for the cookie's token."""
        token = await self.keys.sign_in(await self._find(request, self.keys.check, secret.strip()))
        self._remember(digest(token))
        return token, await self._signed_in(request, token)

    async def _signed_in(self, request: Request, token: str) -> Caller:
        return await self._caller(request, self.keys.check_sign_in, token, digest(f"csrf {token}"))

    async def _caller(
        self, request: Request, check: Check, secret: str, csrf: str | None = None
    ) -> Caller:
        key = await self._find(request, check, secret)
        is_still_valid = partial(self._recheck, digest(secret))
        return Caller(
            key.organization, key.role, key.user, csrf_token=csrf, is_still_valid=is_still_valid
        )

    async def _recheck(self, mark: str) -> bool:
        """Say whether credentials still hold. Those that ask together share one read."""
        if not self._to_recheck or self._rechecking.done():
            self._rechecking = asyncio.create_task(self._recheck_all())
        self._to_recheck.add(mark)
        return mark in await asyncio.shield(self._rechecking)

    async def _recheck_all(self) -> set[str]:
        marks, self._to_recheck = list(self._to_recheck), set()
        if self._may_be_open and await self.keys.were_ever_made():
            self._may_be_open = False
        return {_NO_KEY} if self._may_be_open else await self.keys.valid_among(marks)

    async def _find(self, request: Request, check: Check, secret: str) -> ApiKey:
        """Past its limit, an address costs the store nothing.

        Secrets that have worked are exempt, so that one bad client behind a proxy locks nobody out.
        """
        if (mark := digest(secret)) not in self._seen_valid:
            self._refusals.check(_peer(request))
        if (key := await check(secret)) is None:
            self._seen_valid.pop(mark, None)
            self._refusals.take(_peer(request))
            raise _unauthenticated("that key or sign-in is not valid")
        self._remember(mark)
        return key

    def _remember(self, mark: str) -> None:
        self._seen_valid.pop(mark, None)  # So that the one unused for longest goes first.
        self._seen_valid[mark] = None
        if len(self._seen_valid) > _REMEMBERED_SECRETS:
            del self._seen_valid[next(iter(self._seen_valid))]


def _peer(request: Request) -> str:
    return request.client.host if request.client else ""


def _unauthenticated(message: str) -> ApiError:
    return ApiError(401, message, headers={"WWW-Authenticate": "Bearer"})


def check_is_local(request: Request) -> None:
    """Keep out other machines, and the pages of other sites in this machine's browser."""
    headers, host = request.headers, request.headers.get("host", "")
    if not (is_loopback(_peer(request)) and is_loopback(_host_name(host))):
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
