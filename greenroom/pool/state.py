"""What a pool's manager remembers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import SkipValidation

from greenroom.actors.state import State
from greenroom.base.errors import InvalidInput, NotFound
from greenroom.base.frozen import EMPTY, FrozenList
from greenroom.base.scope import check_name
from greenroom.pool.actions import Allocate, Claim
from greenroom.pool.names import fresh_names

MAX_SIZE = 10_000


@dataclass(frozen=True, slots=True)
class Hold:
    """A claim that has its worker."""

    claim: Claim
    since: float
    watcher: str | None = None
    """The reply address to tell when it ends."""


@dataclass(frozen=True, slots=True)
class Rest:
    since: float
    until: float


class PoolState(State):
    """Each name is in exactly one of `available`, `held` and `resting`."""

    name: str
    cooldown: float
    max_per_session: int | None
    max_waiting: int
    # Only `Moves` writes these, and validating a long queue at each step would cost the most.
    names: SkipValidation[list[str]]
    available: SkipValidation[list[str]]
    """The one that has been free for longest comes first, so work rotates."""
    held: SkipValidation[Mapping[str, tuple[Hold, ...]]] = EMPTY
    """A worker's holder, then each child that it is lent on to. The last one is using it."""
    resting: SkipValidation[Mapping[str, Rest]] = EMPTY
    waiting: SkipValidation[Mapping[str, Allocate]] = EMPTY
    """By ticket, in order of arrival."""


def new_pool(
    name: str = "default",
    size: int = 20,
    cooldown: float = 5.0,
    max_per_session: int | None = None,
    max_waiting: int = 10_000,
) -> PoolState:
    check_name("a pool's name", name)
    check_count("a pool's size", size, most=MAX_SIZE)
    check_seconds("cooldown", cooldown)
    check_count("max_waiting", max_waiting, least=0)
    if max_per_session is not None:
        check_count("max_per_session", max_per_session)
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


def check_count(what: str, count: object, *, least: int = 1, most: float = math.inf) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or not least <= count <= most:
        limits = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise InvalidInput(f"{what} must be a whole number, {limits}, not {count!r:.60}")


def check_seconds(what: str, time: object) -> None:
    if isinstance(time, bool) or not isinstance(time, int | float) or not 0 <= time < math.inf:
        raise InvalidInput(f"{what} must be 0 or more seconds, not {time!r:.60}")
