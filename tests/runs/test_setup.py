"""What middleware prepares for an agent, and what it says that an answer rests on."""

from dataclasses import replace

from greenroom import Budget, Definition, Middleware, Source
from greenroom.testing import Recording, call
from tests.runs.cast import echo, lookup, task, tool_names

DESK = Definition(name="desk", prompt="You help.", tools=["task", "lookup", "ask_user_question"])


class Preparing(Middleware):
    def __init__(self, change):
        self.change = change

    async def prepare(self, setup):
        return self.change(setup)


async def test_a_resumed_run_sees_what_was_prepared_at_its_start(stage):
    visits = iter(range(1, 9))
    counting = Preparing(lambda s: s.adding(f"Visit {next(visits)} of {s.scope.tenant}."))
    script = [call("ask_user_question", question="Who?"), "done"]
    rt, model = await stage(script, DESK, middleware=[counting])
    run = await rt.start("desk", "go", tenant="acme")
    await run.answer((await run.result()).pauses[0].id, "me")
    await run.result()
    assert [r.messages[0].text for r in model.requests] == ["You help.\n\nVisit 1 of acme."] * 2


async def test_what_is_withheld_is_neither_offered_nor_run(stage):
    narrow = Preparing(lambda s: s.without(tools=["lookup"], delegates=["clerk"]))
    script = [[call("lookup", q="7"), task("clerk")], echo]
    rt, model = await stage(script, DESK, tools=[lookup], middleware=[narrow])
    refused_tool, refused_task = (await rt.run("desk", "go")).output.split(" | ")
    assert "no tool named 'lookup'" in refused_tool
    assert refused_task.startswith("Error")
    assert tool_names(model.requests[0]) == ["ask_user_question", "task"]
    assert "clerk" not in model.requests[0].tools[-1].description


async def test_a_setup_cannot_add_a_tool(stage):
    wider = Preparing(lambda s: replace(s, tools=("lookup",)))
    rt, model = await stage(["done"], tools=[lookup], middleware=[wider])
    await rt.run("lead", "go")
    assert tool_names(model.requests[0]) == []


async def test_a_child_whose_setup_fails_does_not_start_and_uses_no_place(stage):
    def fail_for_one(setup):
        if setup.prompt.text == "bad":
            raise KeyError("secret")
        return setup

    scripts = {"lead": [task(prompt="bad"), task(), echo], "clerk": ["found"]}
    rt, _ = await stage(scripts, middleware=[Preparing(fail_for_one)])
    result = await rt.run("lead", "go", budget=Budget(agents=2))
    assert result.output == "Error: task raised KeyError. | found"


async def test_a_recording_replays_with_its_instructions(stage):
    options = {"middleware": [Preparing(lambda s: s.adding("Be brief."))]}
    rt, _ = await stage(["done"], **options)
    run = await rt.start("clerk", "go")
    await run.result()
    assert (await (await Recording.of(run)).replay(**options)).output == "done"


async def test_the_result_carries_the_sources_of_the_final_reply(stage):
    class Citing(Middleware):
        async def around_model(self, request, proceed):
            return replace(await proceed(request), sources=(Source("SELECT 1", "result-1"),))

    rt, _ = await stage(["one"], middleware=[Citing()])
    assert (await rt.run("clerk", "go")).sources == (Source("SELECT 1", "result-1"),)
