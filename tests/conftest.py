import gc
import os

import pytest

from greenroom.testing import VirtualClock, refuse_real_endpoints

pytest_plugins = ["tests.postgres"]


def pytest_collection_finish():
    """Spare each later collection the walk through every library that the tests import."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture(autouse=True)
def _no_real_endpoints(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OPENAI_") or name == "GREENROOM_MODEL":
            monkeypatch.delenv(name)
    with refuse_real_endpoints():
        yield
