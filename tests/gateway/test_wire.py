"""Proxies, compression and headers, against a server that sends exactly the bytes it is given."""

import asyncio
import gzip
import json
import zlib
from base64 import b64encode
from codecs import BOM_UTF8

import pytest

from greenroom.models import Endpoint
from greenroom.models.model import ModelError
from tests.gateway.rig import DONE, RecordingStream, asking, chunk, whole

BODY = whole(content="hi").chunks[0]
EVENTS = f"data: {json.dumps(chunk('stop', content='hi'))}\n\n{DONE}".encode()


def response(body=b"", status=200, kind="application/json", **headers):
    headers |= {"content_type": kind, "content_length": len(body), "connection": "close"}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body


@pytest.fixture
def listen(stack):
    async def listen(reply):
        heads = []

        async def answer(reader, writer):
            heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(reply)
            await reader.read()
            writer.close()

        server = await stack.enter_async_context(await asyncio.start_server(answer, "127.0.0.1", 0))
        return server.sockets[0].getsockname()[1], heads

    return listen


@pytest.fixture
def through_proxy(listen, open_gateway, monkeypatch):
    """The endpoint's address is the proxy's own, so nothing else can be contacted."""
    monkeypatch.setattr("greenroom.models.transport.http._NEVER_BY_PROXY", ())
    monkeypatch.setenv("no_proxy", "")

    async def through_proxy(address, reply, scheme="http"):
        port, heads = await listen(reply)
        monkeypatch.setenv(f"{scheme}_proxy", address.format(f"127.0.0.1:{port}"))
        url = f"{scheme}://127.0.0.1:{port}/v1"
        return open_gateway(Endpoint(url, api_key="the-key", model="m")), heads

    return through_proxy


@pytest.mark.parametrize("address", ["http://{}", "{}", " http://{}/\n"])
async def test_a_request_goes_through_the_proxy(through_proxy, address):
    gateway, heads = await through_proxy(address, response(BODY))
    assert (await gateway.complete(asking())).message.text == "hi"
    assert heads[0].startswith("POST http://127.0.0.1:")


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_gets_its_login_and_a_refusal_is_not_retried(through_proxy, scheme):
    address = "http://me%40work:%E2%82%ACuro@{}"
    gateway, heads = await through_proxy(address, response(status=407), scheme)
    with pytest.raises(ModelError, match="407") as caught:
        await gateway.complete(asking())
    [head] = heads
    assert caught.value.kind == "bad_proxy"
    assert f"Basic {b64encode('me@work:€uro'.encode()).decode()}" in head
    assert ("the-key" in head) == (scheme == "http")


@pytest.mark.parametrize(
    "address", ["socks5://me:secret@{}", "ftp://me:secret@{}", "http://me:secret#1@{}", "http://"]
)
async def test_an_unusable_proxy_is_named_without_its_password(through_proxy, address):
    gateway, heads = await through_proxy(address, response(BODY))
    with pytest.raises(ModelError, match="HTTP_PROXY must be") as caught:
        await gateway.complete(asking())
    assert (caught.value.kind, heads, "secret" in str(caught.value)) == ("bad_proxy", [], False)


async def test_no_proxy_is_honoured(through_proxy, monkeypatch):
    monkeypatch.setenv("no_proxy", "internal, 127.0.0.1")
    gateway, heads = await through_proxy("http://me:secret@{}", response(BODY))
    await gateway.complete(asking())
    assert heads[0].startswith("POST /v1/")
    assert "proxy-authorization" not in heads[0].lower()


@pytest.mark.parametrize(
    "reply",
    [
        response(zlib.compress(BODY), content_encoding="deflate"),
        response(gzip.compress(EVENTS), kind="text/event-stream", content_encoding="gzip"),
        response(BOM_UTF8 + BODY),
        response(BODY, set_cookie="a=" + "b" * 20_000),
    ],
    ids=["deflate", "gzipped events", "byte order mark", "long header"],
)
async def test_how_a_reply_is_wrapped_makes_no_difference(listen, open_gateway, reply):
    port, _ = await listen(reply)
    gateway = open_gateway(Endpoint(f"http://127.0.0.1:{port}", model="m"))
    assert (await gateway.complete(asking(), RecordingStream())).message.text == "hi"


@pytest.mark.parametrize("body", [b"not gzip", gzip.compress(BODY)[:-20]], ids=["corrupt", "cut"])
async def test_a_broken_compressed_reply_is_asked_for_again(listen, open_gateway, body):
    port, heads = await listen(response(body, content_encoding="gzip"))
    with pytest.raises(ModelError) as caught:
        await open_gateway(Endpoint(f"http://127.0.0.1:{port}", model="m")).complete(asking())
    assert (caught.value.retryable, len(heads)) == (True, 6)


async def test_missing_certificates_are_named(connect, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    gateway, _ = await connect([])
    with pytest.raises(ModelError, match="check SSL_CERT_FILE"):
        await gateway.complete(asking())
