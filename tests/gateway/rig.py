"""A gateway, the servers it talks to, and the wire shapes that tests script."""

import asyncio
import json

from greenroom.base.scope import Scope
from greenroom.base.settings import ModelSettings
from greenroom.models import Endpoint
from greenroom.models.gateway import PROTOCOLS
from greenroom.models.messages import Message
from greenroom.models.model import ModelRequest
from greenroom.models.protocols.choice import plan_attempt
from greenroom.testing import VirtualClock, raw

DONE = "data: [DONE]\n\n"


def asking(text="hi", *, tenant="acme", **fields):
    defaults = {"agent": "clerk", "agent_path": "clerk", "messages": (Message.user(text),)}
    return ModelRequest(scope=Scope(tenant), **(defaults | fields))


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def fragment(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def streamed_calls(*fragments, finish="tool_calls"):
    return raw(*(chunk(tool_calls=[each]) for each in fragments), chunk(finish), DONE)


def whole(finish="stop", usage=None, **message):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
    return raw(json.dumps({"choices": [choice], "usage": usage}))


class RecordingStream:
    """A stream that keeps what it is told. A reset is `None`."""

    def __init__(self):
        self.events = []

    def delta(self, text):
        self.events.append(text)

    def reset(self):
        self.events.append(None)

    @property
    def text(self):
        start = max((at + 1 for at, event in enumerate(self.events) if event is None), default=0)
        return "".join(self.events[start:])


class WatchedClock(VirtualClock):
    """Tells a test how many requests are asleep in a back-off, which a socket hides."""

    sleepers = 0

    async def sleep(self, seconds):
        self.sleepers += 1
        try:
            await super().sleep(seconds)
        finally:
            self.sleepers -= 1


async def until(condition):
    """Turn the loop until bytes in flight on a socket have had their effect."""
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0)


def attempt(protocol="chat", request=None, *, refused=(), url="http://127.0.0.1:1/v1", **settings):
    """An attempt that needs no socket."""
    endpoint, given = Endpoint(url, protocol=protocol), ModelSettings(**settings)
    return plan_attempt(request or asking(), endpoint, "m", given, frozenset(refused), False)


def written(planned):
    return json.loads(PROTOCOLS[planned.protocol].write(planned))


def sent(protocol, *messages, **options):
    return written(attempt(protocol, asking(messages=messages), **options))


def read(protocol, response, listener=None, **options):
    """Read a whole response, or a list of events."""
    reader = PROTOCOLS[protocol].reader(attempt(protocol, **options), RecordingStream(), listener)
    if isinstance(response, list):
        reader.add_events([json.dumps(each).encode() for each in response])
    else:
        reader.add((response if isinstance(response, str) else json.dumps(response)).encode())
    return reader.build()
