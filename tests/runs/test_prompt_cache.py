"""Each request of a conversation starts with the one before it, so that providers' caches hit."""

import re
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import pairwise

import pytest

from greenroom import Approve, Definition, Endpoint, Image, Runtime, tool
from greenroom.memory import Memory
from greenroom.testing import ScriptedServer, call, fail, think
from tests.runs.cast import CAST, Gate, lookup, task

pytestmark = pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic", "gemini"])

DESK = Definition(name="desk", prompt="You help.")
STREAMING = re.compile(rb',"stream":true(,"stream_options":{"include_usage":true})?')


class Provider(ScriptedServer):
    """Keeps the bytes of each agent's requests, less the streaming flag, which caches ignore."""

    def __init__(self, scripts):
        super().__init__(scripts)
        self.sent = defaultdict(list)

    async def _reply_to(self, wire, request):
        body = STREAMING.sub(b"", await request.read())
        self.sent[request.headers["x-greenroom-agent"]].append(body)
        return await super()._reply_to(wire, request)

    def misses(self, agent):
        """The numbers, from 1, of the requests that do not start with the one before."""
        self.model.check()
        assert len(self.sent[agent]) > 1
        # The messages come last in a body, so only its closing brackets may differ.
        pairs = enumerate(pairwise(self.sent[agent]), start=2)
        return [n for n, (before, after) in pairs if not after.startswith(before.rstrip(b"]}"))]


@pytest.fixture
async def stage(protocol, clock):
    """Gives a provider, and a function that makes a runtime on it."""
    async with AsyncExitStack() as stack:

        async def open_provider(scripts, *definitions, **options):
            provider = await stack.enter_async_context(Provider(scripts))
            endpoint = Endpoint(provider.base_url, api_key="key", protocol=protocol, model="m")
            options |= {"endpoints": {"default": endpoint}, "clock": clock}
            return provider, lambda: Runtime(definitions=[DESK, *CAST, *definitions], **options)

        yield open_provider


@tool
async def photograph() -> Image:
    """Show the parcel."""
    return Image.from_bytes(b"\x89PNG\r\n\x1a\n", "image/png")


@tool(approval=True)
async def refund(order: int, fee: float, note: str) -> str:
    """Pay an order back."""
    return "Refunded."


async def test_through_tools_reasoning_and_to_do_lists(stage):
    planner = Definition(name="planner", tools=["TodoWrite", "lookup", "photograph"])
    script = [
        [think("I need a plan."), call("TodoWrite", todos=[{"content": "Look"}])],
        ["Looking…", call("lookup", q="7"), call("photograph"), call("lookup"), call("no such")],
        call("TodoWrite", todos=[{"content": "Look", "status": "completed"}]),
        "",
        "It has shipped.",
    ]
    provider, runtime = await stage(script, planner, tools=[lookup, photograph])
    async with runtime() as rt:
        for prompt in ("Where is order 7?", "Well?"):
            await rt.run("planner", prompt, session="s")
    assert provider.misses("planner") == []


async def test_through_delegation_and_a_sub_agent_that_is_followed_up(stage):
    follow_up = call("task", subagent_type="clerk", prompt="And 8?", resume="clerk")
    scripts = {
        "lead": [task(), follow_up, "Both have shipped.", follow_up, "So it has."],
        "clerk": [[think("Easy."), call("lookup", q="7")], "Shipped.", "That too.", "Yes."],
    }
    provider, runtime = await stage(scripts, tools=[lookup])
    async with runtime() as rt:
        for prompt in ("Where are 7 and 8?", "Sure?"):
            await rt.run("lead", prompt, session="s")
    assert provider.misses("lead") == provider.misses("clerk") == []


async def test_task_control_is_added_once_in_a_session(stage):
    in_background = call("task", subagent_type="clerk", prompt="Go", run_in_background=True)

    def lead(request):
        return in_background if request.messages[-1].text == "Start." else "Noted."

    provider, runtime = await stage({"lead": lead, "clerk": ["Done.", "Done again."]})
    async with runtime() as rt:
        for prompt in ("Start.", "Thanks.", "Start."):
            await rt.run("lead", prompt, session="s")
    assert provider.misses("lead") == [2]


async def test_through_messages_to_an_agent_that_works_or_waits(stage):
    gate = Gate()
    script = [call("slow"), call("refund", order=8, fee=0, note=""), "It is held.", "It is paid."]
    provider, runtime = await stage(script, tools=[gate.tool, refund])
    async with runtime() as rt:
        run = await rt.start("desk", "Refund order 7", session="s")
        await gate.entered.wait()
        await rt.start("desk", "I meant order 8", session="s", when_busy="steer")
        gate.opened.set()
        (pause,) = (await run.result()).pauses
        await run.send("How long will it take?")
        await run.result()
        await run.answer(pause.id, Approve(arguments={"order": 9, "fee": 0, "note": ""}))
        await run.result()
    assert provider.misses("desk") == []


async def test_through_a_failure_a_retry_and_a_cancel(stage):
    gate = Gate()
    script = [call("lookup", q="7"), fail(400), call("slow"), "Hello again."]
    provider, runtime = await stage(script, tools=[lookup, gate.tool])
    async with runtime() as rt:
        failed = await rt.start("desk", "Where is order 7?", session="s")
        await failed.result()
        again = await failed.retry()
        await gate.entered.wait()
        await again.cancel()
        await rt.run("desk", "Hello?", session="s")
    assert provider.misses("desk") == []


@pytest.mark.slow
async def test_through_a_run_and_a_session_that_are_read_back_from_a_store(stage, tmp_path):
    asking = call("refund", order=7, note='Zoë said "é\u2028"', fee=1e-7)
    script = [[think("Hm."), "First…", call("photograph")], asking, [think("So."), "Paid."], "Bye."]
    options = {"tools": [photograph, refund], "store": tmp_path / "runs.db"}
    provider, runtime = await stage(script, **options)
    async with runtime() as rt:
        waiting = await rt.run("desk", "Refund order 7", session="s")
    async with runtime() as rt:
        run = await rt.get_run(waiting.run_id)
        await run.answer(waiting.pauses[0].id, Approve())
        await run.result()
    async with runtime() as rt:
        await rt.run("desk", "Thanks.", session="s")
    assert provider.misses("desk") == []


async def test_through_more_skills_than_a_prompt_can_list(stage, tmp_path):
    for name in ("refunds", "parcels", *(f"filler-{n:050}" for n in range(60))):
        (tmp_path / name).mkdir()
        (tmp_path / name / "SKILL.md").write_text(f"---\ndescription: {name} {'x' * 99}\n---\nGo.")
    script = [call("Skill", skill="refunds"), "Yes.", call("Skill", skill="parcels"), "Soon."]
    provider, runtime = await stage(script, skills=tmp_path)
    async with runtime() as rt:
        for prompt in ("May I have a refund?", "Where is my parcel?"):
            await rt.run("desk", prompt, session="s")
    assert b"- refunds: " in provider.sent["desk"][0]
    assert provider.misses("desk") == []


async def test_through_notes_that_the_agent_saves_but_not_those_changed_elsewhere(stage):
    keeper = Definition(name="keeper", tools=["remember", "recall"])
    script = [call("remember", text="Prefers email."), "Noted.", "Yes.", "Hello.", "Hello."]
    provider, runtime = await stage(script, keeper)
    async with runtime() as rt:
        (memory := Memory(rt)).install(lambda scope: "ann")
        await memory.remember("ann", "Lives in Oslo.", id="home")
        for prompt in ("Never phone me.", "Got that?"):
            await rt.run("keeper", prompt, session="s")
        await memory.forget("ann", "home")
        await rt.run("keeper", "Hello.", session="s")
        await rt.run("keeper", "Hello.", session="another")
    assert provider.misses("keeper") == [4, 5]
    assert [b"Oslo" in each for each in provider.sent["keeper"]] == [True] * 3 + [False] * 2
    assert b"Prefers email." in provider.sent["keeper"][-1]
