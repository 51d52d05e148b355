"""This module names the workers."""

import itertools
from collections.abc import Container, Iterator

NAMES = (
    *("Alex", "Betty", "Cleo", "Dany", "Echo", "Finn", "Gwen", "Hugo", "Iris", "Jake"),
    *("Kate", "Liam", "Mona", "Noah", "Olga", "Pete", "Quinn", "Rose", "Sam", "Tina"),
)


def fresh_names(count: int, taken: Container[str] = ()) -> list[str]:
    """The first names that are not taken. After Tina come Alex-2, Betty-2 and so on."""
    return list(itertools.islice((name for name in _all_names() if name not in taken), count))


def _all_names() -> Iterator[str]:
    yield from NAMES
    for lap in itertools.count(2):
        yield from (f"{name}-{lap}" for name in NAMES)
