"""This module splits a stream of server-sent events.

The openai client's reader has no limit on size, and httpx's cannot say when bytes last arrived.
"""

from codecs import BOM_UTF8


class EventSplitter:
    """A splitter turns chunks of bytes, cut anywhere, into the data of whole events."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the data of each event that `chunk` completes."""
        self._unfinished.append(chunk)
        if b"\n" not in chunk:
            return []
        lines = b"".join(self._unfinished).removeprefix(BOM_UTF8).split(b"\n")
        self._unfinished = [lines.pop()]
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif self._data and line in (b"", b"\r"):
                if data := b"\n".join(self._data).strip():
                    events.append(data)
                self._data = []
        return events

    def finish(self) -> list[bytes]:
        """Return a last event that no blank line followed."""
        return self.feed(b"\n\n")
