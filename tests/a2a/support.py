"""Loopback servers: ours, and one that is built on the SDK alone."""

import asyncio
import uuid
from contextlib import asynccontextmanager

import httpx
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from fastapi import FastAPI, HTTPException, Request
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

from greenroom.a2a import create_a2a_router
from greenroom.web import Caller
from tests.web.loopback import serving

State = types.TaskState
CALLERS = {
    "ann": Caller("acme", "admin", "ann"),
    "max": Caller("acme", "member", "max"),
    "mia": Caller("acme", "member", "mia"),
    "zed": Caller("zeta", "admin", "ann"),
}


async def by_name(request: Request) -> Caller:
    name = request.headers.get("authorization", "").removeprefix("Bearer ")
    if name not in CALLERS:
        raise HTTPException(401, "who is that?")
    return CALLERS[name]


def ours(rt, agent="clerk", prefix="", auth=by_name, **options):
    app = FastAPI()
    app.include_router(create_a2a_router(rt, agent, auth=auth, **options), prefix=prefix)
    return serving(lambda _: app)


def http(url, who="ann"):
    headers = {"Authorization": f"Bearer {who}", "A2A-Version": "1.0"}
    return httpx.AsyncClient(base_url=url, headers=headers, timeout=30, verify=False)


class Peer:
    """The SDK's own client, with and without streaming."""

    def __init__(self, plain, streaming):
        self.plain, self.streaming = plain, streaming

    async def send(self, *parts, **options):
        (event,) = [each async for each in self.plain.send_message(request(*parts, **options))]
        return event.task

    def stream(self, *parts, **options):
        return self.streaming.send_message(request(*parts, **options))

    def subscribe(self, id):
        return self.streaming.subscribe(types.SubscribeToTaskRequest(id=id))

    async def get(self, id, **options):
        return await self.plain.get_task(types.GetTaskRequest(id=id, **options))

    async def cancel(self, id):
        return await self.plain.cancel_task(types.CancelTaskRequest(id=id))

    async def list(self, **options):
        return await self.plain.list_tasks(types.ListTasksRequest(**options))


@asynccontextmanager
async def peer(url, who="ann", binding="JSONRPC"):
    async with http(url, who) as client:
        shared = {"httpx_client": client, "supported_protocol_bindings": [binding]}
        yield Peer(
            await create_client(url, ClientConfig(streaming=False, **shared)),
            await create_client(url, ClientConfig(streaming=True, **shared)),
        )


def request(*parts, id=None, task="", context="", **configuration):
    message = types.Message(
        message_id=id or str(uuid.uuid4()),
        task_id=task,
        context_id=context,
        role=types.Role.ROLE_USER,
        parts=[_part(each) for each in parts],
    )
    return types.SendMessageRequest(message=message, configuration=configuration)


def _part(given):
    if isinstance(given, dict):
        return ParseDict({"data": given}, types.Part())
    return types.Part(text=given) if isinstance(given, str) else given


def text(holder):
    return "".join(part.text for part in holder.parts)


def answer_in(events):
    """What a client that keeps to the specification has at the end of a stream."""
    written = ""
    for update in (each.artifact_update for each in events if each.HasField("artifact_update")):
        if update.artifact.artifact_id == "answer":
            written = (written if update.append else "") + text(update.artifact)
    return written


def states(events):
    statuses = (
        each.task.status if each.HasField("task") else each.status_update.status for each in events
    )
    return [status.state for status in statuses if status.state]


class Foreign(AgentExecutor):
    """Runs `work(text, updater)` for each message. It uses nothing of Greenroom's."""

    def __init__(self, work, *, streaming=True, binding="JSONRPC", **card):
        self.work, self.streaming, self.binding, self.card = work, streaming, binding, card
        self.heard, self.headers = [], []
        self.cancelled = asyncio.Event()

    async def execute(self, context, event_queue):
        self.heard.append(context.get_user_input())
        self.headers.append(context.call_context.state["headers"])
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await self.work(
            self.heard[-1], TaskUpdater(event_queue, context.task_id, context.context_id)
        )

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()
        self.cancelled.set()

    def app(self, url):
        interface = {"url": f"{url}/rpc", "protocol_binding": self.binding}
        fields = {
            "name": "Forecaster",
            "description": "Knows the weather.",
            "version": "1",
            "supported_interfaces": [types.AgentInterface(protocol_version="1.0", **interface)],
            "capabilities": types.AgentCapabilities(streaming=self.streaming),
            "default_input_modes": ["text/plain"],
            "default_output_modes": ["text/plain"],
            "skills": [types.AgentSkill(id="f", name="f", description="Forecasts.", tags=["f"])],
        }
        card = types.AgentCard(**{**fields, **self.card})
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        return Starlette(
            routes=[
                *create_agent_card_routes(card),
                *create_jsonrpc_routes(handler, "/rpc"),
                *create_rest_routes(handler, path_prefix="/rpc"),
            ]
        )
