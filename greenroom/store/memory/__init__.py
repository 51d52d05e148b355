"""The store of a runtime that was given none."""

from greenroom.store.memory.store import MemoryStore

__all__ = ["MemoryStore"]
