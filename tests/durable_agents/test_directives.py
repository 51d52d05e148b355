from functools import partial

import pytest

from greenroom import Definition, Monitor, Perform, RunAgent, Runtime, Schedule, Spawn, Tell
from greenroom.testing import ScriptedModel, SignalRecorder, call
from tests.durable_agents.cast import Consult, Diary, Note, Pass, Quit, Remind, diary, scripted

ADVISER = Definition(name="adviser", tools=["ask_user_question"])
ASKING = [call("ask_user_question", question="Which?"), "green"]


def advised(script):
    return {"model": ScriptedModel({"adviser": script}), "definitions": [ADVISER]}


async def test_timers_wake_a_hibernating_agent_unless_replaced_or_cancelled(world):
    rt = await world.start()
    signals = SignalRecorder(rt.bus, "agent.stopped")
    for text, delay, key in [
        ("old", 1000, "a"),
        ("new", 3000, "a"),
        ("unwanted", 1000, "b"),
        ("", None, "b"),
        ("first", 2000, None),
    ]:
        await world.ask(rt, Remind(text=text, delay=delay, key=key))
    await world.clock.advance(30)
    await world.until(signals.wait_for("agent.stopped"))
    await world.clock.advance(1500)
    assert (await world.notes(rt), rt.lookup("d")) == ([], None)
    await world.clock.advance(1500)
    assert await world.notes(rt, 2) == ["first", "new"]


async def test_one_directive_issued_twice_is_two_timers(world):
    timer = Schedule(1000, Note(text="ring"))
    rt = await world.start(scripted({"go": [timer, timer]}))
    await world.ask(rt, "go")
    await rt.stop("d")
    await world.clock.advance(1000)
    assert await world.notes(rt, 2) == ["ring", "ring"]


async def test_a_tell_makes_or_wakes_its_addressee(world):
    rt = await world.start()
    await world.ask(rt, Pass(to="e", text="lost", create=False))
    await world.ask(rt, Pass(to="e", text="one"))
    await world.notes(rt, 1, id="e")
    await rt.stop("e")
    await world.ask(rt, Pass(to="e", text="two", create=False))
    assert await world.notes(rt, 2, id="e") == ["one", "two"]
    assert await world.notes(rt, 1) == ["NotFound: there is no agent with the id 'e'; give agent="]


async def test_plain_and_durable_agents_can_tell_each_other(world):
    rt = await world.start()
    signals = SignalRecorder(rt.bus, "agent.state_changed")
    plain = await rt.spawn(Diary, id="plain")
    await world.ask(rt, Pass(to="plain", text="hello", create=False))
    await signals.wait_for("agent.state_changed")
    assert plain.state.notes == ("hello",)
    await rt.stop("d")
    plain.tell(Pass(to="d", text="one", create=False))
    plain.tell(Pass(to="d", text="two"))
    assert await world.notes(rt, 2) == ["one", "two"]


async def test_an_effect_starts_only_after_its_step_is_in_the_store(world):
    async def look():
        [info] = await rt.durable.list()
        return Note(text=f"{info.waiting} waiting")

    rt = await world.start(scripted({"go": [Perform(look)]}))
    await world.ask(rt, "go")
    assert await world.notes(rt, 1) == ["0 waiting"]


@pytest.mark.parametrize(
    ("directive", "words"),
    [
        (Spawn(Diary), "cannot issue Spawn"),
        (Monitor("e"), "cannot issue Monitor"),
        (RunAgent("adviser", "hi", then=lambda result: None), "then=<lambda> cannot be stored"),
        (Schedule(1, 7), "this agent takes"),
        (Schedule(-1, Quit()), "a delay must be"),
        (Tell("d", 7), "this agent takes"),
    ],
)
async def test_a_directive_that_cannot_be_stored_fails_and_the_rest_go_on(world, directive, words):
    rt = await world.start(scripted({"go": [directive, Tell("d", Note(text="next"))]}))
    await world.ask(rt, "go")
    failure, after = await world.notes(rt, 2)
    assert (words in failure, after) == (True, "next")


async def test_a_run_that_waits_for_a_person_is_no_result_yet(world):
    rt = await world.start(**advised(ASKING))
    await world.ask(rt, Consult(topic="tea"))
    [pause] = await world.eventually(rt.list_pauses)
    await rt.stop("d")
    await world.ask(rt, "meanwhile")
    await (await rt.get_run(pause.run_id)).answer(pause.id, "any")
    assert await world.notes(rt, 2) == ["meanwhile", "tea: green"]
    assert len(await rt.list_runs()) == 1


async def hibernating_on_a_run(world):
    rt = await world.start(diary(hibernate_after=1), **advised(ASKING))
    await world.ask(rt, Remind(text="ring", delay=5000))
    await world.ask(rt, Consult(topic="tea"))
    [pause] = await world.eventually(rt.list_pauses)
    await world.eventually(partial(is_asleep, rt))
    return rt, pause


async def is_asleep(rt):
    return rt.lookup("d") is None and not rt._durable.activator.activations


async def test_an_agent_hibernates_while_its_run_waits_and_wakes_for_whatever_comes(world):
    rt, pause = await hibernating_on_a_run(world)
    signals = SignalRecorder(rt.bus, "agent.started")
    await world.until(world.clock.sleep(3))
    assert not signals.signals
    await world.ask(rt, "meanwhile")
    await world.eventually(partial(is_asleep, rt))
    await world.clock.advance(5000)
    await world.notes(rt, 2)
    await world.eventually(partial(is_asleep, rt))
    await (await rt.get_run(pause.run_id)).answer(pause.id, "any")
    assert await world.notes(rt, 3) == ["meanwhile", "ring", "tea: green"]
    await world.eventually(partial(is_asleep, rt))
    assert len(await rt.list_runs()) == 1


async def test_a_run_that_ends_where_the_class_is_unknown_still_wakes_its_agent(shared):
    rt, pause = await hibernating_on_a_run(shared)
    await rt.close()
    async with Runtime(store=shared.store, clock=shared.clock, **advised(["green"])) as other:
        run = await other.get_run(pause.run_id)
        await run.answer(pause.id, "any")
        await run.result()
    assert await shared.notes(await shared.start(**advised([])), 1) == ["tea: green"]


async def test_an_agent_gets_its_runs_result_though_the_definition_has_gone(shared):
    rt, pause = await hibernating_on_a_run(shared)
    await rt.close()
    rt = await shared.start(model=ScriptedModel({"adviser": ["green"]}))
    await shared.ask(rt, "meanwhile")
    await (await rt.get_run(pause.run_id)).answer(pause.id, "any")
    assert await shared.notes(rt, 2) == ["meanwhile", "tea: green"]


async def test_a_run_of_an_unknown_agent_fails_its_directive(world):
    rt = await world.start()
    await world.ask(rt, Consult(topic="tea"))
    assert (await world.notes(rt, 1))[0].startswith("NotFound: there is no agent named")


@pytest.mark.parametrize("ending", ["stop", "delete"])
async def test_ending_an_agent_cancels_the_run_that_it_hibernates_on(world, ending):
    rt, pause = await hibernating_on_a_run(world)
    await (world.ask(rt, Quit()) if ending == "stop" else rt.durable.delete("d"))
    [run] = await world.eventually(lambda: rt.list_runs(status="cancelled"))
    assert run.id == pause.run_id


async def test_stop_cancels_timers_and_runs_and_keeps_the_state(world):
    rt = await world.start(**advised(ASKING))
    for action in ("a", Remind(text="ring", delay=500), Consult(topic="tea")):
        await world.ask(rt, action)
    await world.eventually(rt.list_pauses)
    await world.ask(rt, Quit())
    await world.eventually(lambda: rt.list_runs(status="cancelled"))
    await world.clock.advance(1000)
    await world.ask(rt, "b")
    assert await world.notes(rt) == ["a", "b"]
