import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenroom import (
    Conflict,
    Definition,
    Message,
    NotFound,
    Runtime,
    ToolCall,
    ToolContext,
    WouldDeadlock,
    tool,
)
from greenroom.llm.compaction import compacted, plan_compaction
from greenroom.llm.history import check_history
from greenroom.testing import ScriptedModel, call, fail
from tests.runs.cast import Gate, echo, results

DAY = 86_400


def said(request):
    return ",".join(message.text for message in request.messages if message.role == "user")


async def test_history_belongs_to_one_tenant_and_session(stage):
    rt, _ = await stage(said)
    await asyncio.gather(
        rt.run("clerk", "a", session="s"),
        rt.run("clerk", "b", session="t"),
        rt.run("clerk", "c", session="s", tenant="other"),
    )
    assert (await rt.run("clerk", "d", session="s")).output == "a,d"
    assert (await rt.run("clerk", "e")).output == "e"


async def test_a_session_lasts_a_day_from_its_last_run(stage, clock):
    rt, _ = await stage(said)
    await rt.run("clerk", "a", session="s")
    await clock.advance(DAY - 1)
    assert (await rt.run("clerk", "b", session="s")).output == "a,b"
    await clock.advance(DAY)
    assert (await rt.run("clerk", "c", session="s")).output == "c"


async def test_runs_of_a_session_take_turns_or_are_rejected(stage):
    gate = Gate()
    rt, _ = await stage([call("slow"), said, said], tools=[gate.tool])
    await rt.start("clerk", "a", session="s")
    dropped = await rt.start("clerk", "b", session="s")
    last = await rt.start("clerk", "c", session="s")
    await gate.entered.wait()
    assert (await last.info()).status == "queued"
    with pytest.raises(Conflict, match="is busy"):
        await rt.run("clerk", "d", session="s", when_busy="reject")
    assert (await dropped.cancel()).status == "cancelled"
    gate.opened.set()
    assert (await last.result()).output == "a,c"


async def test_after_a_cancel_every_call_has_one_result_and_the_session_goes_on(stage):
    gate = Gate()
    rt, model = await stage([[call("slow"), call("slow")], "ok"], tools=[gate.tool])
    run = await rt.start("clerk", "a", session="s")
    await gate.entered.wait()
    await run.cancel()
    await rt.run("clerk", "b", session="s")
    check_history(model.requests[1].messages)
    assert ["cancelled" in text for text in results(model.requests[1])] == [True, True]


async def test_a_prompt_that_the_provider_refused_does_not_spoil_the_session(stage):
    rt, _ = await stage([fail(400), said])
    await rt.run("clerk", "poison", session="s")
    assert (await rt.run("clerk", "b", session="s")).output == "b"


async def test_a_tool_may_not_wait_on_its_own_run_or_session(stage):
    @tool
    async def nested(context: ToolContext[None]) -> str:
        with pytest.raises(WouldDeadlock):
            await rt.run("clerk", "inner", session=context.session)
        with pytest.raises(WouldDeadlock):
            await (await rt.get_run(context.run_id)).result()
        return (await rt.run("clerk", "inner", session="another")).output

    rt, _ = await stage([call("nested"), said, echo], tools=[nested])
    assert (await rt.run("clerk", "outer", session="s")).output == "inner"


async def test_overflow_drops_old_turns_for_good_and_goes_on(stage):
    rt, _ = await stage(["", "", fail("context_overflow"), said, said])
    await rt.run("clerk", "a" * 100, session="s")
    await rt.run("clerk", "b", session="s")
    assert (await rt.run("clerk", "c", session="s")).output == "b,c"
    assert (await rt.run("clerk", "d", session="s")).output == "b,c,d"


async def test_overflow_with_nothing_to_drop_fails(stage):
    rt, _ = await stage([fail("context_overflow")])
    assert (await rt.run("clerk", "huge")).error.kind == "context_overflow"


groups = st.lists(st.lists(st.integers(0, 5000), min_size=1, max_size=3), max_size=4)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(earlier=st.lists(groups, max_size=3), current=groups)
def test_compaction_keeps_the_prompt_and_whole_groups_and_comes_to_an_end(earlier, current):
    def turn(prompt, groups):
        yield Message.user(prompt)
        for sizes in groups:
            yield Message("assistant", "", tuple(ToolCall(str(n), "t") for n in range(len(sizes))))
            yield from (Message("tool", "x" * s, call_id=str(n)) for n, s in enumerate(sizes))

    messages = [m for each in earlier for m in (*turn("old", each), Message.assistant("done"))]
    index, messages = len(messages), [*messages, *turn("prompt", current)]
    for _ in range(30):
        if (plan := plan_compaction(messages, index)) is None:
            break
        messages, index = compacted(messages, index, plan)
        check_history(messages)
        assert (messages[0].role, messages[index].text) == ("user", "prompt")
    assert plan is None
    assert sum(message.role == "assistant" for message in messages) <= 1


async def test_one_idempotency_key_gives_one_run_for_each_tenant(stage):
    rt, _ = await stage(["first", "theirs"])
    one, two = await asyncio.gather(*(rt.run("clerk", "go", idempotency_key="k") for _ in "12"))
    assert one == two
    assert (await rt.run("clerk", "go", idempotency_key="k", tenant="other")).output == "theirs"


async def test_a_tenant_cannot_see_anothers_runs_and_can_be_erased(stage):
    rt, _ = await stage(said)
    kept = await rt.run("clerk", "a", session="s", tenant="other")
    gone = await rt.run("clerk", "a", session="s", tenant="acme")
    with pytest.raises(NotFound):
        await rt.get_run(gone.run_id, tenant="other")
    await rt.erase_tenant("acme")
    assert await rt.list_runs(tenant="acme") == []
    assert [info.id for info in await rt.list_runs(tenant="other")] == [kept.run_id]
    assert (await rt.run("clerk", "b", session="s", tenant="acme")).output == "b"


async def test_a_run_that_does_not_remember_neither_reads_nor_adds_to_the_history():
    model = ScriptedModel(["one", "two", "three"])
    async with Runtime(model=model, definitions=[Definition(name="solo")]) as rt:
        await rt.run("solo", "first", session="s")
        await rt.run("solo", "aside", session="s", remember=False)
        await rt.run("solo", "last", session="s")
    heard = [[message.text for message in request.messages] for request in model.requests]
    assert heard[1:] == [["aside"], ["first", "one", "last"]]
