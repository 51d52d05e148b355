"""`Directive` is the base of every effect that an agent can ask for."""

import re
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class Directive:
    """A directive is an effect that an agent asks for. A new kind is a frozen dataclass of it."""

    signal_type: ClassVar[str] = "directive"
    """`directive.<kind>`, where the kind is the class's name in snake case."""

    def __init_subclass__(cls) -> None:
        kind = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        cls.signal_type = f"directive.{kind}"
