"""Where model requests go, and with which key."""

import ipaddress
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import EMPTY, FrozenDict
from greenroom.base.scope import Scope
from greenroom.base.settings import ModelSettings

OPENAI_URL = "https://api.openai.com/v1"
LOOPBACK_ONLY = "GREENROOM_LOOPBACK_ONLY"

_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)
_SHORTEST_SECRET = 4  # Hiding a placeholder key such as "x" would only garble the message.


@dataclass(frozen=True, slots=True)
class Endpoint:
    """An OpenAI-compatible chat completions API. It takes nothing from the environment."""

    base_url: str = OPENAI_URL
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    """Asked for when a request names no model, and whenever this endpoint is a fallback."""
    headers: Mapping[str, str] = field(default=EMPTY, repr=False)
    settings: ModelSettings | None = None
    """Fills the gaps in a request's own settings."""
    structured_output: Literal["auto", "json_schema", "tool"] = "auto"
    """With "auto", a JSON schema until the provider refuses one, and a tool from then on."""
    max_tokens_field: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    timeout: float = 600.0
    """Seconds for one attempt, from connecting to the last byte."""
    stall_timeout: float = 120.0
    """Seconds for which a streamed reply may send nothing."""
    max_response_bytes: int = 64 * 2**20

    def __post_init__(self) -> None:
        object.__setattr__(self, "base_url", _clean_url(self.base_url))
        if self.api_key is not None:
            object.__setattr__(self, "api_key", _clean_secret("api_key", self.api_key) or None)
        for name in self.headers:
            if not _HEADER_NAME.fullmatch(name):
                raise InvalidInput("a header's name is made of letters, digits, '_' and '-'")
        headers = {name: _clean_secret(name, value) for name, value in self.headers.items()}
        object.__setattr__(self, "headers", FrozenDict(headers))
        for name, allowed in (
            ("structured_output", ("auto", "json_schema", "tool")),
            ("max_tokens_field", ("max_completion_tokens", "max_tokens")),
        ):
            if (value := getattr(self, name)) not in allowed:
                raise InvalidInput(f"{name} must be one of {allowed}, not {value!r}")
        for name in ("timeout", "stall_timeout", "max_response_bytes"):
            if not (isinstance(value := getattr(self, name), int | float) and value > 0):
                raise InvalidInput(f"{name} must be a number above 0, not {value!r}")

    @classmethod
    def from_environment(
        cls, *, model: str | None = None, base_url: str | None = None, api_key: str | None = None
    ) -> "Endpoint | None":
        """Fill the gaps from OPENAI_BASE_URL, OPENAI_API_KEY and GREENROOM_MODEL.

        The environment's key goes only to the environment's URL. With neither a URL nor a key
        there is no endpoint.
        """
        own_url = _variable("OPENAI_BASE_URL")
        if api_key is None and (not base_url or _bare(base_url) == _bare(own_url or OPENAI_URL)):
            api_key = _variable("OPENAI_API_KEY")
        if not (base_url or own_url or api_key):
            return None
        return cls(
            base_url or own_url or OPENAI_URL,
            api_key=api_key,
            model=model or _variable("GREENROOM_MODEL"),
        )

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def redact(self, text: str) -> str:
        """Hide this endpoint's key and headers, which providers repeat whole or masked."""
        words = [word for value in self.headers.values() for word in value.split()]
        for secret in sorted([self.api_key or "", *words], key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
                masked = rf"{re.escape(secret[:3])}[\w-]{{0,40}}(\*{{3,}}|\.{{3}})[\w-]*"
                text = re.sub(masked, "[hidden]", text)
        return text


EndpointFactory = Callable[[str, Scope], Awaitable[Endpoint | None]]


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _bare(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/chat/completions")


def _clean_url(url: object) -> str:
    # These errors do not repeat the URL, in case it is a key or holds one.
    try:
        parts = urlsplit(url.strip()) if isinstance(url, str) else None
        valid = parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not (valid and parts and isinstance(url, str)) or re.search(r"[\s\\\0-\x1f]", url.strip()):
        raise InvalidInput("base_url must be an http or https URL, as in http://localhost:8000/v1")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise InvalidInput(
            "base_url must have no user, password, query or fragment; "
            "give credentials as api_key= or headers="
        )
    return _bare(url)


def _clean_secret(name: str, value: object) -> str:
    """A key read from a file often ends in a newline."""
    if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
        raise InvalidInput(f"{name} must be one line of ASCII text")
    return value.strip()
