"""This package tests agents without a network, a model or a wait."""

from greenroom.testing.clock import VirtualClock, wait_until_idle
from greenroom.testing.guard import refuse_real_endpoints
from greenroom.testing.model import ScriptedModel
from greenroom.testing.recorder import SignalRecorder
from greenroom.testing.replay import Recording
from greenroom.testing.replies import call, cut, fail, raw, stall, think
from greenroom.testing.server import ScriptedServer

__all__ = [
    "Recording",
    "ScriptedModel",
    "ScriptedServer",
    "SignalRecorder",
    "VirtualClock",
    "call",
    "cut",
    "fail",
    "raw",
    "refuse_real_endpoints",
    "stall",
    "think",
    "wait_until_idle",
]
