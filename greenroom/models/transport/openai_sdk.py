"""This sender posts chat completions and Responses through the `openai` client."""

import re
from collections.abc import Mapping
from typing import Any, Self

import httpx2
import openai
from openai._models import FinalRequestOptions
from pydantic_core import from_json

from greenroom.base.clock import Clock
from greenroom.models.failures import Failure
from greenroom.models.protocols.attempt import Attempt
from greenroom.models.providers import OPENAI
from greenroom.models.transport.http import AiohttpClient
from greenroom.models.transport.senders import Response, Sender, connection_failure, headers_for

_PATHS = {"chat": "/chat/completions", "responses": "/responses"}
_Unparsed = openai.AsyncStream[Any]


class _Options(FinalRequestOptions):  # type: ignore[misc]
    """These options serve one attempt, so the client need not keep copies for its retries."""

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        return super().model_copy(update=update, deep=deep) if update else self


_POST = _Options.construct(method="post", url="", idempotency_key="", security={})
"""Each request copies these options, which is far cheaper than having `post` make them."""


class _Client(openai.AsyncOpenAI):
    """This client takes a request's URL and headers as they are, and does not parse them again."""

    def _build_request(self, options: FinalRequestOptions, **_: Any) -> httpx2.Request:
        headers: list[Any] = [*{**self.default_headers, **(options.headers or {})}.items()]
        body: Any = options.content
        return self._client.build_request("POST", options.url, headers=headers, content=body)

    def _send_request(self, request: httpx2.Request, **_: Any) -> Any:
        return self._client.send(request)  # It holds no credentials that it could refresh.

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        # The stock ones include the host's organisation, project and OPENAI_CUSTOM_HEADERS.
        return {"content-type": "application/json", "user-agent": "greenroom"}


class SdkSender(Sender):
    """This sender skips the client's typed layer, which costs more CPU than the rest of a run."""

    def __init__(self, http: AiohttpClient, clock: Clock) -> None:
        super().__init__(http, clock)
        self._client = _Client(
            api_key="",
            admin_api_key="",
            base_url=OPENAI.url,  # Unused: each request has a whole URL.
            http_client=http,
            max_retries=0,
        )

    async def post(self, attempt: Attempt, body: bytes) -> Response:
        endpoint, path = attempt.endpoint, _PATHS[attempt.protocol]
        if endpoint.client is not None:
            return await _post_by(endpoint.client, attempt, path, body)
        root, mark, query = endpoint.base_url.partition("?")
        if attempt.protocol == "responses":
            root = re.sub(r"(?<=/openai)/deployments/[^/]+$", "", root)
        credentials = {}
        if endpoint.api_key:
            credentials["authorization"] = f"Bearer {endpoint.api_key}"
            if query:  # Azure's dated versions take the key in a header of their own.
                credentials["api-key"] = endpoint.api_key
        url, headers = f"{root}{path}{mark}{query}", headers_for(attempt, credentials)
        options = _POST.model_copy(update={"url": url, "headers": headers, "content": body})
        response = await self._client.request(
            httpx2.Response, options, stream=True, stream_cls=_Unparsed
        )
        return Response.of(response)

    def explain(self, error: Exception) -> Failure | None:
        if isinstance(error, openai.APIStatusError):
            return self._refusal(error.status_code, error.response.text, error.response.headers)
        return connection_failure(error) if isinstance(error, openai.APIConnectionError) else None


async def _post_by(client: Any, attempt: Attempt, path: str, body: bytes) -> Response:
    """The body goes as an object, since Azure's client finds the deployment in it."""
    options = {
        "headers": headers_for(attempt, {}),
        "max_retries": 0,
        "security": {"bearer_auth": True},
        "timeout": None,
    }
    response = await client.post(
        path,
        body=from_json(body),
        options=options,
        cast_to=httpx2.Response,
        stream=True,
        stream_cls=_Unparsed,
    )
    return Response.of(response)
