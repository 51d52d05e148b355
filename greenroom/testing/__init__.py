"""Test agents without a network, a model or a wait."""

from greenroom.testing.clock import VirtualClock, wait_until_idle
from greenroom.testing.recorder import SignalRecorder

__all__ = ["SignalRecorder", "VirtualClock", "wait_until_idle"]
