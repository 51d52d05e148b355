"""Each module has `enter(job)`: a context manager that gives a function for doing one run."""

from importlib import import_module

from benchmarks.peers.isolation import require_isolation


def enter(module, job):
    require_isolation()
    return import_module(f"{__name__}.{module}").enter(job)
