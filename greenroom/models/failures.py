"""A failure says what a provider's refusal means, and whether asking again can help."""

import math
import re
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from pydantic_core import from_json

from greenroom.models.model import ModelError

# Providers agree on no code for these two, so their wording is matched as well.
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)|maximum (prompt|model) length|max_model_len"
    r"|(prompt|input) (is )?too long|input token count.{0,40}exceeds|`inputs` tokens"
    r"|too many (input )?tokens|exceeded model token limit|reduce the length of the messages",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient[ _](quota|balance|credits|funds)|billing_(hard_limit|not_active)"
    r"|credit balance is too low|budget_exceeded|specified (workspace )?API usage limits",
    re.IGNORECASE,
)
# Some providers answer 400 to all of these.
_WORDED = (
    (re.compile(r"API_KEY_INVALID|API key (not valid|expired)|Incorrect API key"), "unauthorized"),
    (
        re.compile(r"model_not_found|invalid_model|not a valid model|Model Not Exist"),
        "model_not_found",
    ),
    # The model wrote a call that its provider could not read, and may do better next time.
    (re.compile(r"tool_use_failed|json_validate_failed|output_parse_failed"), "bad_response"),
)
# The status that goes with each type of error that can arrive inside a stream.
_STATUSES = {
    "rate_limit": 429,
    "too_many_requests": 429,
    "authentication_error": 401,
    "permission_error": 403,
    "billing_error": 402,
    "not_found_error": 404,
    "request_too_large": 413,
    "invalid_": 400,
    "_image": 400,
    "image_": 400,
}
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d{1,6}(?:\.\d+)?)s"')  # Gemini sends no header.
_KINDS = {
    401: "unauthorized",
    402: "quota_exceeded",
    403: "unauthorized",
    404: "model_not_found",
    407: "bad_proxy",
    408: "model_timeout",
    409: "server_error",
    413: "context_overflow",
    429: "rate_limited",
}
_TRANSIENT = frozenset(
    {"bad_response", "connection_failed", "model_timeout", "rate_limited", "server_error"}
)
_SEARCHED = 20_000


class Failure(Exception):
    """A failure is one attempt that went wrong. Its text is the provider's, and may hold a key."""

    def __init__(
        self, kind: str, detail: str, retry_after: float | None = None, *, is_final: bool = False
    ) -> None:
        super().__init__(kind)
        self.kind = kind
        self.detail = detail[:_SEARCHED]
        self.retry_after = retry_after
        self.is_final = is_final
        """Whether this request gives up on the endpoint, though a later one may succeed."""
        # After these the fault is in the request, and another endpoint would find the same.
        self.may_fall_back = kind not in ("bad_request", "context_overflow")
        self.field = ""
        """The field of the request that the provider blames, and its code for the fault."""

    @property
    def retryable(self) -> bool:
        return self.kind in _TRANSIENT

    @property
    def is_refusal(self) -> bool:
        """Whether a different request might do. Routers say so by 404, and local servers by 500."""
        if self.kind == "server_error":
            return bool(re.search(r"not support|unsupported|requires", self.detail, re.IGNORECASE))
        return self.kind in ("bad_request", "model_not_found")

    def as_error(self, message: str) -> ModelError:
        return ModelError(self.kind, message, retryable=self.retryable)


def refusal(status: int, body: str, retry_after: float | None = None) -> Failure:
    """Read a response whose status is an error."""
    if retry_after is None and (delay := _RETRY_DELAY.search(body[:_SEARCHED])):
        retry_after = float(delay[1])
    failure = _read(status, body, retry_after)
    failure.detail = f"HTTP {status}: {failure.detail}"
    return failure


def reported_error(error: Any, body: str) -> Failure:
    """Read an error that came inside a response whose status was 200."""
    fields = error if isinstance(error, dict) else {}
    for code in (str(fields.get("code")), str(fields.get("status_code"))):
        if code in map(str, range(400, 600)):
            return refusal(int(code), body)
    named = f"{fields.get('type')} {fields.get('code')}" if fields else body
    return _read(next((code for name, code in _STATUSES.items() if name in named), 500), body)


def read_retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """The seconds that the provider asked for, in any of the three forms in use."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            seconds = float(headers[name]) * unit
        except (KeyError, ValueError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    try:
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - now, 0.0)
    except (KeyError, ValueError, OverflowError):
        return None


def _kind(status: int, body: str) -> str:
    if _QUOTA.search(body):
        return "quota_exceeded"
    for wording, kind in _WORDED if status == 400 else ():
        if wording.search(body):
            return kind
    if status in (400, 422, 500) and _OVERFLOW.search(body):
        return "context_overflow"
    return _KINDS.get(status, "server_error" if status >= 500 else "bad_request")


def _read(status: int, body: str, retry_after: float | None = None) -> Failure:
    """Find the sentence for people, wherever this provider nests it."""
    try:
        found = from_json(body)
    except ValueError:
        found = body
    if isinstance(found, list) and found:
        found = found[0]
    error: dict[str, Any] = {}
    for key in ("error", "detail", "message"):
        if isinstance(found, dict) and found.get(key):
            error, found = found, found[key]
    message = found if isinstance(found, str) else body
    if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
        message = f"{message}: {metadata['raw']}"  # A router passes on its provider's error.
    failure = Failure(_kind(status, body[:_SEARCHED]), message, retry_after)
    failure.field = f"{error.get('param') or ''} {error.get('code') or ''}"[:200]
    return failure
