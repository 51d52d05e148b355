"""The HTTP client that the openai client is given as its `http_client`.

Its own aiohttp transport passes each request and chunk through httpx's merging of headers, cookies,
authentication, redirects and decoders, which costs more CPU than all the rest of a run.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from yarl import URL

_NEVER_BY_PROXY = frozenset({"127.0.0.1", "localhost", "::1"})
_CONNECT_TIMEOUT = 10.0
_REMEMBERED_URLS = 1024


@dataclass(frozen=True, slots=True)
class _Route:
    url: URL
    httpx_url: httpx2.URL
    proxy: dict[str, Any]


class AiohttpClient(httpx2.AsyncClient):
    """Keeps no cookie and follows no redirect. A response's body is read through `body_of`."""

    def __init__(self, check: Callable[[aiohttp.ClientResponse], Awaitable[None]]) -> None:
        """Reads certificates from disk: call it off the event loop, and `open` on it."""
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
        )

    async def aclose(self) -> None:
        await self._session.close()
        await super().aclose()

    def build_request(self, method: str, url: Any, **given: Any) -> httpx2.Request:
        route = self._route(url)
        parts = {"route": route, "headers": given["headers"], "body": given["content"]}
        return httpx2.Request(method, route.httpx_url, stream=self._no_body, extensions=parts)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        parts = request.extensions
        response = await self._session.request(
            request.method,
            parts["route"].url,
            headers=parts["headers"],
            data=parts["body"],
            allow_redirects=False,
            **parts["route"].proxy,
        )
        try:
            await self._check(response)
        except BaseException:
            response.release()
            raise
        return httpx2.Response(
            response.status, stream=self._no_body, request=request, extensions={"body": response}
        )


def body_of(response: httpx2.Response) -> aiohttp.ClientResponse:
    body: aiohttp.ClientResponse = response.extensions["body"]
    return body


def _find_route(text: str) -> _Route:
    url, proxies, options = URL(text), getproxies(), dict[str, Any]()
    address = proxies.get(url.scheme) or proxies.get("all")
    if address and url.host not in _NEVER_BY_PROXY and not proxy_bypass(f"{url.host}:{url.port}"):
        # Credentials go apart from the URL, which errors repeat.
        proxy = httpx2.Proxy(address if "://" in address else f"http://{address}")
        credentials = proxy.auth and aiohttp.BasicAuth(*proxy.auth)
        options = {"proxy": str(proxy.url), "proxy_auth": credentials}
    return _Route(url, httpx2.URL(text), options)
