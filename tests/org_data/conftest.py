import pytest

from greenroom.teams.org.context import ContextLoader
from greenroom.teams.org.data import MemoryOrgData, sample_company
from greenroom.teams.org.data.record import day_of


@pytest.fixture
def today(clock):
    return day_of(clock)


@pytest.fixture
def data(today):
    return MemoryOrgData({"larkspur": sample_company(today)})


@pytest.fixture
def loader(data, clock):
    return ContextLoader(data, clock=clock)
