"""What can be asked of a run."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from greenroom.base.budget import Budget
from greenroom.base.errors import InvalidInput
from greenroom.base.runner import Seating
from greenroom.base.scope import check_name
from greenroom.base.settings import ModelSettings
from greenroom.llm.history import check_history
from greenroom.models.messages import Message
from greenroom.registry.definition import Definition
from greenroom.tools.tool import Tool
from greenroom.tools.workspace import Workspace


class RunOptions(TypedDict, total=False):
    tenant: str
    session: str | None
    """Runs of one session share a history, and take turns."""
    remember: bool
    """With `False` it takes its turn in the session, but neither reads nor adds to the history."""
    when_busy: Literal["queue", "reject"]
    """What happens when the session has a run at work. The default is to queue."""
    history: Sequence[Message]
    metadata: Mapping[str, Any]
    """JSON that is recorded with the run, and given to tools and factories in its `Scope`."""
    idempotency_key: str | None
    """Starting again with the same tenant and key gives the same run."""
    budget: Budget | None
    """The limits that it leaves out come from the runtime's budget."""
    model: str | None
    """For the agents that name none."""
    endpoints: Sequence[str]
    """Names to try in order."""
    settings: ModelSettings | None
    definitions: Sequence[Definition]
    """Agents for this run alone. They hide registered ones of the same names."""
    tools: Sequence[str | Tool] | None
    """A ceiling: no agent in the run gets a tool that is not listed, `task` included."""
    workspace: Workspace | None
    pool: Seating | str | None
    """Each conversation of the run needs one of this pool's workers."""


_TYPES: Mapping[str, Any] = {
    "budget": Budget,
    "settings": ModelSettings,
    "workspace": Workspace,
    "model": str,
    "remember": bool,
    "history": list | tuple,
    "endpoints": list | tuple,
    "definitions": list | tuple,
    "tools": list | tuple,
}


def check_options(options: RunOptions) -> None:
    given: Mapping[str, Any] = options
    for name, value in given.items():
        if name not in RunOptions.__optional_keys__:
            known = ", ".join([*RunOptions.__annotations__, "output_type"])
            raise InvalidInput(f"{name!r} is not an option of a run; the options are {known}")
        if name == "tenant" or (name in ("session", "idempotency_key") and value is not None):
            check_name(name, value)
        elif name in _TYPES and not isinstance(value, _TYPES[name] | None):
            expected = getattr(_TYPES[name], "__name__", "list")
            raise InvalidInput(f"{name} must be a {expected}, not {type(value).__name__}")
    if options.get("when_busy", "queue") not in ("queue", "reject"):
        raise InvalidInput(f"when_busy must be 'queue' or 'reject', not {options['when_busy']!r}")
    for definition in options.get("definitions") or ():
        if not isinstance(definition, Definition):
            raise InvalidInput(f"definitions must hold Definitions, not {definition!r:.60}")
    for name, kinds in (("endpoints", str), ("tools", str | Tool)):
        for each in given.get(name) or ():
            if not isinstance(each, kinds):
                raise InvalidInput(f"{name} must hold names, not a {type(each).__name__}")
    if not isinstance(getattr(pool := options.get("pool"), "name", pool), str | None):
        raise InvalidInput(f"pool must be a Pool or its name, not a {type(pool).__name__}")
    check_history(options.get("history") or ())
