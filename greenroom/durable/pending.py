"""Pending directives are those that a durable agent has issued and not yet heard back from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from greenroom.actors.executors import check_delay
from greenroom.base.budget import Budget
from greenroom.base.errors import GreenroomError, InvalidInput, StoreError
from greenroom.base.frozen import frozen_json
from greenroom.base.ids import new_id
from greenroom.directives.builtin import Perform, RunAgent, Schedule
from greenroom.directives.directive import Directive
from greenroom.durable.codec import Kind
from greenroom.models.messages import Content, Message
from greenroom.runs.planner import Planner


class OutcomeUnknown(GreenroomError):
    """A directive was in flight when its agent's process ended. It may or may not have happened."""


@dataclass(frozen=True, slots=True)
class Interrupted(Directive):
    """`on_directive_failed` gets this in place of a directive that only memory could hold."""

    kind: str
    """The name of its class, such as `Perform`."""
    function: str | None = None
    """The name of a `Perform`'s function."""


class _Entry(NamedTuple):
    """This is a directive in flight, with the form in which it is stored."""

    directive: Directive
    stored: dict[str, Any]


class PendingDirectives:
    """These are one agent's directives in flight, each with the form in which it is stored.

    They are told apart by identity, so each must be added as a copy of its own.
    """

    def __init__(self, kind: Kind, planner: Planner) -> None:
        self._kind = kind
        self._planner = planner
        self._entries: dict[str, _Entry] = {}
        self._keys: dict[int, str] = {}

    def __iter__(self) -> Iterator[Directive]:
        return iter([entry.directive for entry in self._entries.values()])

    @property
    def due_at(self) -> float | None:
        """Anything but a timer needs its agent awake at once."""
        return min((entry.stored.get("due", 0.0) for entry in self._entries.values()), default=None)

    @property
    def first_timer_at(self) -> float | None:
        timers = (each.stored for each in self._entries.values() if "due" in each.stored)
        return min((timer["due"] for timer in timers), default=None)

    def key_of(self, directive: Directive) -> str | None:
        return self._keys.get(id(directive))

    def add(self, directive: Directive, now: float) -> None:
        """Raises `InvalidInput` for a timer or a run that could not be taken up again."""
        if isinstance(directive, Schedule):
            key = new_id("timer") if directive.key is None else f"timer:{directive.key}"
            self._put(key, directive, self._dump_timer(directive, now))
        elif isinstance(directive, RunAgent):
            self._put(new_id("durable"), directive, self._dump_run(directive))
        else:
            self.add_by_name(directive)

    def add_by_name(self, directive: Directive) -> None:
        """Its arguments stay out of the store, since they may hold keys."""
        function = None
        if isinstance(directive, Perform):
            named = getattr(directive.function, "func", directive.function)
            function = getattr(named, "__name__", type(named).__name__)
        stored = {"type": "other", "kind": type(directive).__name__, "function": function}
        self._put(new_id("effect"), directive, stored)

    def settle(self, directive: Directive) -> None:
        if (key := self.key_of(directive)) is not None:
            self._drop(key)

    def cancel_timer(self, key: str) -> None:
        self._drop(f"timer:{key}")

    def clear(self) -> None:
        self._entries.clear()
        self._keys.clear()

    def dump(self) -> str:
        stored = {key: entry.stored for key, entry in self._entries.items()}
        return json.dumps(stored) if stored else "{}"

    def load(self, text: str, now: float) -> None:
        for key, stored in sorted(json.loads(text).items(), key=lambda e: e[1].get("due", 0.0)):
            self._put(key, self._directive(stored, now), stored)

    def _put(self, key: str, directive: Directive, stored: dict[str, Any]) -> None:
        self._drop(key)
        self._entries[key], self._keys[id(directive)] = _Entry(directive, stored), key

    def _drop(self, key: str) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            del self._keys[id(entry.directive)]

    def _dump_timer(self, timer: Schedule, now: float) -> dict[str, Any]:
        check_delay(timer.delay)
        if not isinstance(timer.key, str | None):
            raise InvalidInput(f"a timer's key must be text, not {timer.key!r:.60}")
        action = None if timer.action is None else self._kind.dump_action(timer.action)
        return {"type": "timer", "due": now + timer.delay, "key": timer.key, "action": action}

    def _dump_run(self, run: RunAgent) -> dict[str, Any]:
        if not isinstance(run.agent, str):
            raise InvalidInput("a durable agent's RunAgent needs the name of a registered agent")
        if not isinstance(run.budget, Budget | None):
            raise InvalidInput(f"budget must be a Budget, not {run.budget!r:.60}")
        typed = self._planner.output_type(run.output_type)
        stored = {
            "type": "run",
            "agent": run.agent,
            "prompt": Message.user(run.prompt).content,
            "then": self._kind.dump_then(run.then),
            "session": run.session,
            "budget": None if run.budget is None else run.budget.limits(),
            "output_type": None if typed is None else typed.key,
            "metadata": run.metadata,
        }
        return frozen_json("a RunAgent", stored)

    def _directive(self, stored: dict[str, Any], now: float) -> Directive:
        if stored["type"] == "timer":
            action = stored["action"] and self._kind.load_action(stored["action"])
            return Schedule(max(stored["due"] - now, 0.0), action, key=stored["key"])
        if stored["type"] == "other":
            return Interrupted(stored["kind"], stored["function"])
        if stored["type"] != "run":
            raise StoreError(f"a newer version of Greenroom stored a {stored['type']!r} directive")
        prompt, type_key = stored["prompt"], stored["output_type"]
        if not isinstance(prompt, str):
            prompt = list(TypeAdapter(Content).validate_python(prompt))
        typed = type_key and self._planner.find_output_type(type_key)
        if type_key and not typed:
            raise StoreError(f"a stored RunAgent needs {type_key} in Runtime(output_types=[...])")
        return RunAgent(
            stored["agent"],
            prompt,
            then=self._kind.load_then(stored["then"]),
            session=stored["session"],
            budget=None if stored["budget"] is None else Budget(**stored["budget"]),
            output_type=typed and typed.annotation,
            metadata=stored["metadata"],
        )
