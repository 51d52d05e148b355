"""These subscriptions reach other processes. No signal crosses unless one asks for it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from greenroom import Runtime, Signal
from greenroom.cluster.link import Call, Link
from greenroom.cluster.server import Caller


class ClusterBus:
    """This is the runtime's bus, with each subscription repeated at the far end of every link."""

    def __init__(
        self, local: Any, links: Sequence[Link], on_loop: Callable[[Callable[[], None]], None]
    ) -> None:
        self._local, self._links, self._on_loop = local, links, on_loop

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local, name)

    def subscribe(self, pattern: Any, handler: Any = None, **options: Any) -> Any:
        subscription = self._local.subscribe(pattern, handler, **options)
        detach_here = subscription.detach
        calls: list[Call] = []

        def offer(item: tuple[Signal, int]) -> None:
            signal, dropped = item
            if not subscription.closed:
                subscription.dropped += dropped
                subscription.offer(signal)

        def attach() -> None:
            calls.extend(link.keep("subscribe", pattern, options) for link in self._links)
            for call in calls:
                call.on_item = offer

        def cancel() -> None:
            while calls:
                calls.pop().cancel()

        def detach() -> None:
            detach_here()
            self._on_loop(cancel)

        subscription.detach = detach
        self._on_loop(attach)
        return subscription


async def forward(runtime: Runtime, caller: Caller, pattern: Any, options: dict[str, Any]) -> None:
    """Emit each matching signal, with how many were dropped before it."""
    reported = 0

    def emit(signal: Signal) -> Awaitable[object] | None:
        nonlocal reported
        dropped, reported = subscription.dropped - reported, subscription.dropped
        try:
            caller.emit((signal, dropped))
        except Exception:  # Its payload cannot be pickled.
            caller.emit((replace(signal, data=signal.to_cloudevent()["data"]), dropped))
        return caller.backlog()

    # Only the subscriber's own queue may close it, since nobody would hear of it from here.
    if options.get("overflow") == "close":
        options = {**options, "overflow": "drop_newest"}
    with runtime.bus.subscribe(pattern, emit, **options) as subscription:
        await caller.hold()
