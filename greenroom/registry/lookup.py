"""This module finds agents by an inexact name, and lists them for a model."""

from collections.abc import Iterable, Mapping

from greenroom.base.errors import NotFound
from greenroom.registry.definition import Definition

MAX_LISTED = 20
MAX_DESCRIPTION = 400


def unknown_agent(name: str, known_names: Iterable[str]) -> NotFound:
    """The error for a name that is not among those that the caller may know of."""
    known = sorted(known_names)
    message = f"there is no agent named {name!r:.80}"
    if not known:
        return NotFound(f"{message}, and none is available")
    close = _closest(str(name), known)[:3]
    message += f"; did you mean {' or '.join(map(repr, close))}?" if close else "."
    more = f" and {len(known) - MAX_LISTED} more" if len(known) > MAX_LISTED else ""
    return NotFound(f"{message} Available: {', '.join(known[:MAX_LISTED])}{more}")


def search(query: str, definitions: Mapping[str, Definition]) -> list[Definition]:
    """Those with a similar name, best first, then those whose description has the query's words."""
    names = _closest(query, list(definitions))
    wanted = query.casefold().split()
    names += [
        name
        for name, definition in definitions.items()
        if wanted and all(word in f"{name} {definition.description}".casefold() for word in wanted)
    ]
    return [definitions[name] for name in dict.fromkeys(names)]


def describe(definitions: Iterable[Definition] | Mapping[str, Definition]) -> str:
    """One short line for each agent. It is sent with every request, so examples are left out."""
    listed = definitions.values() if isinstance(definitions, Mapping) else definitions
    return "\n".join(f"- {each.name}: {summary(each)}".removesuffix(": ") for each in listed)


def summary(definition: Definition) -> str:
    text = definition.description.partition("<example>")[0][: 4 * MAX_DESCRIPTION]
    text = " ".join(text.replace("\\n", " ").split()).removesuffix(" -")
    text = text.removesuffix("Examples:").removesuffix("Example:").rstrip()
    return text if len(text) <= MAX_DESCRIPTION else text[: MAX_DESCRIPTION - 1] + "…"


def _closest(query: str, names: list[str]) -> list[str]:
    from rapidfuzz import fuzz, process, utils

    found = process.extract(
        query[:200],
        names,
        scorer=fuzz.WRatio,
        processor=utils.default_process,
        score_cutoff=70,
        limit=None,
    )
    return [name for name, _, _ in found]
