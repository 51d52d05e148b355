"""A sender posts a request through a maker's SDK, and gives back the response unread."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

import aiohttp

from greenroom.base.clock import Clock
from greenroom.base.errors import summarise
from greenroom.models.failures import Failure, read_retry_after, refusal
from greenroom.models.protocols.attempt import Attempt
from greenroom.models.transport.http import AiohttpClient

_MAX_HEADER = 300  # Characters, each of up to 12 bytes once quoted. Servers allow about 8,000.


@dataclass(slots=True)
class Response:
    """This is a response whose status was good. `read` returns nothing at the end of its body."""

    content_type: str
    read: Callable[[], Awaitable[bytes]]
    close: Callable[[], Awaitable[object]]

    @classmethod
    def of(cls, response: Any) -> "Response":
        """Take a response of aiohttp or of httpx."""
        if not isinstance(response, aiohttp.ClientResponse):
            response = response.extensions.get("aiohttp_response", response)
        kind = response.headers.get("content-type", "").lower()
        if isinstance(response, aiohttp.ClientResponse):
            return cls(
                kind, response.content.readany, partial(response.__aexit__, None, None, None)
            )
        return cls(kind, partial(anext, response.aiter_bytes(), b""), response.aclose)


class Sender(ABC):
    """A sender has one client for every endpoint and tenant, so that client holds no key."""

    def __init__(self, http: AiohttpClient, clock: Clock) -> None:
        self._clock = clock

    @abstractmethod
    async def post(self, attempt: Attempt, body: bytes) -> Response:
        """Use the endpoint's own client if it has one."""

    def explain(self, error: Exception) -> Failure | None:
        """Say what an error of the SDK means, or return `None` if it is not one that it knows."""
        return None

    def _refusal(self, status: int, body: str, headers: Mapping[str, str]) -> Failure:
        return refusal(status, body, read_retry_after(headers, self._clock.now()))


def headers_for(attempt: Attempt, credentials: Mapping[str, Any]) -> dict[str, Any]:
    request = attempt.request
    return {
        "x-greenroom-agent": _quote(request.agent),
        "x-greenroom-agent-path": _quote(request.agent_path),
        **credentials,
        **{name.lower(): value for name, value in attempt.endpoint.headers.items()},
    }


def connection_failure(error: BaseException) -> Failure:
    """An SDK wraps what its HTTP client raised."""
    cause = error.__cause__ or error
    for each in (error, cause):
        if isinstance(each, Failure):
            return each
        if isinstance(each, aiohttp.ClientHttpProxyError):
            kind = "bad_proxy" if each.status in (401, 403, 407) else "connection_failed"
            return Failure(kind, f"the proxy refused a tunnel with HTTP {each.status}")
    return Failure("connection_failed", summarise(cause))


@lru_cache(maxsize=1024)
def _quote(text: str) -> str:
    return quote(text[:_MAX_HEADER], errors="replace")
