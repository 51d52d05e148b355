"""A scripted server is a scripted model behind a real socket."""

import asyncio
import json
import threading
from collections.abc import Coroutine, Iterable, Mapping
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote

from greenroom.base.errors import Refused, summarise
from greenroom.base.results import Usage
from greenroom.base.scope import Scope
from greenroom.models.messages import Message
from greenroom.models.model import ModelError, ModelReply, ModelRequest
from greenroom.testing.model import Script, ScriptedModel
from greenroom.testing.replies import Broken, Fault, Raw, Refusal, fail
from greenroom.testing.wire import anthropic, chat, gemini, responses

if TYPE_CHECKING:
    from aiohttp import web

_JSON = {"content-type": "application/json"}
_EVENTS = {"content-type": "text/event-stream"}
_ROUTES = {
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    "/v1/messages": anthropic,
    "/{version}/models/{model:.+}:{method:(streamG|g)enerateContent}": gemini,
}


class ScriptedServer:
    """A scripted server answers on a loopback port, in whichever of the four protocols it is asked.

        with ScriptedServer(["Hello."]) as server:
            endpoint = Endpoint(server.base_url, protocol="anthropic", model="m")

    `async with` serves on the current event loop; `with` serves from a thread of its own.
    """

    def __init__(self, model: ScriptedModel | Mapping[str, Script] | Script) -> None:
        self.model = model if isinstance(model, ScriptedModel) else ScriptedModel(model)
        self.bodies: list[dict[str, Any]] = []
        """The JSON of each request, in order of arrival."""
        self.headers: list[dict[str, str]] = []
        """The headers of each request, with their names in lower case."""
        self.protocols: list[str] = []
        """The protocol of each request: "chat", "responses", "anthropic" or "gemini"."""
        self._port: int | None = None
        self._handlers: set[asyncio.Task[Any]] = set()

    @property
    def base_url(self) -> str:
        if self._port is None:
            raise Refused("the server has not started; use `with ScriptedServer(...) as server:`")
        return f"http://127.0.0.1:{self._port}/v1"

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point a subprocess here."""
        return {"OPENAI_BASE_URL": self.base_url, "GREENROOM_MODEL": self.model.name}

    async def __aenter__(self) -> Self:
        from aiohttp import web  # On use: most tests need no server.

        app = web.Application(client_max_size=2**30)
        for path, wire in _ROUTES.items():
            app.router.add_post(path, partial(self._handle, wire))
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        self._port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *exception: object) -> None:
        for handler in self._handlers:
            handler.cancel()
        await self._runner.cleanup()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="scripted-server", daemon=True
        )
        self._thread.start()
        self._on_thread(self.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        self._on_thread(self.__aexit__())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _on_thread(self, work: Coroutine[Any, Any, object]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _handle(self, wire: ModuleType, request: "web.Request") -> "web.StreamResponse":
        handler = asyncio.current_task()
        assert handler is not None
        self._handlers.add(handler)
        try:
            return await _respond(wire, request, *await self._reply_to(wire, request))
        finally:
            self._handlers.discard(handler)

    async def _reply_to(
        self, wire: ModuleType, request: "web.Request"
    ) -> tuple[ModelReply | Fault, bool]:
        protocol = wire.__name__.rpartition(".")[2]
        headers = {name.lower(): value for name, value in request.headers.items()}
        try:
            body = json.loads(await request.read())
            asked = ModelRequest(
                scope=Scope(),  # It never travels.
                agent=unquote(headers.get("x-greenroom-agent", "")),
                agent_path=unquote(headers.get("x-greenroom-agent-path", "")),
                model=request.match_info.get("model") or body.get("model"),
                **wire.read_request(body),
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            return fail(400, f"not a {protocol} request: {summarise(error)}"), False
        self.bodies.append(body)
        self.headers.append(headers)
        self.protocols.append(protocol)
        is_streamed = bool(body.get("stream")) or request.path.endswith(":streamGenerateContent")
        try:
            return await self.model.next_reply(asked), is_streamed
        except ModelError as error:
            return fail(500 if error.retryable else 400, str(error)), False


async def _respond(
    wire: ModuleType, request: "web.Request", reply: ModelReply | Fault, streamed: bool
) -> "web.StreamResponse":
    from aiohttp import web

    match reply:
        case Refusal(status, body, retry_after):
            wait = {} if retry_after is None else {"retry-after": f"{retry_after:g}"}
            return web.Response(body=body.encode(), status=status, headers=_JSON | wait)
        case Raw(chunks, status, headers):
            kind = _JSON if b"".join(chunks).lstrip()[:1] in (b"{", b"[") else _EVENTS
            given = {name.lower(): value for name, value in headers.items()}
            return await _send(request, chunks, kind | given, status)
        case Broken(how, text):
            if streamed:
                begun = ModelReply(Message.assistant(text), "scripted", Usage())
                response = await _send(request, wire.opening_events(begun), _EVENTS)
            else:
                response = await _send(request, [b'{"id": '], _JSON)
            if how == "stall":
                await asyncio.Event().wait()
            if request.transport is not None:
                request.transport.close()
            return response
        case _ if streamed:
            return await _send(
                request, [*wire.opening_events(reply), *wire.closing_events(reply)], _EVENTS
            )
        case _:
            return web.json_response(wire.whole(reply))


async def _send(
    request: "web.Request", chunks: Iterable[bytes], headers: Mapping[str, str], status: int = 200
) -> "web.StreamResponse":
    from aiohttp import web

    response = web.StreamResponse(status=status, headers=headers)
    try:
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
    except ConnectionError:
        pass  # The caller hung up, as a cancelled run does.
    return response
