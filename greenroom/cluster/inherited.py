"""A shard has its node's folder and environment, so the caller's are put into its options."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from greenroom import Endpoint


def inherited(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a runtime that would mean something else on a node, made to mean the same."""
    names = ("agents", "mcp", "skills")
    paths = {name: _absolute(options[name]) for name in names if options.get(name)}
    return paths | _endpoint(options)


def _absolute(given: Any) -> Any:
    if isinstance(given, str | os.PathLike):
        return Path(given).expanduser().absolute()
    return [_absolute(each) for each in given] if isinstance(given, list | tuple | set) else given


def _endpoint(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: options.get(name) for name in ("model", "base_url", "api_key", "protocol")}
    if not isinstance(given["model"], str | None):
        return {}
    endpoint = Endpoint.from_environment(**given, only_openai=callable(options.get("endpoints")))
    if endpoint is None:  # Only the nodes have the key.
        return {"model": given["model"] or os.environ.get("GREENROOM_MODEL", "").strip() or None}
    found = {name: getattr(endpoint, name) for name in given}
    return {name: value for name, value in found.items() if (name, value) != ("protocol", "auto")}
