"""This is the HTTP client that the makers' SDKs are given.

Their own aiohttp transports pass each request and chunk through httpx's merging of headers,
cookies, authentication, redirects and decoders, which costs more CPU than all the rest of a run.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from yarl import URL

from greenroom.models.failures import Failure

_NEVER_BY_PROXY = frozenset({"127.0.0.1", "localhost", "::1"})
_CONNECT_TIMEOUT = 10.0
_REMEMBERED_URLS = 1024
_MAX_HEADER_BYTES = 64 * 1024  # A cookie or a policy from a CDN can pass aiohttp's own 8 KiB.


@dataclass(frozen=True, slots=True)
class _Route:
    """This is a parsed URL, with the proxy that leads to it."""

    url: URL
    httpx_url: httpx2.URL
    proxy: URL | None = None
    headers: dict[str, str] | None = None
    tunnel_headers: dict[str, str] | None = None


class AiohttpClient(httpx2.AsyncClient):
    """This client keeps no cookie and follows no redirect. `Response.of` reads what it returns."""

    def __init__(self, check: Callable[[aiohttp.ClientResponse], Awaitable[None]]) -> None:
        """This reads certificates from disk: call it off the event loop, and `open` on it."""
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._check = check
        self._tls = httpx2.create_ssl_context()
        self._route = lru_cache(_REMEMBERED_URLS)(_find_route)
        self._no_body = httpx2.ByteStream(b"")

    def open(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT),
            max_field_size=_MAX_HEADER_BYTES,
        )

    async def aclose(self) -> None:
        await self._session.close()
        await super().aclose()

    def build_request(self, method: str, url: Any, **given: Any) -> httpx2.Request:
        route = self._route(str(url))
        headers = given["headers"]  # The SDKs give pairs, a dict or httpx's own type.
        headers = headers if type(headers) is list else list(httpx2.Headers(headers).items())
        parts = {"route": route, "headers": headers, "body": given["content"]}
        return httpx2.Request(method, route.httpx_url, stream=self._no_body, extensions=parts)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        parts = request.extensions
        route, headers = parts["route"], parts["headers"]
        response = await self._session.request(
            request.method,
            route.url,
            headers=[*headers, *route.headers.items()] if route.headers else headers,
            data=parts["body"],
            allow_redirects=False,
            proxy=route.proxy,
            proxy_headers=route.tunnel_headers,
        )
        try:
            await self._check(response)
        except BaseException:
            response.release()
            raise
        unread = {"aiohttp_response": response}
        return httpx2.Response(
            response.status, stream=self._no_body, request=request, extensions=unread
        )


def _find_route(text: str) -> _Route:
    url, proxies = URL(text), getproxies()
    direct = _Route(url, httpx2.URL(text))
    scheme = url.scheme if url.scheme in proxies else "all"
    address = proxies.get(scheme, "").strip()
    if not address or url.host in _NEVER_BY_PROXY or proxy_bypass(f"{url.host}:{url.port}"):
        return direct
    proxy, login = _read_proxy(address, variable=f"{scheme.upper()}_PROXY")
    if url.scheme == "https":  # The request's own headers go through the tunnel, to the provider.
        return replace(direct, proxy=proxy, tunnel_headers=login)
    return replace(direct, proxy=proxy, headers=login)


def _read_proxy(address: str, variable: str) -> tuple[URL, dict[str, str]]:
    """Credentials go apart from the URL, which errors repeat."""
    with suppress(ValueError):  # Its text may hold a piece of the password.
        url = URL(address if "://" in address else f"http://{address}")
        if url.scheme in ("http", "https") and url.host and "@" not in str(url.relative()):
            if url.user is None and url.password is None:
                return url.origin(), {}
            login = aiohttp.encode_basic_auth(url.user or "", url.password or "")
            return url.origin(), {"proxy-authorization": login}
    raise Failure(
        "bad_proxy",
        f"{variable} must be an http or https URL, with any user and password percent-encoded",
    )
