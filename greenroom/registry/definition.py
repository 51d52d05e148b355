"""This module defines `Definition`: an LLM agent's prompt, tools and signals."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, field_validator
from pydantic.dataclasses import dataclass

from greenroom.base.budget import Budget
from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import EMPTY, freeze
from greenroom.base.scope import check_name
from greenroom.base.settings import ModelSettings
from greenroom.registry.hooks import Hook, read_hooks
from greenroom.registry.schema import StateField, long_forms
from greenroom.registry.signals import LIFECYCLE, Channels, Signals
from greenroom.registry.tool_lists import Permission, permission_rules, tool_list

_Tools = Annotated[tuple[str, ...], BeforeValidator(tool_list)]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", defer_build=True))
class Definition:
    """A Definition describes an LLM agent: `Definition(name="clerk", prompt="...", tools=[find])`.

    It holds names and data only, so that it can be recorded with each run.
    """

    name: str
    description: str = ""
    """Tells another agent when to delegate to this one."""
    prompt: str = ""
    model: str | tuple[str, ...] | None = None
    """An id, an alias or `inherit`; or several, in order of preference."""
    tools: _Tools | None = None
    """`None` inherits the run's tools, and an empty list gives none."""
    disallowed_tools: _Tools = ()
    implied_tools: _Tools = ()
    """Tools that a file's format leaves on although `tools` does not list them."""
    permissions: Annotated[tuple[Permission, ...], BeforeValidator(permission_rules)] = ()
    hooks: tuple[Hook, ...] = ()
    """Commands to run before and after its tools. They may be given in Claude Code's form."""
    skills: _Tools = ()
    """The skills whose instructions it has from the start."""
    handoffs: tuple[str, ...] = ()
    """The agents to which it may give the conversation, with the tool `handoff`."""
    max_turns: Annotated[int, Field(ge=1)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """Short for the temperature in `settings`, and used when that has none."""
    settings: ModelSettings | None = None
    budget: Budget | None = None
    schema: Annotated[
        Mapping[str, StateField], BeforeValidator(long_forms), AfterValidator(freeze)
    ] = EMPTY
    channels: Channels = field(default_factory=Channels)
    signals: Signals = field(default_factory=Signals)
    agent_module: str | None = None
    """The import path of an `Agent` class to spawn under this name."""
    path: str | None = None
    """The file that it was read from."""
    extra: Annotated[Mapping[str, JsonValue], AfterValidator(freeze)] = EMPTY
    """The keys of that file which mean nothing to Greenroom."""

    if TYPE_CHECKING:  # What may be passed in is wider than what is kept.

        def __init__(
            self,
            *,
            name: str,
            description: str = "",
            prompt: str = "",
            model: str | Sequence[str] | None = None,
            tools: str | Sequence[str] | None = None,
            disallowed_tools: str | Sequence[str] = (),
            implied_tools: str | Sequence[str] = (),
            permissions: Mapping[str, Any] | Sequence[Permission] = (),
            hooks: Mapping[str, Any] | Sequence[Hook] = (),
            skills: str | Sequence[str] = (),
            handoffs: Sequence[str] = (),
            max_turns: int | None = None,
            temperature: float | None = None,
            settings: ModelSettings | None = None,
            budget: Budget | None = None,
            schema: Mapping[str, Any] = EMPTY,
            channels: Channels | Mapping[str, Any] = EMPTY,
            signals: Signals | Mapping[str, Any] = EMPTY,
            agent_module: str | type | None = None,
            path: str | None = None,
            extra: Mapping[str, Any] = EMPTY,
        ) -> None: ...

    @property
    def model_settings(self) -> ModelSettings | None:
        """`settings`, with `temperature` folded in."""
        if self.temperature is None:
            return self.settings
        return (self.settings or ModelSettings()).over(ModelSettings(temperature=self.temperature))

    @property
    def chosen_signals(self) -> dict[str, tuple[str, ...]]:
        """Each type that the model may send, with all the types that then go out."""
        emit, events = self.signals.emit, self.channels.events
        covered = {*LIFECYCLE, *(each.on for each in emit)}
        choices = {type: [type] for event, type in events.items() if event not in covered}
        for each in emit:
            if each.on not in LIFECYCLE:
                choices[each.type] = [each.type, events.get(each.on or "", each.type)]
        return {choice: tuple(dict.fromkeys(types)) for choice, types in choices.items()}

    @property
    def unused_keys(self) -> list[str]:
        """The keys of its file that have no effect, such as `color` or `hooks.Stop`."""
        keys = []
        for key, value in self.extra.items():
            is_block = key in ("greenroom", "hooks") and isinstance(value, Mapping)
            keys += [f"{key}.{each}" for each in value] if is_block else [key]  # type: ignore[union-attr]
        return keys

    def signals_on(self, event: str) -> tuple[str, ...]:
        """The types that announce `start`, `complete` or `error`."""
        types = [each.type for each in self.signals.emit if each.on == event]
        if event in self.channels.events or self.channels.broadcast_to:
            types.insert(0, self.channels.events.get(event, LIFECYCLE[event]))
        return tuple(dict.fromkeys(types))

    @field_validator("name")
    @classmethod
    def _usable_name(cls, name: str) -> str:
        check_name("an agent's name", name.strip())
        return name.strip()

    @field_validator("tools", "disallowed_tools", mode="before")
    @classmethod
    def _names_of_tools(cls, tools: Any) -> Any:
        if isinstance(tools, list | tuple):
            return [getattr(tool, "name", tool) for tool in tools]
        return tools

    @field_validator("hooks", mode="before")
    @classmethod
    def _hooks_by_event(cls, hooks: Any) -> Any:
        if not isinstance(hooks, Mapping):
            return hooks
        hooks, others = read_hooks(hooks)
        if others:
            raise InvalidInput(f"the events are PreToolUse and PostToolUse, not {others[0]!r}")
        return hooks

    @field_validator("agent_module", mode="before")
    @classmethod
    def _import_path(cls, target: Any) -> Any:
        path = import_path(target) if isinstance(target, type) else target
        if isinstance(path, str):
            parts = path.replace(":", ".", 1).split(".")
            if len(parts) < 2 or not all(part.isidentifier() for part in parts):
                raise InvalidInput(f"{path!r} cannot be imported; write it as 'shop.agents:Clerk'")
        return path


def import_path(target: type) -> str:
    return f"{target.__module__}:{target.__qualname__}"
