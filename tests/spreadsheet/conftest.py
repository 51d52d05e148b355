import pytest

from greenroom.tools.spreadsheet import ReadOptions, read_spreadsheet


@pytest.fixture
def read(tmp_path):
    def read(content, name="sales.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_spreadsheet(path, ReadOptions(**options))

    return read
