"""A long conversation is made to fit its window before the provider has to refuse it."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenroom import (
    Approve,
    Budget,
    Definition,
    InvalidInput,
    Message,
    ModelSettings,
    ToolCall,
    Usage,
    facts,
    tool,
)
from greenroom.llm.compaction import compacted, plan_summary
from greenroom.llm.history import check_history
from greenroom.testing import call, fail
from tests.runs.cast import echo, results

SMALL = ModelSettings(context_window=1000)
CHAT = "Tell me more about the weather. " * 6
LONG = [Message.user("Account 4471."), Message.assistant("Noted.")]
LONG += [Message.user(CHAT), Message.assistant(CHAT)] * 7


def is_summary(request):
    return request.is_summary


def accounts(request):
    """Knows only the accounts that it is shown, whether it summarises or answers."""
    found = re.findall(r"Account \d+", " ".join(message.text for message in request.messages))
    return " ".join(dict.fromkeys(found)) if is_summary(request) else f"{len(found)} known."


def size(request):
    return sum(len(message.text) for message in request.messages) / 4


async def recorded(rt, result, kind):
    entries = await (await rt.get_run(result.run_id)).entries()
    return [entry.fact for entry in entries if isinstance(entry.fact, kind)]


async def test_a_fact_from_turn_1_reaches_the_model_at_turn_200(stage):
    rt, model = await stage(accounts, settings=SMALL)
    usage = Usage()
    for prompt in ["Account 4471 is mine.", *[CHAT] * 199]:
        usage += (result := await rt.run("clerk", prompt, session="s")).usage

    assert result.output == "1 known."
    assert max(map(size, model.requests)) < 1000
    assert 10 < sum(map(is_summary, model.requests)) < 40
    assert usage.requests == len(model.requests)
    for request in model.requests:
        roles = [message.role for message in request.messages[1:]]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]


async def test_without_a_window_nothing_is_summarised(stage):
    rt, model = await stage(["Fine."])
    await rt.run("clerk", "Hello.", history=LONG)
    assert len(model.requests[0].messages) == len(LONG) + 2


async def test_old_results_are_cleared_when_that_is_enough_and_it_costs_no_request(stage):
    @tool
    async def read(length: int) -> str:
        """Read a page."""
        return "x" * length

    script = [call("read", length=n) for n in (2000, 20, 600)]
    rt, model = await stage([*script, "Done."], tools=[read], settings=SMALL)
    result = await rt.run("clerk", "Read three pages.")

    cleared, short, latest = results(model.requests[-1])
    assert (short, latest, result.usage.requests) == ("x" * 20, "x" * 600, 4)
    assert cleared.endswith("old result was cleared.]")
    assert len((await recorded(rt, result, facts.ToolFinished))[0].text) == 2000


async def test_a_summary_is_recorded_charged_and_never_streamed_or_asked_for_twice(stage):
    @tool(approval=True)
    async def refund() -> str:
        """Pay."""
        return "paid"

    script = ["Account 4471", call("refund"), accounts]
    rt, model = await stage(script, tools=[refund], settings=SMALL)
    run = await rt.start("clerk", "Refund me.", history=LONG)
    assert [each async for each in run.signals() if each.type == "model.delta"] == []
    await run.answer((await run.result()).pauses[0].id, Approve())
    result = await run.result()  # Rebuilt from the journal.

    [summary] = await recorded(rt, result, facts.HistorySummarised)
    assert (summary.message.text, summary.usage.requests) == ("Account 4471", 1)
    assert (result.output, result.usage.requests) == ("1 known.", 3)
    assert model.requests[0].tools == ()


async def test_a_summary_obeys_the_budget(stage):
    rt, _ = await stage(["Account 4471"], settings=SMALL)
    result = await rt.run("clerk", "Hello.", history=LONG, budget=Budget(requests=1))
    assert result.error.kind == "budget"


async def test_an_empty_summary_drops_nothing_and_is_not_asked_for_again(stage):
    rt, _ = await stage(["", accounts], settings=SMALL)
    assert (await rt.run("clerk", "Hello.", history=LONG)).output == "1 known."


async def test_an_overflow_is_met_by_a_summary_and_dropping_then_keeps_that(stage):
    overflow = fail("context_overflow")
    script = [overflow, accounts, overflow, overflow, accounts]
    rt, model = await stage(script, settings=ModelSettings(context_window=100_000))
    result = await rt.run("clerk", "Hello.", history=LONG)
    assert [is_summary(each) for each in model.requests] == [False, True, False, True, False]
    assert result.output == "1 known."
    assert len(await recorded(rt, result, facts.HistoryCompacted)) == 1


@pytest.mark.parametrize("window", [0, 100, "8k", True])
def test_a_window_that_nothing_fits_in_is_refused(window):
    with pytest.raises(InvalidInput, match="context_window"):
        ModelSettings(context_window=window)


groups = st.lists(st.lists(st.integers(0, 5000), min_size=1, max_size=3), max_size=4)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(earlier=st.lists(groups, max_size=3), current=groups, prompt=st.integers(1, 3000))
def test_summarising_keeps_the_prompt_and_whole_groups_and_comes_to_an_end(
    earlier, current, prompt
):
    def turn(text, groups):
        yield Message.user(text)
        for sizes in groups:
            yield Message("assistant", "", tuple(ToolCall(str(n), "t") for n in range(len(sizes))))
            yield from (Message("tool", "x" * s, call_id=str(n)) for n, s in enumerate(sizes))

    messages = [m for each in earlier for m in (*turn("old", each), Message.assistant("done"))]
    index, messages = len(messages), [*messages, *turn("p" * prompt, current)]
    for _ in range(30):
        if (plan := plan_summary(messages, index, 1000)) is None:
            break
        assert sum(len(message.text) for message in plan[1]) < 4000
        summary = facts.HistorySummarised(
            Message.assistant("s" * 500), "m", Usage(), dropped=plan[0]
        )
        messages, index = compacted(messages, index, summary)
        check_history(messages)
        assert messages[index].text == "p" * prompt
    assert plan is None


async def test_a_definitions_state_outlasts_the_messages_that_set_it(stage):
    keeper = Definition(name="keeper", schema={"account": {"type": "integer", "default": 0}})
    script = [call("update_state", account=4471), "Noted.", fail("context_overflow"), "Fine."]
    rt, model = await stage([*script, call("read_state"), echo], keeper)
    for prompt in (CHAT, "Hello.", "Which account?"):
        result = await rt.run("keeper", prompt, session="s")
    assert "4471" not in repr(model.requests[-2].messages)
    assert result.output == '{"account":4471}'
