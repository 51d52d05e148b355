"""A role is what a worker can be asked to be."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from greenroom.base.errors import Conflict, InvalidInput, NotFound
from greenroom.registry.definition import Definition


@dataclass(frozen=True, slots=True)
class Role:
    """A role is the definition that a worker runs, with words for what it is good at."""

    definition: Definition
    capabilities: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.definition.name


_BUILT_IN = (
    (
        "engineer",
        "Carries out one well-defined task.",
        "You are an engineer. Do the task you are given and nothing beyond it. Check your work, "
        "then report what you did and what is left.",
        ("code", "test", "debug"),
    ),
    (
        "planner",
        "Breaks a goal into tasks, and revises the plan.",
        "You are a planner. Break the goal into small tasks that can be done independently, and "
        "say how to tell that each is done. When given criticism, revise the plan to answer it.",
        ("planning", "analysis"),
    ),
    (
        "analyst",
        "Finds what is wrong with a plan or a result.",
        "You are an analyst. Look for gaps, risks and wrong assumptions in what you are shown. "
        "List the most serious first, each with a remedy. If it is sound, say so.",
        ("review", "analysis"),
    ),
)


class Roles:
    """This is `pool.roles`, which starts with engineer, planner and analyst."""

    def __init__(self) -> None:
        self._roles: dict[str, Role] = {}
        for name, description, prompt, capabilities in _BUILT_IN:
            definition = Definition(name=name, description=description, prompt=prompt)
            self.register(definition, capabilities)

    def __iter__(self) -> Iterator[Role]:
        return iter(list(self._roles.values()))

    def register(
        self, definition: Definition, capabilities: Iterable[str] = (), *, replace: bool = False
    ) -> Role:
        if not isinstance(definition, Definition):
            raise InvalidInput(
                f"a role is made from a Definition, not {definition!r:.60}; "
                "for a loaded agent, pass rt.registry.get(name)"
            )
        if definition.name in self._roles and not replace:
            raise Conflict(f"the role {definition.name!r} exists; pass replace=True to replace it")
        words = (capabilities,) if isinstance(capabilities, str) else tuple(capabilities)
        role = self._roles[definition.name] = Role(definition, words)
        return role

    def get(self, name: str) -> Role:
        if not isinstance(name, str) or name not in self._roles:
            raise NotFound(
                f"there is no role {name!r:.60}; the roles are {', '.join(self._roles)}. "
                "Add one with pool.roles.register(definition)"
            )
        return self._roles[name]

    def able_to(self, capability: str) -> list[Role]:
        return [role for role in self if capability in role.capabilities]
