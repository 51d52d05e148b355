"""Tools are the functions that a model may call."""

from greenroom.base.threads import in_thread, interrupting

__all__ = ["in_thread", "interrupting"]
