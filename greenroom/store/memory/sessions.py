"""Each session's history, and whose turn it is."""

from collections import OrderedDict
from collections.abc import Sequence

from greenroom.models.messages import Message
from greenroom.store.records import SessionChange

Key = tuple[str, str]
"""A tenant, and a name of its own."""


class Sessions:
    def __init__(self) -> None:
        self._queues: dict[Key, list[str]] = {}
        self._histories: OrderedDict[Key, tuple[float, list[Message]]] = OrderedDict()
        """With the time of their last use, oldest first."""

    def queue(self, key: Key) -> Sequence[str]:
        """The ids of its unfinished runs, oldest first."""
        return self._queues.get(key, ())

    def history(self, key: Key) -> Sequence[Message]:
        return tuple(self._histories.get(key, (0, ()))[1])

    def enter(self, key: Key, run_id: str) -> None:
        self._queues.setdefault(key, []).append(run_id)

    def leave(self, key: Key, run_id: str, change: SessionChange | None, now: float) -> None:
        self._queues[key].remove(run_id)
        if not self._queues[key]:
            del self._queues[key]
        _, messages = self._histories.pop(key, (0, []))
        if change is not None:
            messages[0 if change.replaces else len(messages) :] = change.messages
        self._histories[key] = (now, messages)

    def prune(self, now: float, ttl: float) -> None:
        while self._histories:
            key, (used_at, messages) = next(iter(self._histories.items()))
            if now - used_at < ttl:
                return
            del self._histories[key]
            if key in self._queues:  # A run that holds it, even while waiting, keeps it alive.
                self._histories[key] = (now, messages)

    def erase(self, tenant: str) -> None:
        for by_session in (self._queues, self._histories):
            for key in [key for key in by_session if key[0] == tenant]:
                del by_session[key]
