from io import StringIO

from rich.console import Console

from greenroom import Definition, Runtime, tool
from greenroom.cli.live import LiveTree
from greenroom.cli.tree import RunTree
from greenroom.testing import ScriptedModel, call, stall


@tool
async def echo(text: str) -> str:
    """Repeat."""
    return text


async def draw(script, clock, *, until, height=24):
    console = Console(file=StringIO(), width=50, height=height)
    view = LiveTree(RunTree(), clock, console)
    agents = [Definition(name="lead", tools=["task", "TodoWrite"]), Definition(name="clerk")]
    model = ScriptedModel(script)
    async with Runtime(model=model, definitions=agents, tools=[echo], clock=clock) as rt:
        async for signal in (await rt.start("lead", "Hi")).signals():
            view.show(signal)
            if until(signal):
                break
        console.print(view)
    return console.file.getvalue().splitlines()


async def test_a_child_stands_in_for_its_call_and_rows_fit_as_plain_text(clock):
    lead = [call("task", subagent_type="clerk", prompt="Go"), "Done."]
    clerk = [call("echo", text="[/b]\x1b[2J\n" + "語" * 40), call("nope"), "Yes."]
    rows = await draw({"lead": lead, "clerk": clerk}, clock, until=lambda _: False)
    assert len(rows) == 4
    assert rows[0].startswith("✓ lead  ")
    assert rows[1].startswith("└─ ✓ clerk Go  ")
    assert rows[1].endswith(" tokens, 0.0 s")
    assert rows[2].startswith("   ├─ ✓ echo [/b]\\x1b[2J 語")
    assert rows[3].startswith("   └─ ✗ nope ")


async def test_a_reply_streams_below_the_tree_and_never_past_the_screen(clock):
    text = "\n".join(f"line{number}" for number in range(30))
    rows = await draw(
        [stall(text)], clock, until=lambda s: "line29" in getattr(s.data, "text", ""), height=5
    )
    assert rows == ["line27", "line28", "line29"]


async def test_the_latest_to_do_list_is_shown_in_place_of_the_calls_that_wrote_it(clock):
    first = [{"content": "Read"}, {"content": "Mend [/b]"}]
    second = [{**first[0], "status": "completed"}, {**first[1], "status": "in_progress"}]
    script = [call("TodoWrite", todos=first), call("TodoWrite", todos=second), "Done."]
    rows = await draw(script, clock, until=lambda _: False)
    assert rows[1:] == ["☑ Read", "▸ Mend [/b]"]
