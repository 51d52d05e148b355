import gc
import os

import pytest

from greenroom.models.providers import PROVIDERS
from greenroom.testing import VirtualClock, refuse_real_endpoints

pytest_plugins = ["tests.postgres"]


def pytest_collection_finish():
    """Spare each later collection the walk through every library that the tests import."""
    gc.collect()
    gc.freeze()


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
