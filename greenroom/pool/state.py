"""`PoolState` is what a pool's manager remembers."""

import itertools
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, SkipValidation

from greenroom.actors.state import State
from greenroom.base.checks import check
from greenroom.base.errors import NotFound
from greenroom.base.frozen import EMPTY, FrozenList
from greenroom.base.scope import check_name
from greenroom.pool.actions import Allocate, Claim

PoolSize = Annotated[int, Field(ge=1, le=10_000)]
NAMES = (
    *("Alex", "Betty", "Cleo", "Dany", "Echo", "Finn", "Gwen", "Hugo", "Iris", "Jake"),
    *("Kate", "Liam", "Mona", "Noah", "Olga", "Pete", "Quinn", "Rose", "Sam", "Tina"),
)


@dataclass(frozen=True, slots=True)
class Assignment:
    """An assignment is a claim that has its worker."""

    claim: Claim
    since: float
    watcher: str | None = None
    """The reply address to tell when it ends."""


@dataclass(frozen=True, slots=True)
class Rest:
    """A rest is the cooldown of a worker that was released."""

    since: float
    until: float
    tenant: str
    """Whose work it rests from. Until the rest ends, it counts as that tenant's."""


class PoolState(State):
    """This is a pool's state. Each name is in one of `available`, `held` and `resting`."""

    name: str
    cooldown: float
    max_per_session: int | None
    max_waiting: int
    # Only `PoolUpdate` writes these, and validating a long queue at each step would cost the most.
    names: SkipValidation[list[str]]
    available: SkipValidation[list[str]]
    """The one that has been free for longest comes first, so work rotates."""
    held: SkipValidation[Mapping[str, tuple[Assignment, ...]]] = EMPTY
    """A worker's holder, then each child that it is lent on to. The last one is using it."""
    resting: SkipValidation[Mapping[str, Rest]] = EMPTY
    waiting: SkipValidation[Mapping[str, Allocate]] = EMPTY
    """By ticket, in order of arrival."""
    queues: SkipValidation[Mapping[str, tuple[str, ...]]] = EMPTY
    """Each tenant's waiting tickets. The tenant that was served last comes last."""
    is_shared: bool = False
    """Whether a tenant other than the default one has ever asked for a worker."""


def new_pool(
    name: str = "default",
    size: int = 20,
    cooldown: float = 5.0,
    max_per_session: int | None = None,
    max_waiting: int = 10_000,
) -> PoolState:
    check_name("a pool's name", name)
    check(PoolSize, size=size)
    names = FrozenList(fresh_names(size))
    return PoolState(
        name=name,
        cooldown=cooldown,
        max_per_session=max_per_session,
        max_waiting=max_waiting,
        names=names,
        available=names,
    )


def unknown_worker(pool: str, name: object) -> NotFound:
    return NotFound(f"pool {pool!r} has no worker {name!r:.60}; status() lists them")


def fresh_names(count: int, taken: Container[str] = ()) -> list[str]:
    """The first names that are not taken. After Tina come Alex-2, Betty-2 and so on."""
    return list(itertools.islice((name for name in _all_names() if name not in taken), count))


def _all_names() -> Iterator[str]:
    yield from NAMES
    for lap in itertools.count(2):
        yield from (f"{name}-{lap}" for name in NAMES)
