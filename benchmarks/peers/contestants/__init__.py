"""Each module has `enter(job)`: a context manager that gives a function for doing one run."""

import sys
from importlib import import_module

from benchmarks.peers.isolation import require_isolation


def enter(module, job):
    """`module:folder` has the module import its framework from that folder."""
    require_isolation()
    module, _, source = module.partition(":")
    if source:
        sys.path.insert(0, source)
    return import_module(f"{__name__}.{module}").enter(job)
