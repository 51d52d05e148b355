"""A scripted model says what a test tells it to."""

import asyncio
import inspect
import itertools
import json
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from greenroom.base.errors import InvalidInput, summarise
from greenroom.base.results import Usage
from greenroom.models.failures import refusal
from greenroom.models.messages import Message, Part, ToolCall
from greenroom.models.model import ModelError, ModelReply, ModelRequest, Stream
from greenroom.testing.replies import Broken, Call, Fault, Raw, Refusal, Reply, Thought

Responder = Callable[[ModelRequest], Any]
Script = Sequence[Reply] | Responder

ANY_AGENT = "*"


class ScriptedModel:
    """A scripted model gives prepared replies, for `Runtime(model=...)` or `ScriptedServer`.

        ScriptedModel({"clerk": [call("lookup", order=7), "It has shipped."]})

    A script is a list of replies, used once each and in order, or a function that answers every
    request. Scripts are keyed by an agent's path, its name or "*"; a lone script serves all agents.
    """

    def __init__(self, scripts: Mapping[str, Script] | Script, *, name: str = "scripted") -> None:
        self.name = name
        self.requests: list[ModelRequest] = []
        keyed = scripts if isinstance(scripts, Mapping) else {ANY_AGENT: scripts}
        self._scripts = {key: _load(key, script) for key, script in keyed.items()}
        self._call_numbers = itertools.count(1)
        self._problems: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any, traceback: object) -> None:
        if error is None:
            self.check()
        else:
            for problem in self._problems:
                error.add_note(problem)

    def check(self) -> None:
        """Fail if a reply is unused, a script ran out, or one of its functions raised."""
        unused = [
            f"the script for {key!r} has {len(script)} unused, starting with {script[0]!r:.200}"
            for key, script in self._scripts.items()
            if isinstance(script, deque) and script
        ]
        if self._problems or unused:
            raise AssertionError("\n".join([*self._problems, *unused]))

    def requests_from(self, agent: str) -> list[ModelRequest]:
        return [each for each in self.requests if agent in (each.agent, each.agent_path)]

    async def complete(self, request: ModelRequest, stream: Stream | None = None) -> ModelReply:
        reply = await self.next_reply(request)
        if isinstance(reply, Raw):
            raise self._problem("raw() replies need a ScriptedServer")
        if isinstance(reply, Refusal):
            failure = refusal(reply.status, reply.body)
            raise failure.as_error(failure.detail)
        if stream is not None:
            for word in words(reply.text if isinstance(reply, Broken) else reply.message.text):
                stream.delta(word)
        if isinstance(reply, Broken):
            if reply.how == "stall":
                await asyncio.Event().wait()
            raise ModelError("connection_failed", "the reply was cut off", retryable=True)
        return reply

    async def next_reply(self, request: ModelRequest) -> ModelReply | Fault:
        """Record the request, and take its reply from the script."""
        self.requests.append(request)
        reply: Any = self._take(request)
        try:
            while callable(reply):
                reply = reply(request)
                if inspect.isawaitable(reply):
                    reply = await reply
            if isinstance(reply, ModelReply | Fault):
                return reply
            message = self._message(reply)
        except ModelError:
            raise
        except Exception as error:
            problem = f"the script for {request.agent!r} raised {summarise(error)}"
            raise self._problem(problem) from error
        usage = Usage(1, sum(map(_tokens, request.messages)), _tokens(message))
        finish_reason = "tool_calls" if message.tool_calls else "stop"
        return ModelReply(message, request.model or self.name, usage, finish_reason)

    def _take(self, request: ModelRequest) -> Reply:
        keys = (request.agent_path, request.agent, ANY_AGENT)
        script = next((self._scripts[key] for key in keys if key in self._scripts), None)
        if script is None:
            raise self._problem(
                f"there is no script for {request.agent!r} (at {request.agent_path!r}), "
                f"only for {list(self._scripts)}"
            )
        if not isinstance(script, deque):
            return script
        if not script:
            last = request.messages[-1].text if request.messages else ""
            raise self._problem(
                f"the script for {request.agent!r} ran out; the last message was {last!r:.300}"
            )
        return script.popleft()

    def _message(self, reply: object) -> Message:
        if isinstance(reply, Message):
            return reply
        if isinstance(reply, BaseModel | Mapping):
            return Message.assistant(json.dumps(to_jsonable_python(reply), ensure_ascii=False))
        parts = reply if isinstance(reply, list | tuple) else [reply]
        if not all(isinstance(part, str | Call | Thought) for part in parts):
            raise InvalidInput(f"a reply is text, call(...) or a list of them, not {reply!r:.80}")
        calls = tuple(
            ToolCall(f"call_{next(self._call_numbers)}", part.name, part.arguments)
            for part in parts
            if isinstance(part, Call)
        )
        text = "".join(part for part in parts if isinstance(part, str))
        thoughts = [Part("reasoning", {"text": p.text}) for p in parts if isinstance(p, Thought)]
        if not thoughts:
            return Message("assistant", text, calls)
        order = (*thoughts, Part("text", length=len(text)), *(Part("call") for _ in calls))
        return Message("assistant", text, calls, parts=order, provider="scripted")

    def _problem(self, text: str) -> ModelError:
        # Kept for check(), because a parent agent may carry on after its child has failed.
        self._problems.append(text)
        return ModelError("script_error", text)


def words(text: str) -> list[str]:
    """The deltas in which `text` is streamed."""
    return re.findall(r"\S+\s*|\s+", text)


def _tokens(message: Message) -> int:
    return len(message.text.split()) + len(message.tool_calls)


def _load(key: str, script: Script) -> deque[Reply] | Responder:
    if callable(script):
        return script
    if not isinstance(script, list | tuple):
        raise InvalidInput(
            f"the script for {key!r} must be a list of replies or a function; "
            f"for one reply, write [{script!r:.60}]"
        )
    return deque(script)
