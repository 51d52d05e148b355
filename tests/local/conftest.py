import threading

import pytest
from huggingface_hub import constants

from greenroom.local.convert import Conversion
from tests.local.models import Hub, tiny_llama


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server
        server.shutdown()


@pytest.fixture
def convert(tmp_path):
    def convert(files=None):
        for name, content in (files or tiny_llama()).items():
            (tmp_path / name).write_bytes(content)
        Conversion(tmp_path).write(tmp_path / "tiny.gguf")
        return tmp_path / "tiny.gguf"

    return convert
