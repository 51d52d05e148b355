import pytest

from tests.folders.folder import Folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my [repo]").mkdir()
    return Folder(tmp_path / "my [repo]")
