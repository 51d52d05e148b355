"""These are the options of a run."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from pydantic import InstanceOf, SkipValidation
from typing_extensions import TypeVar

from greenroom.base import checks
from greenroom.base.budget import Budget
from greenroom.base.errors import InvalidInput
from greenroom.base.runner import WorkerPool
from greenroom.base.scope import check_name
from greenroom.base.settings import ModelSettings
from greenroom.llm.history import check_history
from greenroom.models.messages import Message
from greenroom.registry.definition import Definition
from greenroom.tools.tool import Tool
from greenroom.tools.workspace import Workspace

Output = TypeVar("Output", default=str)
"""The type of a run's answer, which is text unless an `output_type` is given."""


class RunOptions(TypedDict, total=False):
    """These are the keyword arguments of `Runtime.run` and `start`, besides `output_type`."""

    tenant: str
    session: str | None
    """Runs of one session share a history, and take turns."""
    remember: bool | None
    """With `False` it takes its turn in the session, but neither reads nor adds to the history."""
    when_busy: Literal["queue", "reject", "steer"]
    """What happens when the session has a run at work. The default is to queue.

    With "steer" the prompt is sent to that run as a message, and the caller gets that run.
    """
    history: Sequence[SkipValidation[Message]] | None
    metadata: SkipValidation[Mapping[str, Any]]
    """JSON that is recorded with the run, and given to tools and factories in its `Scope`."""
    idempotency_key: str | None
    """Starting again with the same tenant and key gives the same run."""
    budget: InstanceOf[Budget] | None
    """The limits that it leaves out come from the runtime's budget."""
    model: str | None
    """For the agents that name none."""
    endpoints: Sequence[str] | None
    """Names to try in order."""
    settings: InstanceOf[ModelSettings] | None
    definitions: Sequence[InstanceOf[Definition]] | None
    """Agents for this run alone. They hide registered ones of the same names."""
    tools: Sequence[str | InstanceOf[Tool]] | None
    """A ceiling: no agent in the run gets a tool that is not listed, `task` included."""
    workspace: InstanceOf[Workspace] | None
    pool: SkipValidation[WorkerPool | str | None]
    """Each conversation of the run needs one of this pool's workers."""


def check_options(options: RunOptions) -> None:
    given: Mapping[str, Any] = options
    for name in ("tenant", "session", "idempotency_key"):
        if name in given and (given[name] is not None or name == "tenant"):
            check_name(name, given[name])
    checks.check_options(RunOptions, options, "a run")
    if not isinstance(getattr(pool := options.get("pool"), "name", pool), str | None):
        raise InvalidInput(f"pool must be a Pool or its name, not a {type(pool).__name__}")
    check_history(options.get("history") or ())
