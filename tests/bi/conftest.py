import pytest

from greenroom.teams.bi import ArtifactStore
from tests.bi.databases import ENGINES, create


@pytest.fixture(params=ENGINES)
def url(request):
    return create(request.param, request)


@pytest.fixture
def store(tmp_path):
    return ArtifactStore(tmp_path / "artifacts")
