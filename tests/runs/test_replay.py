import pytest

from greenroom import Approve, Definition, InvalidInput, tool
from greenroom.testing import Recording, call, fail
from tests.runs.cast import CAST, echo, lookup, task


@pytest.fixture
async def recording(stage, tmp_path):
    scripts = {
        "lead": [[task(), task()], echo],
        "lead/clerk": [call("lookup", q="7"), echo],
        "lead/clerk#2": [fail(400)],
    }
    rt, _ = await stage(scripts, tools=[lookup])
    run = await rt.start("lead", "Where is order 7?", tenant="acme")
    await run.result()
    (await Recording.of(run)).save(tmp_path / "run.json")
    return Recording.load(tmp_path / "run.json")


@tool(name="lookup")
async def changed_lookup(q: str) -> str:
    return "lost"


async def test_a_recording_replays_with_no_model_and_runs_no_tool(recording):
    result = await recording.replay(definitions=CAST, tools=[changed_lookup])
    assert result.output.startswith("order 7 has shipped | Error")


async def test_a_changed_prompt_shows_as_the_first_request_that_differs(recording):
    edited = Definition(name="clerk", prompt="You guess.")
    diff = r"(?s)request 1 of 'lead/clerk' differs.*-system: You look up\.\n\+system: You guess\."
    with pytest.raises(AssertionError, match=diff):
        await recording.replay(definitions=[edited], tools=[lookup])


async def test_a_changed_tool_shows_when_tools_are_run(recording):
    with pytest.raises(AssertionError, match=r"(?s)request 2 of 'lead/clerk'.*\+tool: lost"):
        await recording.replay(tools=[changed_lookup], run_tools=True)


async def test_what_people_answered_is_replayed_too(stage):
    @tool(approval=True)
    async def refund(amount: int) -> str:
        return f"paid {amount}"

    rt, _ = await stage([call("refund", amount=9), echo], tools=[refund])
    run = await rt.start("clerk", "go")
    await run.answer((await run.result()).pauses[0].id, Approve({"amount": 2}))
    await run.result()
    replayed = await (await Recording.of(run)).replay(definitions=CAST, tools=[refund])
    assert replayed.output.endswith("paid 2")


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "x.json").write_text("{}")
    with pytest.raises(InvalidInput, match="is not a recording"):
        Recording.load(tmp_path / "x.json")
