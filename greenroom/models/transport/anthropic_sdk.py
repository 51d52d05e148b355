"""This sender posts Messages through Anthropic's SDK."""

from typing import Any

import httpx2
from pydantic_core import from_json, to_json

from greenroom.base.clock import Clock
from greenroom.base.extras import needs_extra
from greenroom.models.failures import Failure, reported_error
from greenroom.models.protocols.attempt import Attempt
from greenroom.models.providers import ANTHROPIC
from greenroom.models.transport.http import AiohttpClient
from greenroom.models.transport.senders import Response, Sender, connection_failure, headers_for

with needs_extra("anthropic"):
    import anthropic

_PATH = "/v1/messages"
_Events = anthropic.AsyncStream[object]


class _Client(anthropic.AsyncAnthropic):  # type: ignore[misc]
    """This client sends only the credentials that each request gives it."""

    @property
    def auth_headers(self) -> dict[str, str]:
        return {}

    @property
    def default_headers(self) -> dict[str, str | anthropic.Omit]:
        version = str(super().default_headers["anthropic-version"])
        return {
            "anthropic-version": version,
            "content-type": "application/json",
            "user-agent": "greenroom",
        }


class SdkSender(Sender):
    """This sender skips the SDK's typed layer, so that blocks it does not know come back whole."""

    def __init__(self, http: AiohttpClient, clock: Clock) -> None:
        super().__init__(http, clock)
        # With a key of its own, which is never sent, the SDK looks for no credentials.
        self._client = _Client(
            api_key="unused",
            base_url=ANTHROPIC.url,
            http_client=http,
            max_retries=0,
            open_telemetry=False,
        )
        # These come from ANTHROPIC_CUSTOM_HEADERS, which is not for a tenant's endpoint.
        self._client._custom_headers = {}

    async def post(self, attempt: Attempt, body: bytes) -> Response:
        endpoint = attempt.endpoint
        if endpoint.client is not None:
            return await _post_by(endpoint.client, attempt, body)
        key = {"x-api-key": endpoint.api_key} if endpoint.api_key else {}
        headers = headers_for(attempt, {"authorization": anthropic.omit, **key})
        url = endpoint.base_url.removesuffix("/v1") + _PATH
        return Response.of(await _post(self._client, url, headers, content=body))

    def explain(self, error: Exception) -> Failure | None:
        if not isinstance(error, anthropic.APIStatusError):
            is_network = isinstance(error, anthropic.APIConnectionError)
            return connection_failure(error) if is_network else None
        if error.status_code >= 400:
            return self._refusal(error.status_code, error.response.text, error.response.headers)
        body = error.body if isinstance(error.body, dict) else {"error": str(error.body)}
        return reported_error(body.get("error"), to_json(body).decode())


def _post(client: Any, url: str, headers: dict[str, Any], **body: Any) -> Any:
    """Post once, with no time limit, and leave the response unread."""
    options = {"headers": headers, "max_retries": 0, "timeout": None}
    return client.post(
        url, **body, options=options, cast_to=httpx2.Response, stream=True, stream_cls=_Events
    )


async def _post_by(client: Any, attempt: Attempt, body: bytes) -> Response:
    """The body goes as an object, since Bedrock's and Vertex's clients move fields to the URL."""
    response = await _post(client, _PATH, headers_for(attempt, {}), body=from_json(body))
    if "amazon.eventstream" not in response.headers.get("content-type", ""):
        return Response.of(response)
    events = aiter(_Events(cast_to=object, response=response, client=client))

    async def read() -> bytes:  # The SDK reads Bedrock's binary frames.
        event = await anext(events, None)
        return b"" if event is None else b"data:%b\n\n" % to_json(event)

    return Response("text/event-stream", read, response.aclose)
