from contextlib import AsyncExitStack

import pytest

from greenroom.models import Endpoint, Gateway, Retry
from greenroom.testing import ScriptedServer
from tests.gateway.rig import WatchedClock


@pytest.fixture
def clock():
    return WatchedClock()


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda script: stack.enter_async_context(ScriptedServer(script))


@pytest.fixture
def open_gateway(stack, clock):
    """Its retries do not wait, unless the test gives a `retry` of its own."""

    def open_gateway(default=None, endpoints=None, **options):
        options = {"clock": clock, "retry": Retry(first_delay=0)} | options
        gateway = Gateway(default, endpoints, **options)
        stack.push_async_callback(gateway.close)
        return gateway

    return open_gateway


@pytest.fixture
def connect(serve, open_gateway):
    async def connect(script, *, endpoint=None, **options):
        server = await serve(script)
        default = Endpoint(server.base_url, **({"model": "m"} | (endpoint or {})))
        return open_gateway(default, **options), server

    return connect
