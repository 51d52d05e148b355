"""Memory lets agents keep notes about a subject, such as a customer, across sessions."""

from greenroom.memory.memory import Memory
from greenroom.memory.notes import Note

__all__ = ["Memory", "Note"]
