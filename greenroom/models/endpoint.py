"""An endpoint says where model requests go, in which protocol and with which key."""

import inspect
import ipaddress
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field

from greenroom.base.checks import check
from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import EMPTY, FrozenDict
from greenroom.base.scope import Scope
from greenroom.base.settings import ModelSettings
from greenroom.models.providers import OPENAI, PROVIDERS, ProtocolName, choose_provider, variable

LOOPBACK_ONLY = "GREENROOM_LOOPBACK_ONLY"

_Positive = Annotated[float, Field(gt=0)]
_OutputMode = Literal["auto", "json_schema", "tool"]
_LimitName = Literal["max_completion_tokens", "max_tokens"]
_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)
_API_VERSION = re.compile(r"api-version=[\w.-]+", re.ASCII)
_ROUTE = re.compile(r"/chat/completions$|(?<=/v1)/(messages|responses)$|(?<=/openai)/responses$")
_SHORTEST_SECRET = 4  # Hiding a placeholder key such as "x" would only garble the message.


@dataclass(frozen=True, slots=True)
class Endpoint:
    """An endpoint is one model API and the key for it. It takes nothing from the environment.

    Endpoint("https://api.anthropic.com", api_key=key, model="claude-sonnet-4-5")
    Endpoint(client=AsyncAnthropicBedrock(), model="anthropic.claude-sonnet-4-5")
    """

    base_url: str = OPENAI.url
    _: KW_ONLY
    protocol: ProtocolName = "auto"
    """With "auto", the host decides, and the gateway changes when a server says that it must."""
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    """Asked for when a request names no model, and whenever this endpoint is a fallback."""
    client: Any = field(default=None, repr=False)
    """The host's own async client from `openai`, `anthropic` or `google.genai`, with its URL."""
    headers: Mapping[str, str] = field(default=EMPTY, repr=False)
    settings: ModelSettings | None = None
    """Fills the gaps in a request's own settings."""
    structured_output: _OutputMode = "auto"
    """With "auto", a JSON schema until the provider refuses one, and a tool from then on."""
    max_tokens_field: _LimitName = "max_completion_tokens"
    """The name that chat completions tries first."""
    timeout: float = 600.0
    """Seconds for one attempt, from connecting to the last byte."""
    stall_timeout: float = 120.0
    """Seconds for which a streamed reply may send nothing."""
    max_response_bytes: int = 64 * 2**20

    def __post_init__(self) -> None:
        if self.client is not None:
            self._follow_client()
        object.__setattr__(self, "base_url", _clean_url(self.base_url))
        if self.api_key is not None:
            object.__setattr__(self, "api_key", _clean_secret("api_key", self.api_key) or None)
        for name in self.headers:
            if not _HEADER_NAME.fullmatch(name):
                raise InvalidInput("a header's name is made of letters, digits, '_' and '-'")
        headers = {name: _clean_secret(name, value) for name, value in self.headers.items()}
        object.__setattr__(self, "headers", FrozenDict(headers))
        check(ProtocolName, protocol=self.protocol)
        check(_OutputMode, structured_output=self.structured_output)
        check(_LimitName, max_tokens_field=self.max_tokens_field)
        check(_Positive, timeout=self.timeout, stall_timeout=self.stall_timeout)
        check(_Positive, max_response_bytes=self.max_response_bytes)

    @classmethod
    def from_environment(
        cls,
        *,
        model: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        protocol: ProtocolName | None = None,
        only_openai: bool = False,
    ) -> "Endpoint | None":
        """Fill the gaps from GREENROOM_MODEL, GREENROOM_PROTOCOL and providers' usual variables.

        A provider's key goes only to that provider's URL. With neither a URL nor a key there is
        no endpoint. `only_openai` leaves the variables of other providers unread.
        """
        model = model or variable("GREENROOM_MODEL")
        chosen: Any = protocol or variable("GREENROOM_PROTOCOL") or "auto"
        if base_url:
            known = PROVIDERS[:1] if only_openai else PROVIDERS
            owners = (each for each in known if _root(each.current_url) == _root(base_url))
            if api_key is None:
                api_key = next(filter(None, (each.key for each in owners)), None)
            return cls(base_url, protocol=chosen, api_key=api_key, model=model)
        provider = OPENAI if only_openai else choose_provider(model, chosen, has_key=bool(api_key))
        api_key = provider.key if api_key is None else api_key
        if not (api_key or variable(provider.url_variable)):
            return None
        if chosen == "auto" and variable(provider.url_variable):
            chosen = provider.protocol
        # Without its version, a provider's URL cannot be taken for that of its chat layer.
        url = provider.current_url
        url = url if provider.protocol == "auto" else _root(url)
        return cls(url, protocol=chosen, api_key=api_key, model=model)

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
        client = getattr(self.client, "_api_client", self.client)
        keys = [self.api_key, *(getattr(client, name, None) for name in ("api_key", "auth_token"))]
        words += [key for key in keys if isinstance(key, str)]
        for secret in sorted(words, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
                masked = rf"{re.escape(secret[:3])}[\w-]{{0,40}}(\*{{3,}}|\.{{3}})[\w-]*"
                text = re.sub(masked, "[hidden]", text)
        return text

    def _follow_client(self) -> None:
        """Take the URL and the protocol from the client, whose SDK is known by its package."""
        client = self.client
        packages = {kind.__module__.split(".")[0] for kind in type(client).__mro__}
        if "google" in packages and hasattr(client, "_api_client"):
            url, allowed = client._api_client._http_options.base_url, ["gemini"]
        elif packages & {"openai", "anthropic"} and inspect.iscoroutinefunction(
            getattr(client, "post", None)
        ):
            url = str(client.base_url)
            allowed = ["auto", "chat", "responses"] if "openai" in packages else ["anthropic"]
        else:
            raise InvalidInput(
                "client must be an async client of openai or anthropic, such as AsyncAzureOpenAI, "
                f"or a google.genai.Client, not a {type(client).__name__}"
            )
        if self.protocol not in ("auto", *allowed):
            raise InvalidInput(f"a {type(client).__name__} cannot speak {self.protocol!r}")
        if self.api_key or self.base_url not in (OPENAI.url, _clean_url(url)):
            raise InvalidInput("a client has its own URL and key: leave out base_url and api_key")
        object.__setattr__(self, "base_url", url)
        if self.protocol == "auto":
            object.__setattr__(self, "protocol", allowed[0])


EndpointFactory = Callable[[str, Scope], Awaitable[Endpoint | None]]


def _bare(url: str) -> str:
    path, mark, query = url.strip().partition("?")
    return _ROUTE.sub("", path.rstrip("/")) + mark + query


def _root(url: str) -> str:
    """The makers' own APIs are written both with and without their version."""
    url = _bare(url)
    return re.sub(r"(anthropic\.com|googleapis\.com)/v1(beta)?(/openai)?$", r"\1", url)


def _clean_url(url: object) -> str:
    # These errors do not repeat the URL, in case it is a key or holds one.
    try:
        parts = urlsplit(url.strip()) if isinstance(url, str) else None
        valid = parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not (valid and parts and isinstance(url, str)) or re.search(r"[\s\\\0-\x1f]", url.strip()):
        raise InvalidInput("base_url must be an http or https URL, as in http://localhost:8000/v1")
    if (
        "@" in parts.netloc
        or "#" in url
        or ("?" in url and not _API_VERSION.fullmatch(parts.query))
    ):
        raise InvalidInput(
            "base_url must have no user, password or fragment, and no query but ?api-version=; "
            "give credentials as api_key= or headers="
        )
    return _bare(url)


def _clean_secret(name: str, value: object) -> str:
    """A key read from a file often ends in a newline."""
    if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
        raise InvalidInput(f"{name} must be one line of ASCII text")
    return value.strip()
