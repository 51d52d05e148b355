"""This module resolves the model that a definition asks for."""

import re
from collections.abc import Mapping

from greenroom.registry.definition import Definition

_EXACT = "exact:"
_NEVER_AN_ID = re.compile(r"(sonnet|opus|haiku|default|auto)(\[.*)?|.*\s.*", re.IGNORECASE)
_PLAIN_ID = re.compile(r"(?!claude|sonnet|opus|haiku|gemini)(?![a-z]+$)[a-z0-9][a-z0-9._:-]*")


def resolve_model(definition: Definition, aliases: Mapping[str, str]) -> str | None:
    """The id to send, or `None` for the run's model. Of a list, the first that resolves is used."""
    if definition.model is None:
        return None
    known = {alias.casefold(): model for alias, model in aliases.items()}
    written = (definition.model,) if isinstance(definition.model, str) else definition.model
    for name in written:
        if name.startswith(_EXACT):
            return name.removeprefix(_EXACT).strip()
        model = known.get(name.casefold(), name)
        if model.casefold() == "inherit":
            return None
        if name.casefold() in known or _is_id(name, definition.path):
            return model
    return None


def _is_id(name: str, path: str | None) -> bool:
    """A file may have been written for another product, whose models this endpoint lacks."""
    if not name or _NEVER_AN_ID.fullmatch(name):
        return False
    if path is None:
        return True
    is_copilot = path.endswith((".agent.md", ".chatmode.md"))
    return not is_copilot and _PLAIN_ID.fullmatch(name) is not None
