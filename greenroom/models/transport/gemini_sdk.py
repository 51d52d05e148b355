"""This sender posts generateContent through Google's SDK."""

import re
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from greenroom.base.clock import Clock
from greenroom.base.extras import needs_extra
from greenroom.models.failures import Failure
from greenroom.models.protocols.attempt import Attempt
from greenroom.models.transport.http import AiohttpClient
from greenroom.models.transport.senders import Response, Sender, connection_failure, headers_for

with needs_extra("gemini"):
    import google.auth.exceptions
    import google.genai as genai
    import httpx
    from google.genai import errors, types

_VERSIONED = re.compile(r"(.*)/(v1(?:alpha|beta)?\d?)")


class SdkSender(Sender):
    """This sender goes beneath the SDK's typed layer, which drops parts that it does not know.

    That layer has no public way to a stream's bytes, so the SDK's major version is pinned.
    """

    def __init__(self, http: AiohttpClient, clock: Clock) -> None:
        super().__init__(http, clock)
        # With a key of its own, which is never sent, the SDK looks for no credentials.
        options = types.HttpOptions(httpx_async_client=http)
        self._client = genai.Client(vertexai=False, api_key="unused", http_options=options)

    async def post(self, attempt: Attempt, body: bytes) -> Response:
        endpoint = attempt.endpoint
        api: Any = (endpoint.client or self._client)._api_client
        options = types.HttpOptions(retry_options=types.HttpRetryOptions(attempts=1))
        if endpoint.client is None:
            found = _VERSIONED.fullmatch(endpoint.base_url)
            root, version = found.groups() if found else (endpoint.base_url, "v1beta")
            options.base_url, options.api_version = root, version
        method = "streamGenerateContent?alt=sse" if attempt.is_streamed else "generateContent"
        path = f"{_resource(attempt.model, api.vertexai)}:{method}"
        request = api._build_request("post", path, {}, options)
        if endpoint.client is None:
            key = {"x-goog-api-key": endpoint.api_key} if endpoint.api_key else {}
            request.headers = {"content-type": "application/json", "user-agent": "greenroom", **key}
        request.headers |= headers_for(attempt, {})
        request.data = body
        response = await api._async_request(request, options, stream=True)
        return Response.of(response.response_stream)

    def explain(self, error: Exception) -> Failure | None:
        if isinstance(error, errors.APIError):
            headers = getattr(error.response, "headers", {})
            return self._refusal(error.code, to_json(error.details).decode(), headers)
        is_network = isinstance(error, httpx.TransportError | google.auth.exceptions.TransportError)
        return connection_failure(error) if is_network else None


def _resource(model: str, is_vertex: bool) -> str:
    """A model's name goes into the URL, so it must not be able to reach another route."""
    if ".." in model:
        raise Failure("model_not_found", f"{model!r:.80} is not the name of a model")
    name = quote(model, safe="/@")
    if "/" in name:
        return name
    return f"publishers/google/models/{name}" if is_vertex else f"models/{name}"
