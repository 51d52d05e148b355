"""A runtime's model is chosen here, from `--model`, `--base-url` and the environment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from greenroom import Endpoint, InvalidInput, ModelSettings
from greenroom.cli.options import ModelOptions

LOCAL = "local:"


def is_local(options: ModelOptions) -> bool:
    return (options.model or "").startswith(LOCAL)


def is_configured(options: ModelOptions) -> bool:
    return is_local(options) or Endpoint.from_environment(**_endpoint_options(options)) is not None


def settings_of(options: ModelOptions) -> ModelSettings | None:
    settings = ModelSettings(
        reasoning_effort=options.effort,
        temperature=options.temperature,
        max_output_tokens=options.max_output_tokens,
        context_window=options.context_window,
    )
    return None if settings == ModelSettings() else settings


def require_endpoint(options: ModelOptions) -> None:
    if not is_configured(options):
        raise InvalidInput(
            "no model endpoint is set. Set OPENAI_BASE_URL or a provider's key, such as "
            "OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY, and --model or GREENROOM_MODEL; "
            "or pass --model local: to download a small model and serve it here"
        )


@contextmanager
def served_model(options: ModelOptions) -> Iterator[dict[str, Any]]:
    """Arguments for `Runtime`. A local model is downloaded, and served until the block ends."""
    settings = {"settings": given} if (given := settings_of(options)) else {}
    if not is_local(options):
        yield _endpoint_options(options) | settings
        return
    if options.base_url:
        raise InvalidInput("a local: model has an address of its own, so leave out --base-url")
    from greenroom.local import DEFAULT_MODEL, local_model

    name = str(options.model).removeprefix(LOCAL) or DEFAULT_MODEL
    with local_model(name, **_sizes(context="CONTEXT", threads="THREADS")) as model:
        # It answers one request at a time, so the others wait here, where no time-out runs.
        yield {"endpoints": {"default": model.endpoint}, "max_model_requests": 1, **settings}


def _endpoint_options(options: ModelOptions) -> dict[str, Any]:
    return {"model": options.model, "base_url": options.base_url, "protocol": options.protocol}


def _sizes(**variables: str) -> dict[str, int]:
    sizes = {}
    for argument, suffix in variables.items():
        if text := os.environ.get(variable := f"GREENROOM_LOCAL_{suffix}", "").strip():
            if not text.isdecimal():
                raise InvalidInput(f"{variable} must be a whole number, not {text!r:.40}")
            sizes[argument] = int(text)
    return sizes
