"""Bad input, and the host's own code going wrong."""

import inspect
import sys
from functools import partial

import pytest

from greenroom import (
    Budget,
    Definition,
    Deny,
    InvalidInput,
    Message,
    Middleware,
    NotFound,
    Runtime,
    ToolContext,
    ToolError,
    tool,
)
from greenroom.store import Database
from greenroom.testing import ScriptedModel, call, wait_until_idle
from tests.runs.cast import CAST, Gate, echo, lookup, task

ASKER = Definition(name="asker", tools=["ask_user_question"])
ASK = call("ask_user_question", question="Who?")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("store", b"postgresql://me:secret@host/runs"),
        ("store", 5),
        ("api_key", b"secret"),
        ("tools", lookup),
        ("tools", None),
        ("definitions", ASKER),
        ("middleware", Middleware()),
        ("middleware", iter([Middleware()])),
        ("output_types", int),
        ("agents", 5),
        ("model_aliases", ["fast"]),
        ("resume", "no"),
        ("lease", True),
        ("shutdown_grace", -1),
    ],
)
def test_a_runtimes_option_of_the_wrong_type_is_refused_by_name(name, value):
    with pytest.raises(InvalidInput, match=f"^{name} must be") as refusal:
        Runtime(**{name: value})
    assert "secret" not in str(refusal.value)


async def test_a_database_serves_as_a_store_and_stays_open(tmp_path):
    async with Database(tmp_path / "runs.db") as database:
        async with Runtime(model=ScriptedModel(["hi"]), store=database) as rt:
            result = await rt.run(CAST[1], "go")
        async with Runtime(store=database) as rt:
            assert await (await rt.get_run(result.run_id)).result() == result


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("history", [Message("bot", "Hi")]),
        ("history", [Message("user", 5)]),
        ("endpoints", [1]),
        ("tools", [print]),
        ("pool", []),
    ],
)
async def test_what_a_store_could_not_read_back_is_refused_before_it_is_recorded(
    stage, name, value
):
    rt, _ = await stage([])
    with pytest.raises(InvalidInput, match=f"^{name}"):
        await rt.run("clerk", "go", **{name: value})
    assert await rt.list_runs() == []


async def test_other_arguments_of_the_wrong_kind_are_refused(stage):
    rt, _ = await stage([ASK], ASKER)
    run = await rt.start("asker", "go")
    with pytest.raises(InvalidInput, match="Deny"):
        await run.answer((await run.result()).pauses[0].id, Deny(None))
    with pytest.raises(InvalidInput, match="completed"):
        await rt.list_runs(status="done")
    with pytest.raises(InvalidInput, match="Budget"):
        rt.group(budget=100)


async def test_a_tenant_budget_function_that_raises_ends_the_run_and_frees_its_session(
    stage, clock
):
    gate, budgets = Gate(), {"default": Budget(seconds=100)}
    scripts = [call("slow"), "again"]
    rt, _ = await stage(scripts, tools=[gate.tool], tenant_budget=lambda name: budgets[name])
    run = await rt.start("clerk", "go", session="s")
    await clock.advance(1)
    budgets.clear()
    gate.opened.set()
    assert (await run.result()).error.kind == "internal"
    budgets["default"] = None
    assert (await rt.run("clerk", "go", session="s")).output == "again"


async def test_a_child_whose_call_is_refused_on_resuming_is_closed(stage):
    seen = set()

    class Once(Middleware):
        async def around_tool(self, request, proceed):
            if request.context.call_id in seen:
                raise ToolError("No longer.")
            seen.add(request.context.call_id)
            return await proceed(request)

    rt, _ = await stage({"lead": [task("asker"), echo], "asker": [ASK]}, ASKER, middleware=[Once()])
    run = await rt.start("lead", "go")
    await run.answer((await run.result()).pauses[0].id, "me")
    assert (await run.result()).output == "Error: No longer."
    closed = [s.agent_path async for s in run.signals() if s.type == "conversation.finished"]
    assert closed == ["lead/asker", "lead"]


async def test_a_tree_deeper_than_the_stack_can_be_cancelled(stage, request):
    def deeper(request):
        return task("a") if request.agent_path.count("/") < depth else ASK

    depth, deep = 120, Definition(name="a", tools=["task", "ask_user_question"])
    rt, _ = await stage(deeper, deep, budget=Budget(depth=depth, agents=2000, requests=2000))
    run = await rt.start("a", "go")
    assert (await run.result()).status == "waiting"
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(len(inspect.stack(0)) + depth - 20)
    assert (await run.cancel()).status == "cancelled"


async def test_a_tool_can_erase_its_own_tenant(stage):
    @tool
    async def forget_me(context: ToolContext) -> str:
        await rt.erase_tenant(context.tenant)

    rt, _ = await stage([call("forget_me")], tools=[forget_me])
    result = await rt.run("clerk", "go", tenant="acme")
    await wait_until_idle()
    with pytest.raises(NotFound):
        await rt.get_run(result.run_id, tenant="acme")


async def test_a_tool_that_exits_fails_only_its_own_call(stage):
    @tool
    async def parse() -> str:
        sys.exit(2)

    rt, _ = await stage([call("parse"), echo], tools=[parse])
    assert (await rt.run("clerk", "go")).output == "Error: parse raised SystemExit."
