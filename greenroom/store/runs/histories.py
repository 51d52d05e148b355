"""`HistoryCache` keeps the decoded history of recent sessions, so a run decodes only new turns."""

from collections import OrderedDict
from dataclasses import dataclass

from greenroom.models.messages import Message
from greenroom.store.runs.rows import SessionKey

MAX_CHARACTERS = 32 << 20
_CHARACTERS_PER_TURN = 1000  # About what its objects take, besides their text.


@dataclass(frozen=True, slots=True)
class CachedHistory:
    """This is a session's history up to and including the turn of one run."""

    messages: tuple[Message, ...] = ()
    turns: int = 0
    characters: int = 0
    last_run: int = -(2**63)
    last_run_id: str | None = None
    """SQLite gives the number of a deleted run to another, but an id is never used again."""

    @property
    def size(self) -> int:
        return self.characters + self.turns * _CHARACTERS_PER_TURN


class HistoryCache:
    """The cache drops the sessions that were used longest ago. Change it only on the event loop."""

    def __init__(self) -> None:
        self._histories: OrderedDict[SessionKey, CachedHistory] = OrderedDict()
        self._size = 0

    def get(self, session: SessionKey) -> CachedHistory:
        return self._histories.get(session) or CachedHistory()

    def put(self, session: SessionKey, history: CachedHistory) -> None:
        self.forget(session)
        if history.last_run_id is not None and history.size <= MAX_CHARACTERS:
            self._histories[session] = history
            self._size += history.size
        while self._size > MAX_CHARACTERS:
            self.forget(next(iter(self._histories)))

    def forget(self, session: SessionKey) -> None:
        if (history := self._histories.pop(session, None)) is not None:
            self._size -= history.size

    def erase(self, tenant: str) -> None:
        for session in [each for each in self._histories if each[0] == tenant]:
            self.forget(session)
