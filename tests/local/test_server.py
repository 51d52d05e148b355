import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from greenroom.base.errors import InvalidInput, MissingExtra
from greenroom.local import LocalModelError, local_model

pytestmark = pytest.mark.slow

LOOKUP = {"type": "function", "function": {"name": "look_up_order", "parameters": {}}}


def test_a_file_is_served_quietly_with_its_tools_until_the_block_ends(convert, capfd):
    with local_model(convert(), threads=1) as model:
        assert model.name == "tiny"
        assert model.base_url.startswith("http://127.0.0.1:")
        rendered = httpx.post(
            model.base_url.replace("/v1", "/apply-template"),
            json={"messages": [{"role": "user", "content": "Hello"}], "tools": [LOOKUP]},
            headers={"Origin": "https://page.example"},
        )
        assert "look_up_order" in rendered.json()["prompt"]
        assert "access-control-allow-origin" not in rendered.headers
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"{model.base_url}/models")
    assert capfd.readouterr() == ("", "")


def test_the_server_does_not_outlive_a_killed_parent(convert):
    program = (
        "import sys; from greenroom.local import local_model\n"
        "with local_model(sys.argv[1], threads=1) as m: print(m.base_url, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, convert()], **pipes) as parent:
        port = urlsplit(parent.stdout.readline().decode()).port
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            # An unfinished request, which a living server would wait on for an hour.
            connection.sendall(b"GET /health HTTP/1.1\r\n")
            parent.kill()
            try:
                heard = connection.recv(1)
            except ConnectionResetError:
                heard = b""
    assert heard == b""


@pytest.mark.parametrize(
    ("length", "reason"), [(0, "not a GGUF file"), (30_000, "could not serve")]
)
def test_a_damaged_file_is_one_clear_error(convert, length, reason):
    path = convert()
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(LocalModelError, match=reason), local_model(path):
        pass


def test_a_bad_size_is_refused():
    with pytest.raises(InvalidInput, match="1 or more"), local_model("a.gguf", threads=0):
        pass


def test_a_missing_extra_is_named_before_any_download(monkeypatch, hub):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(MissingExtra, match=r"\[local\]"), local_model("acme/tiny"):
        pass
    assert hub.requests == []
