"""The protocol's own npm client, which refuses a stream whose events are out of order."""

import asyncio
import json
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Annotated

import pytest
from fastapi import FastAPI, Header

from greenroom import Definition, Runtime, tool
from greenroom.testing import ScriptedServer, call, cut, stall, think
from greenroom.web import Caller, create_ag_ui_router
from tests.web.loopback import serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm")
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run(["npm", "install", "--prefix", folder, *options, "@ag-ui/client@1"], check=True)
    return shutil.copy(Path(__file__).with_name("ag_ui_client.mjs"), folder)


@tool(approval=True)
async def refund(amount: int) -> str:
    """Pay a customer back."""
    return f"Refunded {amount}."


async def signed_in(authorization: Annotated[str, Header()]) -> Caller:
    assert authorization == "Bearer adas-key"
    return Caller("acme", "admin", "ada")


@asynccontextmanager
async def front_end(program, script):
    definitions = [
        Definition(name="lead", tools=["task", "ask_user_question"]),
        Definition(name="clerk", description="Refunds.", tools=["refund"]),
    ]
    async with ScriptedServer(script) as provider:
        options = {"base_url": provider.base_url, "model": "m", "protocol": "chat"}
        async with Runtime(tools=[refund], definitions=definitions, **options) as rt:
            app = FastAPI()
            app.include_router(create_ag_ui_router(rt, auth=signed_in, agents=["lead"]))
            async with serving(lambda _: app) as url:
                command = ["node", program, f"{url}/ag-ui/lead", "adas-key"]
                node = await asyncio.create_subprocess_exec(
                    *command, stdin=PIPE, stdout=PIPE, stderr=PIPE
                )

                async def step(**parameters):
                    node.stdin.write(f"{json.dumps(parameters)}\n".encode())
                    line = await node.stdout.readline()
                    assert line, (await node.stderr.read()).decode()
                    return json.loads(line)

                try:
                    yield step, rt, provider.model
                finally:
                    node.stdin.close()
                    _, warnings = await node.communicate()
                assert warnings == b""  # The client warns of whatever it has to strip or mend.


def said(shown):
    return [(each["role"], each.get("content")) for each in shown["messages"]]


def answer(shown, payload):
    (interrupt,) = shown["interrupts"]
    return [{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}]


async def test_the_client_follows_reasoning_a_question_and_a_sub_agents_approval(program):
    delegate = call("task", subagent_type="clerk", prompt="Refund it.", description="Refund")
    script = [
        [think("No order is named."), call("ask_user_question", question="Which order?")],
        ["One moment.", delegate],
        call("refund", amount=500),
        "Paid.",
        "It is refunded.",
    ]
    async with front_end(program, script) as (step, _, _):
        shown = await step(say="Refund my order.")
        assert shown["interrupts"][0]["message"] == "Which order?"

        shown = await step(resume=answer(shown, "Order 7"))
        (interrupt,), asking = shown["interrupts"], shown["messages"][-1]
        (pending,) = asking["toolCalls"]
        assert (interrupt["toolCallId"], interrupt["reason"]) == (pending["id"], "tool_call")
        assert json.loads(pending["function"]["arguments"]) == {"amount": 500}
        assert asking["subagentRunId"] == interrupt["subagentRunId"]

        shown = await step(resume=answer(shown, {"approved": True, "editedArgs": {"amount": 250}}))

    assert shown["interrupts"] == []
    assert said(shown)[:5] == [
        ("user", "Refund my order."),
        ("reasoning", "No order is named."),
        ("assistant", None),
        ("tool", "Order 7"),
        ("assistant", "One moment."),
    ]
    assert sum("Refunded 250." in str(content) for _, content in said(shown)) == 1
    assert said(shown)[-2:] == [("assistant", "Paid."), ("assistant", "It is refunded.")]
    last = shown["events"][-1]
    assert (last["result"], last["usage"][0]["model"]) == ("It is refunded.", "m")


async def test_the_client_retries_regenerates_and_stops(program):
    script = [cut("It was lo"), "It shipped.", "On Sunday.", "On Monday.", stall("Well")]
    async with front_end(program, script) as (step, rt, model):
        shown = await step(say="Where is it?")
        assert "lo" in [event.get("delta") for event in shown["events"]]
        assert said(shown) == [("user", "Where is it?"), ("assistant", "It shipped.")]

        await step(say="When?")
        shown = await step(keep=3)
        assert said(shown)[2:] == [("user", "When?"), ("assistant", "On Monday.")]
        asked = [message.text for message in model.requests[-1].messages]
        assert asked == ["Where is it?", "It shipped.", "When?"]

        shown = await step(say="Why?", stopAt="TEXT_MESSAGE_CONTENT")
        run = await rt.get_run(shown["events"][0]["metadata"]["greenroom"]["runId"], tenant="acme")
        assert (await run.result()).status == "cancelled"
