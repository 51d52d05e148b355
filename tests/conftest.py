import gc
import os
from contextlib import suppress

import pytest

from greenroom.models.providers import PROVIDERS
from greenroom.testing import VirtualClock, refuse_real_endpoints

pytest_plugins = ["tests.postgres"]


def pytest_configure():
    """Keep `tmp_path` in memory if there is room, since a store syncs its file at each commit."""
    with suppress(OSError, AttributeError):
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 4 << 30 and not memory.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector its walks through every library that the tests import."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


_VARIABLES = {"GREENROOM_MODEL", "GREENROOM_PROTOCOL"}.union(
    *((*provider.key_variables, provider.url_variable) for provider in PROVIDERS)
)


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture(autouse=True)
def _no_real_endpoints(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_")) or name in _VARIABLES:
            monkeypatch.delenv(name)
    with refuse_real_endpoints():
        yield
