"""This table holds the providers that are known by their host, key variable and model names."""

import os
from dataclasses import dataclass
from typing import Literal

ProtocolName = Literal["auto", "chat", "responses", "anthropic", "gemini"]


@dataclass(frozen=True, slots=True)
class Provider:
    """A provider is a public API, and the environment variables that people usually set for it."""

    url: str
    key_variables: tuple[str, ...]
    url_variable: str = ""
    protocol: ProtocolName = "auto"
    models: tuple[str, ...] = ()
    """How its models' names start. One that serves other makers' models has none."""

    @property
    def key(self) -> str | None:
        return next(filter(None, map(variable, self.key_variables)), None)

    @property
    def current_url(self) -> str:
        url = variable(self.url_variable) or self.url
        is_azure_root = self is AZURE and url and "/openai" not in url.partition("://")[2]
        return f"{url.rstrip('/')}/openai/v1" if is_azure_root else url


OPENAI = Provider("https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL")
ANTHROPIC = Provider(
    "https://api.anthropic.com/v1",
    ("ANTHROPIC_API_KEY",),
    "ANTHROPIC_BASE_URL",
    "anthropic",
    ("claude",),
)
GEMINI = Provider(
    "https://generativelanguage.googleapis.com/v1beta",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "GOOGLE_GEMINI_BASE_URL",
    "gemini",
    ("gemini", "gemma", "models/gem"),
)
AZURE = Provider("", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT")
_MISTRAL_MODELS = ("mistral", "ministral", "magistral", "codestral", "devstral", "pixtral")
PROVIDERS = (
    OPENAI,
    ANTHROPIC,
    GEMINI,
    Provider("https://api.deepseek.com", ("DEEPSEEK_API_KEY",), models=("deepseek",)),
    Provider("https://api.mistral.ai/v1", ("MISTRAL_API_KEY",), models=_MISTRAL_MODELS),
    Provider("https://api.x.ai/v1", ("XAI_API_KEY",), models=("grok",)),
    AZURE,
    Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    Provider("https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
)


def choose_provider(model: str | None, protocol: ProtocolName, *, has_key: bool) -> Provider:
    """Find the provider that is meant when no URL is given. `has_key` says that a key was."""
    if variable(OPENAI.url_variable):
        return OPENAI
    if protocol in ("anthropic", "gemini"):
        return ANTHROPIC if protocol == "anthropic" else GEMINI
    if not model:  # A key that is set for some other program does not make a default endpoint.
        return OPENAI
    name = model.lower()
    maker = next((p for p in PROVIDERS if name.startswith(p.models) and _is_plain(name)), None)
    if maker is not None and (has_key or maker.key):
        return maker
    if has_key:
        return OPENAI
    # OpenAI's key is no use for another maker's model, or for a name such as "openai/gpt-5".
    hosts = [p for p in PROVIDERS if not p.models and p.key and p.current_url]
    others = [p for p in hosts if p is not OPENAI] if maker or not _is_plain(name) else []
    return next(iter(others or hosts), OPENAI)


def variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _is_plain(model: str) -> bool:
    return "/" not in model.removeprefix("models/")
