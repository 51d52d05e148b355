"""The codec turns a durable agent's values into JSON and back.

Nothing stored can cause an import.
"""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from greenroom.actors.agent import Agent
from greenroom.actors.state import State
from greenroom.base.checks import Timeout, check
from greenroom.base.errors import InvalidInput, NotFound, StoreError, explain
from greenroom.base.scope import check_name
from greenroom.directives.builtin import ToAction

DurableSource = type[Agent[Any, Any]] | Agent[Any, Any]
_Version = Annotated[int, Field(ge=1, lt=2**31)]


class Kind:
    """This is one class of durable agent, with the codec for its states and actions."""

    def __init__(self, source: DurableSource) -> None:
        agent = source() if isinstance(source, type) and issubclass(source, Agent) else source
        if not isinstance(agent, Agent):
            raise InvalidInput(f"durable must hold subclasses of Agent, not {source!r:.60}")
        self.agent, self.name, self.version = agent, name_of(agent), agent.state_version
        check_name("a durable agent's name", self.name)
        check(_Version, **{f"{self.name}.state_version": self.version})
        check(Timeout, **{f"{self.name}.hibernate_after": agent.hibernate_after})
        if agent.subscriptions:
            raise InvalidInput(
                f"{self.name} cannot be durable and have subscriptions, which it would miss while "
                "hibernating; subscribe on the bus, and send() from there"
            )
        self._declared = list(_classes(agent.contract.action_type))

    def dump_state(self, state: State) -> str:
        return _dump(self.agent.contract.state_type, state, f"the state of {self.name}")

    def load_state(self, text: str, version: int) -> State:
        if version < self.version:
            text = to_json(self.agent.migrate(json.loads(text), version)).decode()
        state: State = _load(self.agent.contract.state_type, text, f"state of {self.name}")
        return state

    def dump_action(self, action: Any) -> str:
        action = self.agent.contract.check_action(action)
        name = type(action).__name__
        tag = name if self._class_named(name) is type(action) else None
        annotation = self.agent.contract.action_type if tag is None else type(action)
        return json.dumps([tag, _dump(annotation, action, f"the action {name}")])

    def load_action(self, text: str) -> Any:
        tag, body = json.loads(text)
        annotation = self.agent.contract.action_type if tag is None else self._class_named(tag)
        if annotation is None:
            raise StoreError(f"a stored action is a {tag}, which {self.name} does not take")
        return _load(annotation, body, f"action for {self.name}")

    def dump_then(self, then: ToAction | None) -> list[Any] | None:
        if then is None:
            return None
        call = then if isinstance(then, partial) else partial(then)
        name = getattr(call.func, "__name__", "")
        if self._callable_named(name) != call.func:
            raise InvalidInput(
                f"then={name or call.func} cannot be stored; give a method of {self.name}, one of "
                "its action classes, or a functools.partial of either"
            )
        return [name, _dump(Any, [list(call.args), call.keywords], "then's arguments")]

    def load_then(self, stored: list[Any] | None) -> ToAction | None:
        if stored is None:
            return None
        if (function := self._callable_named(stored[0])) is None:
            raise StoreError(f"a stored RunAgent has then={stored[0]}, which {self.name} lacks")
        args, keywords = json.loads(stored[1])
        return partial(function, *args, **keywords) if args or keywords else function

    def _callable_named(self, name: str) -> ToAction | None:
        is_own = hasattr(type(self.agent), name) and not hasattr(Agent, name)
        return getattr(self.agent, name) if is_own else self._class_named(name)

    def _class_named(self, name: str) -> type | None:
        """Among the declared action types, or else the loaded models that derive from them."""
        found = {each for each in self._declared if each.__name__ == name}
        if not found:
            models = (each for each in self._declared if issubclass(each, BaseModel))
            found = {each for each in _descendants(models) if each.__name__ == name}
        return found.pop() if len(found) == 1 else None


class Kinds(dict[str, Kind]):
    """These are the classes in `Runtime(durable=[...])`, by name."""

    def __init__(self, sources: Iterable[DurableSource]) -> None:
        for kind in map(Kind, sources):
            if self.setdefault(kind.name, kind) is not kind:
                raise InvalidInput(f"two durable agents are named {kind.name}; give one a name")
        self.versions = {name: kind.version for name, kind in self.items()}

    def find(self, agent: DurableSource | str) -> Kind:
        if (name := name_of(agent)) not in self:
            raise NotFound(f"{name} is not durable here; add it to Runtime(durable=[...])")
        return self[name]


def name_of(agent: DurableSource | str) -> str:
    if isinstance(agent, str):
        return agent
    kind = agent if isinstance(agent, type) else type(agent)
    return getattr(agent, "name", None) or kind.__name__


def _dump(annotation: Any, value: Any, what: str) -> str:
    """Read back at once, because JSON turns some values into others without a word."""
    try:
        adapter = _adapter(annotation)
        text = adapter.dump_json(value, by_alias=True, round_trip=True, warnings=False)
        if adapter.validate_json(text, by_name=True) == value:
            return text.decode()
        why = (
            "it would be read back as something else. Look for a secret, a field typed Any, "
            "or a union of models that JSON cannot tell apart"
        )
    except (ValueError, PydanticUserError) as error:
        why = explain(error) if isinstance(error, ValidationError) else str(error).split("\n")[0]
    raise InvalidInput(f"{what} cannot be stored as JSON: {why}")


def _load(annotation: Any, text: str, what: str) -> Any:
    try:
        return _adapter(annotation).validate_json(text, by_name=True)
    except ValidationError as error:
        raise StoreError(f"a stored {what} could not be read: {explain(error)}") from None


@lru_cache(1024)
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _classes(annotation: Any) -> Iterator[type]:
    if get_origin(annotation) is Annotated:
        yield from _classes(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _classes(member)
    elif isinstance(annotation, type) and annotation is not Any:
        yield annotation


def _descendants(classes: Iterable[type]) -> Iterator[type]:
    for each in classes:
        yield from each.__subclasses__()
        yield from _descendants(each.__subclasses__())
