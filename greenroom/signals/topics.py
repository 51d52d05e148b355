"""A topic is the blinker signal for one pattern, channel and tenant that has a subscriber."""

import threading
from collections.abc import Callable, Iterator

import blinker

from greenroom.signals.patterns import PatternIndex
from greenroom.signals.signal import Signal

Receiver = Callable[[Signal], None]

_MAX_CACHED_TYPES = 4096


class Topics:
    """This keeps the topics in use. It is thread-safe, and deletes one with its last receiver."""

    def __init__(self) -> None:
        self.receiver_count = 0
        self._lock = threading.Lock()
        self._index = PatternIndex()
        self._topics: dict[str, dict[tuple[str | None, str | None], blinker.Signal]] = {}
        self._patterns_by_type: dict[str, tuple[str, ...]] = {}

    def connect(
        self, receiver: Receiver, pattern: str, channel: str | None, tenant: str | None
    ) -> Callable[[], None]:
        """Add a receiver, and return the function that removes it."""
        with self._lock:
            if pattern not in self._topics:
                self._topics[pattern] = {}
                self._index.add(pattern)
                self._patterns_by_type = {}
            topic = self._topics[pattern].setdefault((channel, tenant), blinker.Signal())
            topic.connect(receiver, weak=False)
            self.receiver_count += 1

        def disconnect() -> None:
            with self._lock:
                before = len(topic.receivers)
                topic.disconnect(receiver)
                self.receiver_count -= before - len(topic.receivers)
                if before and not topic.receivers:
                    self._delete(pattern, channel, tenant)

        return disconnect

    def patterns_matching(self, signal_type: str) -> tuple[str, ...]:
        patterns = self._patterns_by_type.get(signal_type)
        if patterns is None:
            with self._lock:
                if len(self._patterns_by_type) >= _MAX_CACHED_TYPES:
                    self._patterns_by_type = {}
                patterns = self._patterns_by_type[signal_type] = self._index.matching(signal_type)
        return patterns

    def matching(
        self, signal_type: str, channels: tuple[str, ...], tenant: str | None
    ) -> Iterator[blinker.Signal]:
        for pattern in self.patterns_matching(signal_type):
            topics = self._topics.get(pattern, {})
            for channel in (None, *channels):
                for listener in (None,) if tenant is None else (None, tenant):
                    if (topic := topics.get((channel, listener))) is not None:
                        yield topic

    def _delete(self, pattern: str, channel: str | None, tenant: str | None) -> None:
        del self._topics[pattern][channel, tenant]
        if not self._topics[pattern]:
            del self._topics[pattern]
            self._index.remove(pattern)
            self._patterns_by_type = {}
