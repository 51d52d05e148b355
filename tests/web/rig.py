"""A real server on loopback, over a scripted model."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httpx

from greenroom import Definition, Runtime, Scope, ToolContext, tool
from greenroom.teams.bi import ArtifactStore
from greenroom.teams.org import Orchestrator
from greenroom.teams.org.data import BUILT_IN_SCOPES, sample_company
from greenroom.testing import ScriptedModel
from greenroom.web import ApiKeys, create_app
from tests.web.loopback import serving

HOST_SECRET = "the host's own prompt"


@dataclass
class Rig:
    url: str
    orchestrator: Orchestrator
    model: ScriptedModel
    artifacts: ArtifactStore
    clients: list = field(default_factory=list)

    @property
    def runtime(self):
        return self.orchestrator.runtime

    @property
    def keys(self):
        return ApiKeys(self.orchestrator.database, clock=self.runtime.clock)

    def client(self, organization="acme", **headers):
        """Paths are relative to the organization, or with `None` to the server."""
        base = self.url + ("" if organization is None else f"/api/organizations/{organization}")
        # Loading certificates would take longer than most tests.
        made = httpx.AsyncClient(
            base_url=base, headers=headers, verify=False, trust_env=False, timeout=None
        )
        self.clients.append(made)
        return made

    async def as_user(self, user, role="member", organization="acme"):
        _, secret = await self.keys.create(organization, role, user)
        return self.client(organization, Authorization=f"Bearer {secret}")

    async def add_sample(self, organization="acme"):
        data = self.orchestrator.context.data
        await data.update(organization, BUILT_IN_SCOPES, lambda _: sample_company())


@asynccontextmanager
async def running(folder, script, *, clock=None, store=None, build=None, **options):
    model, artifacts = ScriptedModel(script), ArtifactStore(folder / "artifacts")

    @tool(approval=True)
    async def refund(amount: int) -> str:
        """Pay a customer back."""
        return f"Refunded {amount}."

    @tool
    def draw(name: str, context: ToolContext) -> str:
        """Save a chart."""
        scope = Scope(context.tenant, context.session, context.run_id)
        return artifacts.save(scope, name, b"<svg onload='alert(1)'/>", "chart").name

    tools = ["task", "ask_user_question", "refund", "draw"]
    definitions = [
        Definition(name="lead", description="Leads.", prompt=HOST_SECRET, tools=tools),
        Definition(name="clerk", description="Helps.", prompt=HOST_SECRET, tools=[]),
    ]
    runtime = Runtime(
        model=model,
        store=store or folder / "store.db",
        tools=[refund, draw],
        definitions=definitions,
        clock=clock,
    )
    async with runtime, Orchestrator(runtime, artifacts=artifacts, pool="desk") as orchestrator:
        await runtime.start_pool(4, name="desk", cooldown=0)
        options = {"open_on_loopback": True, **options}
        app = build(orchestrator) if build else create_app(orchestrator, **options)
        async with serving(lambda _: app) as url:
            rig = Rig(url, orchestrator, model, artifacts)
            try:
                yield rig
            finally:
                for client in rig.clients:
                    await client.aclose()


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response, status):
    """The error, which must have the one shape."""
    body = ok(response, status)
    assert list(body) == ["error"]
    assert set(body["error"]) == {"code", "message", "problems", "runId"}
    return body["error"]


@asynccontextmanager
async def listening(client, path, **options):
    async with client.stream("GET", path, **options) as response:
        assert response.status_code == 200, await response.aread()
        assert response.headers["content-type"].startswith("text/event-stream")
        yield _events(response)


async def _events(response):
    fields = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        if line:
            fields[name] = value
            continue
        if "data" in fields:
            yield {**json.loads(fields["data"]), "eventId": fields.get("id")}
        fields = {}


async def all_events(client, path, **options):
    async with listening(client, path, **options) as events:
        return [event async for event in events]


async def until(events, type):
    seen = []
    async for event in events:
        seen.append(event)
        if event["type"] == type:
            return seen
    raise AssertionError(f"the stream ended with no {type}: {seen}")


def custom(name="CFO Advisor", **fields):
    return {"name": name, "roleTitle": "Advisor", "systemPrompt": "Advise.", **fields}
