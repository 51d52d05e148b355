"""An orchestrator over a scripted model, with the sample company as the organization "acme"."""

import asyncio
import json

from sqlalchemy import select

from greenroom import Runtime
from greenroom.teams.org import Orchestrator
from greenroom.teams.org.context import ContextLoader
from greenroom.teams.org.data import MemoryOrgData, import_files, sample_company
from greenroom.teams.org.tables import monitors
from greenroom.testing import ScriptedModel, call, wait_until_idle

HOUR = 3600
DAY = 24 * HOUR


async def open_orchestrator(stack, scripts, *, store, clock, runtime=None, **options):
    model = ScriptedModel(scripts)
    rt = Runtime(**{"model": model, "store": store, "clock": clock, **(runtime or {})})
    await stack.enter_async_context(rt)
    options.setdefault("context", ContextLoader(MemoryOrgData({"acme": sample_company()})))
    org = await stack.enter_async_context(Orchestrator(rt, **options))
    org.model, org.leave = model, stack.aclose
    return org


def ask(agent, prompt="Well?"):
    return call("task", subagent_type=agent, prompt=prompt)


def echo(request):
    return request.messages[-1].text


def heard(request):
    return [(message.role, message.text) for message in request.messages[1:]]


def speakers(turn):
    return [message.sender_name for message in turn.messages[1:]]


async def add_agent(org, name, organization="acme", **fields):
    basics = {"name": name, "role_title": "Advisor", "system_prompt": "Advise."}
    return await org.agents.create(organization, {**basics, **fields})


async def built_in(org, key, organization="acme"):
    return next(a for a in await org.agents.list(organization) if a.specialist_key == key)


async def new_conversation(org, *agents, **settings):
    """A new conversation, as the arguments that address it."""
    ids = [agent.id for agent in agents]
    return "acme", (await org.chat.create("acme", {"participant_ids": ids, **settings})).id


class Held:
    """A reply that waits until it is released."""

    def __init__(self, reply="Late."):
        self.reply, self.reached, self.released = reply, asyncio.Event(), asyncio.Event()

    async def __call__(self, request):
        self.reached.set()
        await self.released.wait()
        return self.reply


async def import_hours(data, hours, organization="acme", **options):
    """Ann, who has 40 hours a week and is paid 91,234, is given this many."""
    people = [
        {"name": "Ann", "allocated_hours": hours, "annual_cost": 91_234, "functions": ["Audit"]},
        {"name": "Bo", "allocated_hours": 30, "annual_cost": 47_000, "department": "Sales"},
    ]
    file = json.dumps({"resources": people, "functions": [{"name": "Audit"}]}).encode()
    return await import_files(data, organization, [("org.json", file)], **options)


async def settle(*orgs):
    """Move the clock on until these orchestrators have checked every organization that is due."""
    clock = orgs[0].runtime.clock
    while True:
        await asyncio.gather(*(task for org in orgs for task in org._monitor._workers))
        query = select(monitors).where(monitors.c.due_at <= clock.now())
        if not await orgs[0].database.read(lambda c, query=query: c.execute(query).all()):
            return await wait_until_idle()
        await clock.advance(1)
