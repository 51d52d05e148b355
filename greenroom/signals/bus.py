"""The bus carries signals to subscribers, and directives to their executors."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import blinker

from greenroom.base.clock import Clock
from greenroom.base.errors import Conflict, NotFound
from greenroom.base.ids import new_id
from greenroom.base.log import logger
from greenroom.base.loop import RuntimeLoop
from greenroom.base.scope import DEFAULT_TENANT, check_name, check_optional_names
from greenroom.signals.patterns import normal_pattern
from greenroom.signals.signal import Signal, current_hops, custom_type, sealed
from greenroom.signals.subscription import Handler, Overflow, Subscription
from greenroom.signals.topics import Topics


class Bus:
    """This is a runtime's bus, `rt.bus`. A host may `subscribe` and `publish` from any thread.

    with rt.bus.subscribe("order.*", print):
        rt.bus.publish("order.paid", {"id": 7})
    """

    def __init__(self, home: RuntimeLoop, clock: Clock) -> None:
        self.topics = Topics()
        self._home = home
        self._clock = clock
        self._id_prefix = new_id("sig")
        self._ids = itertools.count(1)
        self._subscriptions: set[Subscription] = set()
        self._outgoing: deque[Signal] = deque()
        self._sending = False
        self._closed = False
        self._executors: dict[str, blinker.Signal] = {}

    def subscribe(
        self,
        pattern: str | Sequence[str],
        handler: Handler | None = None,
        *,
        channel: str | None = None,
        tenant: str | None = None,
        max_queue: int = 10_000,
        overflow: Overflow = "drop_oldest",
    ) -> Subscription:
        """Listen with a function, with a coroutine function, or by iterating over the result.

        Without `tenant` it hears every tenant, and without `channel` every channel. Several
        patterns share one queue, so their signals stay in order; one that matches two comes twice.
        """
        check_optional_names(channel=channel, tenant=tenant)
        given: Any = pattern if isinstance(pattern, list | tuple) and pattern else [pattern]
        patterns = dict.fromkeys(map(normal_pattern, given))
        subscription = Subscription(self._home, handler, max_queue, overflow)
        subscription.on_finished = self._subscriptions.discard
        self._subscriptions.add(subscription)
        disconnects = [
            self.topics.connect(subscription.offer, p, channel, tenant) for p in patterns
        ]

        def detach() -> None:
            for disconnect in disconnects:
                disconnect()

        subscription.detach = detach
        if self._closed:
            subscription.close()
        return subscription

    def publish(
        self,
        type: str,
        data: Any = None,
        *,
        tenant: str = DEFAULT_TENANT,
        channel: str | None = None,
        source: str = "host",
    ) -> None:
        """Send a signal of the host's own to subscribers, and to that tenant's agents."""
        check_name("a tenant", tenant)
        check_optional_names(channel=channel, source=source)
        channels = () if channel is None else (channel,)
        self.announce(
            custom_type(type), sealed(data), source=source, tenant=tenant, channels=channels
        )

    def wants(self, type: str) -> bool:
        """Whether anybody might hear this type, and so whether its payload is worth building."""
        return bool(self.topics.receiver_count and self.topics.patterns_matching(type))

    def announce(
        self,
        type: str,
        data: Any,
        *,
        source: str,
        tenant: str | None = None,
        run_id: str | None = None,
        agent_path: str | None = None,
        channels: tuple[str, ...] = (),
    ) -> None:
        """Publish without checks. Only unfiltered subscribers hear a signal with no tenant."""
        if self.wants(type):
            id = f"{self._id_prefix}-{next(self._ids)}"
            now, hops = self._clock.now(), current_hops.get()
            self.send(
                Signal(type, data, source, id, now, tenant, run_id, agent_path, channels, hops)
            )

    def send(self, signal: Signal) -> None:
        if not self._home.is_current():
            self._home.call(lambda: self.send(signal))
            return
        # Blinker would dispatch a nested signal first. One FIFO gives everybody the same order.
        self._outgoing.append(signal)
        if self._sending:
            return
        self._sending = True
        try:
            while self._outgoing:
                signal = self._outgoing.popleft()
                for topic in self.topics.matching(signal.type, signal.channels, signal.tenant):
                    topic.send(signal)
        finally:
            self._sending = False

    def serve(self, type: str, executor: Callable[..., None]) -> None:
        """Make `executor` the one receiver of a directive type. No subscription can reach it."""
        if type in self._executors:
            raise Conflict(f"'{type}' already has an executor")
        self._executors[type] = blinker.Signal()
        self._executors[type].connect(executor, weak=False)

    def dispatch(self, type: str, issuer: object, directive: object) -> None:
        if (executor := self._executors.get(type)) is None:
            raise NotFound(f"'{type}' has no executor; add one with rt.add_executor(...)")
        executor.send(issuer, directive=directive)

    async def close(self, timeout: float = 5.0) -> None:
        """End every subscription. Handlers have until the time-out to finish what is queued."""
        self._closed = True
        for subscription in list(self._subscriptions):
            subscription.close()
        if not self._subscriptions:
            return
        try:
            async with self._clock.timeout(timeout):
                await asyncio.gather(*[each.drain() for each in list(self._subscriptions)])
        except TimeoutError:
            logger().warning("cancelled subscribers that were still busy", seconds=timeout)
