"""This module describes the channels and signals that a definition declares."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict
from pydantic.dataclasses import dataclass

from greenroom.base.frozen import EMPTY, FrozenDict
from greenroom.base.scope import check_name
from greenroom.signals.patterns import normal_pattern
from greenroom.signals.signal import custom_type

LIFECYCLE: Mapping[str, str] = FrozenDict(
    start="agent.work_started", complete="agent.work_completed", error="agent.work_failed"
)
"""The events that the runtime announces, each with the type it has on a channel by default."""

_STRICT = ConfigDict(extra="forbid", defer_build=True)


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, Mapping) else () if value is None else value


def _channel(name: str) -> str:
    check_name("a channel", name)
    return name


def _event(name: str) -> str:
    name = name.removeprefix("on_")
    return {"completed": "complete", "started": "start", "failed": "error"}.get(name, name)


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


_Event = Annotated[str, AfterValidator(_event)]
_SignalType = Annotated[str, AfterValidator(custom_type)]


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class Channels:
    """Channels says where an agent's events are announced, and under which types."""

    broadcast_to: Annotated[
        tuple[Annotated[str, AfterValidator(_channel)], ...], BeforeValidator(_as_list)
    ] = ()
    events: Annotated[Mapping[_Event, _SignalType], AfterValidator(FrozenDict)] = EMPTY
    """The signal type that announces each event. `on_start` is kept as `start`."""


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class Emission:
    """An Emission is a signal that an agent may send."""

    type: _SignalType
    on: _Event | None = None
    """The runtime sends it on `start`, `complete` or `error`. Otherwise the model chooses when."""
    description: str = ""


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class Trigger:
    """A Trigger is a pattern of signals that wake an agent."""

    pattern: Annotated[str, AfterValidator(normal_pattern)]
    action: str | None = None
    """What the agent is asked to do about the signal."""


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class Signals:
    """Signals lists what an agent sends and what it subscribes to."""

    emit: Annotated[
        tuple[Annotated[Emission, _short_for("type")], ...], BeforeValidator(_as_list)
    ] = ()
    subscribe: Annotated[
        tuple[Annotated[Trigger, _short_for("pattern")], ...], BeforeValidator(_as_list)
    ] = ()
