"""One scriptable agent, and the fixtures that the actor, signal and supervision tests share."""

import asyncio
from typing import Any

import pytest

from greenroom import Agent, Runtime, State
from greenroom.testing import SignalRecorder, wait_until_idle


class Seen(State):
    seen: tuple[Any, ...] = ()

    def plus(self, item):
        return self.evolve(seen=(*self.seen, item))


class Puppet(Agent[Seen, Any]):
    """Issues a list as directives, raises an exception, and remembers anything else."""

    def cmd(self, state, action):
        if isinstance(action, BaseException):
            raise action
        if isinstance(action, list):
            return state, action
        return state.plus(action), []

    def on_directive_failed(self, state, directive, error):
        return state.plus(error), []


def puppet(**attributes):
    """A `Puppet` class with other settings or hooks."""
    return type("Puppet", (Puppet,), attributes)


async def seen(ref):
    await wait_until_idle()
    return list(ref.state.seen)


async def crash(ref):
    ref.tell(RuntimeError("boom"))
    await wait_until_idle()


async def begun(coroutine):
    """Start a call, and let it get as far as it can."""
    task = asyncio.ensure_future(coroutine)
    await wait_until_idle()
    return task


def system_of(rt):
    return rt.supervisor._actor.system


class Gate:
    """Work that ends when the test says so."""

    def __init__(self):
        self.cancelled = False
        self._opened = asyncio.Event()

    def open(self):
        self._opened.set()

    async def wait(self, value=None):
        try:
            await self._opened.wait()
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        return value


class SlowJournal:
    """Each append waits until the test settles its future."""

    def __init__(self):
        self.steps, self.writes = [], []

    def append(self, step):
        self.steps.append(step)
        self.writes.append(asyncio.get_running_loop().create_future())
        return self.writes[-1]


@pytest.fixture
async def rt(clock):
    async with Runtime(clock=clock) as runtime:
        yield runtime


@pytest.fixture
def signals(rt):
    return SignalRecorder(rt.bus)
