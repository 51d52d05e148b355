"""This module speaks HTTP to a remote agent, only where the host said and within limits."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http.cookiejar import DefaultCookiePolicy

import httpx
from a2a.client.card_resolver import parse_agent_card
from a2a.client.errors import A2AClientError
from a2a.client.transports import ClientTransport, JsonRpcTransport, RestTransport
from a2a.client.transports.tenant_decorator import TenantTransportDecorator
from a2a.types import AgentCard, AgentInterface
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, PROTOCOL_VERSION_1_0, VERSION_HEADER
from a2a.utils.errors import A2AError, InternalError
from google.protobuf.json_format import Error as ProtobufError

from greenroom import Clock, InvalidInput, LimitReached, ModelError, Refused

MAX_CARD_BYTES = 1 << 20
MAX_RESPONSE_BYTES = 32 << 20
MAX_ERROR_LENGTH = 1000

_CARD_SECONDS = 30.0
_BINDINGS = ("JSONRPC", "HTTP+JSON")
_MALFORMED = (ProtobufError, ValueError, TypeError, RecursionError)


class _Bounded(httpx.AsyncByteStream):
    """This stream ends a response that passes its limit in bytes."""

    def __init__(self, stream: httpx.AsyncByteStream, limit: int) -> None:
        self._stream, self._limit = stream, limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        received = 0
        async for chunk in self._stream:
            received += len(chunk)
            if received > self._limit:
                raise LimitReached(f"the response is over the limit of {self._limit:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _bound(limit: int, response: httpx.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise LimitReached("the response is compressed, so its size cannot be limited")
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _Bounded(response.stream, limit)


def http_client(limit: int = MAX_RESPONSE_BYTES) -> httpx.AsyncClient:
    """The run's budget is the deadline, since an agent may be silent for as long as it works."""
    client = httpx.AsyncClient(
        headers={VERSION_HEADER: PROTOCOL_VERSION_1_0, "Accept-Encoding": "identity"},
        follow_redirects=False,
        timeout=httpx.Timeout(None, connect=10.0),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        event_hooks={"response": [partial(_bound, limit)]},
    )
    # Tenants share this client, so one's cookie must not go out with another's request.
    client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=()))
    return client


def card_address(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
    except (httpx.InvalidURL, TypeError) as error:
        raise InvalidInput(f"a remote agent's address is not a URL: {error}") from None
    if address.scheme not in ("http", "https") or not address.host:
        raise InvalidInput("a remote agent's address begins with http:// or https://")
    if address.userinfo or address.query:
        raise InvalidInput("a remote agent's address has no password or query; use headers=")
    if address.path.endswith(".json"):
        return address
    return address.copy_with(path=address.path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)


async def fetch_card(address: httpx.URL, headers: Mapping[str, str], clock: Clock) -> AgentCard:
    try:
        async with clock.timeout(_CARD_SECONDS), http_client(MAX_CARD_BYTES) as client:
            response = await client.get(address, headers=headers)
        if response.is_success:
            return parse_agent_card(json.loads(response.content))
        why = f"HTTP {response.status_code}"
    except TimeoutError:
        why = f"no answer within {_CARD_SECONDS:g} s"
    except (httpx.HTTPError, LimitReached, *_MALFORMED) as error:
        why = redacted(f"{type(error).__name__}: {error}", headers)
    raise Refused(f"cannot read the agent card at {address}: {why}")


def choose_interface(card: AgentCard, address: httpx.URL) -> AgentInterface:
    """The card's first that we speak, on the origin that the host named."""
    spoken = [
        each
        for each in card.supported_interfaces
        if each.protocol_binding in _BINDINGS and each.protocol_version.split(".")[0] == "1"
    ]
    if not spoken:
        raise Refused(f"the agent card offers no A2A 1.0 over {' or '.join(_BINDINGS)}")
    for each in spoken:
        if _has_origin(each.url, address):
            return each
    raise Refused(
        f"the agent card points to {spoken[0].url!r:.200}, which is on another origin; "
        "if you trust that one, give it as origin="
    )


def transport(
    client: httpx.AsyncClient, card: AgentCard, interface: AgentInterface
) -> ClientTransport:
    kind = JsonRpcTransport if interface.protocol_binding == "JSONRPC" else RestTransport
    plain: ClientTransport = kind(client, card, interface.url)
    return TenantTransportDecorator(plain, interface.tenant) if interface.tenant else plain


def is_transient(error: Exception) -> bool:
    if isinstance(cause := error.__cause__, httpx.HTTPStatusError):
        return cause.response.status_code in (408, 429) or cause.response.is_server_error
    return isinstance(error, InternalError) or isinstance(cause, httpx.TransportError)


@contextmanager
def as_model_errors(headers: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except (A2AError, LimitReached, *_MALFORMED) as error:
        why = f"the remote agent's reply is not valid: {error}"
        if isinstance(cause := error.__cause__, httpx.HTTPStatusError):
            status = cause.response.status_code  # The SDK's text has the address.
            why = f"HTTP {status}" if type(error) is A2AClientError else str(error)
            why = f"the remote agent refused: {why}"
        elif isinstance(cause, httpx.RequestError):
            why = f"the remote agent cannot be reached: {type(cause).__name__}"
        elif isinstance(error, A2AError) and not isinstance(error, A2AClientError):
            why = f"the remote agent refused: {error}"
        raise ModelError("remote", redacted(why, headers), retryable=is_transient(error)) from None


def redacted(text: str, headers: Mapping[str, str]) -> str:
    """A server may quote the credential that it refuses."""
    for secret in (word for value in headers.values() for word in value.split()[-1:]):
        text = text.replace(secret, "[hidden]")
    return text[:MAX_ERROR_LENGTH]


def _has_origin(url: str, address: httpx.URL) -> bool:
    try:
        other = httpx.URL(url)
    except httpx.InvalidURL:
        return False
    return (other.scheme, other.netloc, other.userinfo) == (address.scheme, address.netloc, b"")
