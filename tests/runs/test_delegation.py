import asyncio

from greenroom import Definition, Workspace, tool
from greenroom.testing import call, fail, wait_until_idle
from tests.runs.cast import Gate, echo, lookup, results, task, tool_names


async def test_a_child_sees_only_its_prompt_and_has_only_its_own_tools(stage):
    scripts = {"lead": [task(prompt="find 7"), echo], "clerk": [call("lookup", q="7"), echo]}
    rt, model = await stage(scripts, tools=[lookup])
    result = await rt.run("lead", "a secret", session="s")
    assert (result.output, result.usage.requests) == ("order 7 has shipped", 4)
    lead, clerk = model.requests[:2]
    assert (tool_names(lead), tool_names(clerk)) == (["task"], ["lookup"])
    assert "clerk: Looks orders up." in lead.tools[0].description
    assert [message.text for message in clerk.messages] == ["You look up.", "find 7"]


async def test_a_child_cannot_delegate_unless_its_definition_names_task(stage):
    rt, model = await stage({"lead": [task(), "ok"], "clerk": [task("lead"), "could not"]})
    await rt.run("lead", "go")
    assert "no tool named 'task'" in results(model.requests_from("clerk")[1])[0]


async def test_siblings_fail_independently(stage):
    scripts = {
        "lead": [[task(), task(), task()], echo],
        "lead/clerk#2": [fail(400, "bad")],
        "clerk": ["one", "three"],
    }
    rt, _ = await stage(scripts)
    one, two, three = (await rt.run("lead", "go")).output.split(" | ")
    assert (one, three) == ("one", "three")
    assert two.startswith("Error: clerk gave no answer (bad_request)")


async def test_an_agent_that_is_unknown_or_not_offered_does_not_run(stage):
    picky = Definition(name="picky", tools=["Agent(clerk)"])
    rt, model = await stage([[task("clerc"), task("lead"), task(prompt="")], "ok"], picky)
    await rt.run("picky", "go")
    misspelt, barred, empty = results(model.requests[1])
    assert "did you mean 'clerk'?" in misspelt
    assert barred.endswith("Available: clerk")
    assert "prompt must be text" in empty


async def test_a_run_brings_its_own_agents_model_workspace_and_ceiling(stage, tmp_path):
    guest = Definition(name="guest")
    rt, model = await stage({"lead": [task("guest"), "ok", "ok"], "guest": ["hi"]}, tools=[lookup])
    options = {"model": "mine", "workspace": Workspace(tmp_path), "tools": ["task", "Read"]}
    await rt.run("lead", "go", definitions=[guest], **options)
    assert (tool_names(model.requests[1]), model.requests[1].model) == (["Read"], "mine")
    await rt.run("lead", "go")
    assert "guest" not in model.requests[-1].tools[0].description


async def test_some_tools_reach_only_the_agents_that_name_them(stage):
    named = Definition(name="named", tools=["lookup", "AskUserQuestion"])
    rt, model = await stage(["ok"] * 2, named, Definition(name="all", tools="*"))
    rt.add_tools([lookup], inherited=False)
    await rt.run("all", "go")
    await rt.run("named", "go")
    assert list(map(tool_names, model.requests)) == [["task"], ["lookup", "ask_user_question"]]


async def test_one_stream_carries_the_whole_tree_in_order(stage):
    rt, _ = await stage({"lead": [task(), "All done"], "clerk": ["hi"]})
    run = await rt.start("lead", "go", tenant="acme")
    signals = [signal async for signal in run.signals()]
    assert [(signal.agent_path, signal.type) for signal in signals] == [
        (None, "run.started"),
        ("lead", "conversation.started"),
        ("lead", "model.requested"),
        ("lead", "model.replied"),
        ("lead", "tool.started"),
        ("lead/clerk", "conversation.started"),
        ("lead/clerk", "model.requested"),
        ("lead/clerk", "model.delta"),
        ("lead/clerk", "model.replied"),
        ("lead/clerk", "conversation.finished"),
        ("lead", "tool.finished"),
        ("lead", "model.requested"),
        ("lead", "model.delta"),
        ("lead", "model.delta"),
        ("lead", "model.replied"),
        ("lead", "conversation.finished"),
        (None, "run.finished"),
    ]
    assert {(signal.tenant, signal.run_id) for signal in signals} == {("acme", run.id)}
    assert [signal async for signal in run.signals(signals[9].sequence)] == signals[10:]
    assert all(signal.to_cloudevent()["data"] for signal in signals)


async def test_a_reader_that_falls_behind_sees_a_gap_and_still_every_fact(stage, monkeypatch):
    monkeypatch.setattr("greenroom.runs.journal.BUFFERED_SIGNALS", 5)
    rt, _ = await stage(["word " * 20])
    run = await rt.start("clerk", "go")
    await run.result()
    types = [signal.type async for signal in run.signals()]
    assert types[:4] == ["run.gap", "run.started", "conversation.started", "model.delta"]
    assert types[-1] == "run.finished"


async def test_a_run_that_keeps_no_buffer_can_be_followed_by_its_facts(stage):
    gate = Gate()
    rt, _ = await stage([call("slow"), "ok"], tools=[gate.tool])
    running = asyncio.create_task(rt.run("clerk", "go"))
    await gate.entered.wait()
    (info,) = await rt.list_runs(status="running")
    types = []
    async for signal in (await rt.get_run(info.id)).signals():
        types.append(signal.type)
        gate.opened.set()
    assert types[-4:] == ["tool.finished", "model.replied", "conversation.finished", "run.finished"]
    assert (await running).output == "ok"


async def test_cancel_ends_the_whole_tree_and_closes_every_child(stage):
    gate = Gate()
    scripts = {"lead": [task("lead")], "lead/lead": [task()], "clerk": [call("slow")]}
    rt, _ = await stage(scripts, tools=[gate.tool])
    run = await rt.start("lead", "go")
    await gate.entered.wait()
    assert (await run.cancel()).status == "cancelled"
    assert gate.left.is_set()
    assert rt.statistics().agents == 0
    closed = [s.agent_path async for s in run.signals() if s.type == "conversation.finished"]
    assert closed == ["lead/lead/clerk", "lead/lead", "lead"]


async def test_cancelling_the_caller_cancels_its_run(stage):
    gate = Gate()
    rt, _ = await stage([call("slow")], tools=[gate.tool])
    caller = asyncio.create_task(rt.run("clerk", "go"))
    await gate.entered.wait()
    caller.cancel()
    await asyncio.wait([caller])
    assert [info.status for info in await rt.list_runs()] == ["cancelled"]


async def test_a_run_cancelled_before_it_begins_asks_nothing(stage):
    rt, _ = await stage([])
    run = await rt.start("clerk", "go")
    assert (await run.cancel()).status == (await run.cancel()).status == "cancelled"


async def test_a_tool_that_ignores_cancel_is_abandoned_at_the_deadline(stage, clock):
    entered, done = asyncio.Event(), asyncio.Event()

    @tool
    async def stubborn() -> str:
        entered.set()
        try:
            await done.wait()
        except asyncio.CancelledError:
            await done.wait()
        return "late"

    rt, _ = await stage({"lead": [task()], "clerk": [call("stubborn")]}, tools=[stubborn])
    run = await rt.start("lead", "go")
    await entered.wait()
    cancelling = asyncio.create_task(run.cancel())
    await clock.advance(5)
    assert (await cancelling).status == "cancelled"
    recorded = await run.entries()
    done.set()
    await clock.advance(5)
    assert await run.entries() == recorded


async def test_shutdown_cancels_runs_that_only_memory_holds(stage):
    gate = Gate()
    rt, _ = await stage([call("slow")], tools=[gate.tool])
    run = await rt.start("clerk", "go")
    await gate.entered.wait()
    await rt.close()
    assert (await run.result()).error.message == "the runtime shut down"
    assert rt.statistics().tasks == 0


async def test_a_run_is_one_child_of_the_root_and_a_sub_agent_is_under_its_parent(stage):
    def shape(children):
        return {child.id.partition("/")[2]: shape(child.children) for child in children}

    gate = Gate()
    scripts = {
        "lead": [[task("lead"), task()], "ok"],
        "lead/lead": [task(), "ok"],
        "clerk": [call("slow"), call("slow"), "ok", "ok"],
    }
    rt, _ = await stage(scripts, tools=[gate.tool])
    run = await rt.start("lead", "go")
    await wait_until_idle()
    assert shape(await rt.supervisor.which_children()) == {
        "lead": {"lead/lead": {"lead/lead/clerk": {}}, "lead/clerk": {}}
    }
    gate.opened.set()
    await run.result()
    assert await rt.supervisor.which_children() == ()


async def test_sub_agents_count_towards_the_runtimes_max_agents(stage):
    rt, _ = await stage({"lead": [task(), echo, "again"]}, max_agents=1)
    assert "'root' has its 1 children" in (await rt.run("lead", "go")).output
    assert (await rt.run("lead", "go")).output == "again"
