"""A real server on a thread, with a scripted model, that can be stopped and started again."""

import asyncio
import inspect
import socket
import threading
from collections import defaultdict, deque
from concurrent.futures import Future

import uvicorn

from greenroom import Runtime, tool
from greenroom.teams.bi import ArtifactStore, BiTeam
from greenroom.teams.org import Orchestrator
from greenroom.teams.org.data import BUILT_IN_SCOPES, SqlOrgData, sample_company
from greenroom.testing import ScriptedModel
from greenroom.web import ApiKeys, create_app

ORG = "default"


def serve_app(orchestrator, artifacts):
    return create_app(orchestrator, open_on_loopback=True, artifacts=artifacts, pool="default")


class Gate:
    """A reply that is held back until the test opens the gate."""

    def __init__(self, reply):
        self._reply, self._opened = reply, Future()
        self._opened.set_running_or_notify_cancel()  # So that a cancelled request leaves it whole.

    async def reply(self, request):
        await asyncio.wrap_future(self._opened)
        return self._reply

    def open(self):
        self._opened.set_result(None)


class Site:
    def __init__(self, folder, make_app=serve_app):
        self.folder, self.make_app = folder, make_app
        self.port = 0
        self.refunds = []
        self._replies = defaultdict(deque)
        self.model = ScriptedModel(self._reply)
        self.options = {"model": self.model}
        self._thread = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def script(self, agent, *replies):
        self._replies[agent] += replies

    def gate(self, agent, reply):
        gate = Gate(reply)
        self.script(agent, gate.reply)
        return gate

    def start(self):
        started = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(started)])
        self._thread.start()
        started.result(30)
        return self

    def stop(self):
        if self._thread is not None:
            self._server.should_exit = True
            self._thread.join()
            self._thread = None

    def do(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    def agents(self):
        return {agent.name: agent for agent in self.do(self.orchestrator.agents.list(ORG))}

    def add_agent(self, name, **fields):
        fields = {"name": name, "role_title": "Adviser", "system_prompt": "Advise.", **fields}
        return self.do(self.orchestrator.agents.create(ORG, fields))

    def add_conversation(self, *names, **fields):
        ids = [self.agents()[name].id for name in names]
        return self.do(self.orchestrator.chat.create(ORG, {"participant_ids": ids, **fields})).id

    def add_key(self, role, user):
        return self.do(ApiKeys(self.orchestrator.database).create(ORG, role, user))

    def add_sample_company(self):
        data = SqlOrgData(self.orchestrator.database)
        self.do(data.update(ORG, BUILT_IN_SCOPES, lambda _: sample_company()))

    async def _reply(self, request):
        waiting = self._replies[request.agent]
        reply = waiting.popleft() if waiting else f"{request.agent} has nothing to add."
        return await reply(request) if inspect.iscoroutinefunction(reply) else reply

    async def _serve(self, started):
        @tool(approval=True)
        async def refund(order: int) -> str:
            """Pay an order back."""
            self.refunds.append(order)
            return "refunded"

        try:
            self.loop = asyncio.get_running_loop()
            artifacts = ArtifactStore(self.folder / "artifacts")
            self.runtime = Runtime(store=self.folder / "store.db", tools=[refund], **self.options)
            BiTeam(artifacts=artifacts).install(self.runtime)
            self.orchestrator = Orchestrator(self.runtime, artifacts=artifacts, tools=["refund"])
            app = self.make_app(self.orchestrator, artifacts)
            config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=0.1)
            self._server = uvicorn.Server(config)
            async with self.runtime, self.orchestrator:
                self.pool = await self.runtime.start_pool(12, cooldown=60)
                with socket.create_server(("127.0.0.1", self.port)) as listener:
                    self.port = listener.getsockname()[1]
                    started.set_result(None)
                    await self._server.serve([listener])
        except BaseException as error:
            if not started.done():
                started.set_exception(error)
            raise
