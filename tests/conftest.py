import pytest

from greenroom.testing import VirtualClock

pytest_plugins = ["tests.postgres"]


@pytest.fixture
def clock():
    return VirtualClock()
