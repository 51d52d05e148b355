"""A host can read, cut back and delete a session, from any form of the runtime."""

import asyncio
from functools import partial

import pytest

from greenroom import (
    BlockingRuntime,
    Definition,
    InvalidInput,
    ModelSettings,
    NotFound,
    Runtime,
    Scope,
    ToolContext,
    tool,
)
from greenroom.teams.bi import ArtifactStore
from greenroom.testing import ScriptedModel, call, fail, wait_until_idle
from tests.runs.cast import CAST, Gate
from tests.runs.test_sessions import said


async def texts(rt, session="s", **options):
    return [message.text for message in await rt.sessions.messages(session, **options)]


async def test_the_stored_history_stays_whole_when_the_model_is_shown_less(stage):
    rt, _ = await stage(["A", "B", fail("context_overflow"), said, said])
    for prompt in ("a" * 100, "b", "c", "d"):
        await rt.run("clerk", prompt, session="s")
    assert await texts(rt) == ["a" * 100, "A", "b", "B", "c", "b,c", "d", "b,c,d"]
    assert await texts(rt, tenant="other") == []


async def test_another_process_goes_on_from_the_summary_and_can_cut_back_before_it(tmp_path):
    def reply(request):
        return "They chatted." if request.is_summary else request.messages[1].text[-13:]

    settings = ModelSettings(context_window=1000)
    options = {"definitions": CAST, "store": tmp_path / "runs.db", "settings": settings}
    async with Runtime(model=ScriptedModel(reply), **options) as rt:
        for number in range(4):
            await rt.run("clerk", f"{'chat ' * 150}about topic {number}", session="s")
    async with Runtime(model=(model := ScriptedModel(reply)), **options) as rt:
        assert (await rt.run("clerk", "And?", session="s")).output == "They chatted."
        assert (len(await texts(rt)), len(model.requests)) == (10, 1)
        await rt.sessions.truncate("s", 1)
        assert (await rt.run("clerk", "And?", session="s")).output == "about topic 0"


async def test_deleting_cancels_what_is_at_work_or_queued_and_leaves_nothing(stage):
    gate, erased = Gate(), []

    async def erase(tenant, session):
        erased.append((tenant, session))

    rt, _ = await stage(["Kept.", call("slow"), said], tools=[gate.tool])
    rt.sessions.add_eraser(erase)
    kept = await rt.run("clerk", "mine", session="other")
    runs = [await rt.start("clerk", prompt, session="s") for prompt in "ab"]
    await gate.entered.wait()
    await rt.sessions.delete("s")

    assert (gate.left.is_set(), erased) == (True, [("default", "s")])
    assert [info.id for info in await rt.list_runs()] == [kept.run_id]
    with pytest.raises(NotFound):
        await runs[0].entries()
    assert [each.name for each in await rt.sessions.list()] == ["other"]
    assert (await rt.run("clerk", "c", session="s")).output == "c"


async def test_a_tool_can_delete_its_own_session(stage):
    @tool
    async def forget_me(context: ToolContext[None]) -> str:
        await rt.sessions.delete(context.session)
        return "done"

    rt, _ = await stage([call("forget_me")], tools=[forget_me])
    assert (await rt.run("clerk", "Forget me.", session="s")).status == "cancelled"
    await wait_until_idle()
    assert await rt.list_runs() == []


def test_a_deleted_session_that_waited_is_in_none_of_the_files(tmp_path):
    asker = Definition(name="asker", tools=["ask_user_question"])
    model = ScriptedModel(["Noted.", call("ask_user_question", question="Zanzibar?")])
    artifacts = ArtifactStore(tmp_path / "files")
    with BlockingRuntime(model=model, definitions=[asker], store=tmp_path / "runs.db") as rt:
        rt.runtime.sessions.add_eraser(partial(asyncio.to_thread, artifacts.erase))
        artifacts.save(Scope("acme", "s"), "trip.csv", b"Zanzibar")
        for _ in range(2):
            rt.run("asker", "I live in Zanzibar.", tenant="acme", session="s")
        assert [each.turns for each in rt.sessions.list(tenant="acme")] == [1]
        rt.sessions.delete("s", tenant="acme")
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        assert [path.name for path in files if b"Zanzibar" in path.read_bytes()] == []
        assert rt.list_pauses(tenant="acme") == []


@pytest.mark.parametrize(("session", "turns"), [("", 1), (None, 1), ("s", "1"), ("s", None)])
async def test_a_bad_name_or_count_is_refused(stage, session, turns):
    rt, _ = await stage([])
    with pytest.raises(InvalidInput):
        await rt.sessions.truncate(session, turns)
