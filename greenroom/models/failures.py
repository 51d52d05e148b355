"""What a provider's refusal means, and whether asking again can help."""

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
    r"|credit balance is too low|budget_exceeded",
    re.IGNORECASE,
)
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
    """One attempt went wrong. Its text is the provider's, and may hold a key."""

    def __init__(self, kind: str, detail: str, retry_after: float | None = None) -> None:
        super().__init__(kind)
        self.kind = kind
        self.detail = detail[:_SEARCHED]
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        return self.kind in _TRANSIENT

    def as_error(self, message: str) -> ModelError:
        return ModelError(self.kind, message, retryable=self.retryable)


def refusal(status: int, body: str, retry_after: float | None = None) -> Failure:
    """Read a response whose status is an error."""
    return Failure(_kind(status, body[:_SEARCHED]), f"HTTP {status}: {_message(body)}", retry_after)


def reported_error(error: Any, body: str) -> Failure:
    """Read an error that came inside a response whose status was 200."""
    code = error.get("code") if isinstance(error, dict) else None
    if str(code) in map(str, range(400, 600)):
        return refusal(int(str(code)), body)
    status = 429 if "rate_limit" in body else 400 if "invalid_request" in body else 500
    return Failure(_kind(status, body[:_SEARCHED]), _message(body))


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
    if status in (400, 422, 500) and _OVERFLOW.search(body):
        return "context_overflow"
    return _KINDS.get(status, "server_error" if status >= 500 else "bad_request")


def _message(body: str) -> str:
    """The sentence for people, from wherever this provider nests it."""
    try:
        found = from_json(body)
    except ValueError:
        return body
    if isinstance(found, list) and found:
        found = found[0]
    for key in ("error", "detail", "message"):
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    return found if isinstance(found, str) else body
