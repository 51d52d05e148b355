"""What a restarted agent keeps, and what becomes of an agent's children."""

import asyncio

import pytest

from greenroom import (
    AgentDied,
    Conflict,
    Exit,
    NotFound,
    Perform,
    Schedule,
    Spawn,
    Stop,
    StopChild,
    Tell,
)
from greenroom.supervision.supervisor import DynamicSupervisor
from tests.actors.support import Gate, Puppet, begun, crash, puppet, seen


async def end_slowly(cleanup):
    try:
        await Gate().wait()
    finally:
        await cleanup.wait()


async def running(rt):
    children = list(await rt.supervisor.which_children())
    for child in children:
        children += child.children
    return {child.id for child in children}


async def test_a_restart_keeps_the_reference_state_and_mail_but_not_the_bad_message(
    rt, clock, signals
):
    agent = await rt.spawn(Puppet, id="p")
    agent.tell(1)
    with pytest.raises(AgentDied, match="'p' crashed: KeyError: 'sku'") as caught:
        await agent.ask(KeyError("sku"))
    assert isinstance(caught.value.__cause__, KeyError)
    waiting = await begun(agent.ask(2))
    await clock.advance(1)
    assert (await waiting).state.seen == (1, 2)
    life = [each for each in signals.types if each != "agent.state_changed"]
    assert life == ["agent.started", "agent.crashed", "agent.restarted"]


async def test_effects_survive_a_restart_and_the_agent_is_told_which(rt, clock):
    gate = Gate()
    directives = [Perform(gate.wait, ("result",)), Schedule(5, "tick"), Spawn(Puppet, id="child")]
    agent = await rt.spawn(puppet(on_restart=lambda _, state, flying: (state.plus(flying), [])))
    await agent.ask([*directives, Schedule(0, RuntimeError("this result is lost"))])
    await clock.advance(1)
    gate.open()
    await clock.advance(5)
    assert await seen(agent) == [tuple(directives), "result", "tick"]
    assert "child" in await running(rt)


async def test_a_reset_starts_afresh_and_cancels_effects_timers_and_children(rt, clock):
    gate = Gate()
    starter = puppet(on_start=lambda _, state: (state.plus("start"), []))
    agent = await rt.spawn(starter, id="p", state={"seen": [0]}, reset_on_restart=True)
    await agent.ask([Perform(gate.wait), Schedule(5, "tick"), Spawn(Puppet, on_exit=str)])
    agent.tell("forgotten")
    await crash(agent)
    await clock.advance(9)
    assert await seen(agent) == [0, "start"]
    assert gate.cancelled
    assert await running(rt) == {"p"}


async def test_a_fresh_start_waits_for_old_children_so_that_their_ids_are_free(rt, clock):
    cleanup = Gate()
    first_step = [Spawn(Puppet, id="c"), Tell("c", [Perform(end_slowly, (cleanup,))])]
    starter = puppet(on_start=lambda _, state: (state, first_step))
    agent = await rt.spawn(starter, id="p", reset_on_restart=True)
    await seen(agent)
    await crash(agent)
    agent.tell("queued")
    await clock.advance(1)
    assert await seen(agent) == []
    cleanup.open()
    assert await seen(agent) == ["queued"]
    assert await running(rt) == {"p", "c"}


async def test_a_permanent_agent_that_stops_as_it_starts_uses_up_its_restarts(rt, clock):
    agent = await rt.spawn(puppet(on_start=lambda _, state: (state, [Stop()])), restart="permanent")
    await clock.advance(1)
    assert "gave up after 3" in (await agent.wait()).detail


async def test_a_child_has_its_parents_tenant_and_reports_its_exit(rt):
    parent = await rt.spawn(Puppet, tenant="acme")
    await parent.ask([Spawn(Puppet, id="c", on_exit=lambda exit: exit)])
    assert {child.tenant for child in await rt.supervisor.which_children()} == {"acme"}
    await parent.ask([StopChild("c")])
    assert await seen(parent) == [Exit("c", "stopped")]


async def test_a_spawned_child_is_listed_under_its_parent(rt):
    parent = await rt.spawn(Puppet, id="p")
    await parent.ask([Spawn(Puppet, id="c"), Tell("c", [Spawn(Puppet, id="g")])])
    await seen(rt.lookup("c"))
    [top] = await rt.supervisor.which_children()
    [child] = top.children
    assert (top.id, child.id, [each.id for each in child.children]) == ("p", "c", ["g"])

    await rt.supervisor.terminate_child("c")
    [top] = await rt.supervisor.which_children()
    assert (top.children, rt.lookup("g")) == ((), None)


@pytest.mark.parametrize("now", [False, True])
async def test_a_reference_stops_an_agent_through_its_supervisor(rt, monkeypatch, now):
    asked, stop_child = [], DynamicSupervisor.stop_child

    def noting(supervisor, child, *, now):
        asked.append((supervisor.id, child.id, now))
        stop_child(supervisor, child, now=now)

    workers = await rt.supervisor.start_supervisor(id="workers")
    parent = await workers.spawn(Puppet, id="p", restart="permanent")
    await parent.ask([Spawn(Puppet, id="c")])
    monkeypatch.setattr(DynamicSupervisor, "stop_child", noting)
    await parent.stop(now=now)
    assert asked == [("workers", "p", now), ("workers", "c", now)]
    assert await workers.which_children() == ()


async def test_a_taken_id_and_a_strangers_child_are_failed_directives(rt):
    parent, stranger = await rt.spawn(Puppet), await rt.spawn(Puppet, id="s")
    await parent.ask([Spawn(Puppet, id="s"), StopChild("s")])
    assert [type(error) for error in await seen(parent)] == [Conflict, NotFound]
    await parent.stop()
    assert stranger.is_alive()


async def test_of_three_children_one_crashes_and_the_parent_gets_three_outcomes(rt):
    parent = await rt.spawn(Puppet)
    spawns = [Spawn(Puppet, id=id, restart="temporary", on_exit=lambda e: e.reason) for id in "abc"]
    await parent.ask([*spawns, Tell("a", [Stop()]), Tell("b", KeyError()), Tell("c", [Stop()])])
    assert await seen(parent) == ["stopped", "crashed", "stopped"]


async def test_a_stop_returns_when_the_whole_subtree_has_ended(rt):
    cleanup = Gate()
    parent = await rt.spawn(Puppet)
    grandchild = [Spawn(Puppet, id="g"), Tell("g", [Perform(end_slowly, (cleanup,))])]
    await parent.ask([Spawn(Puppet, id="c"), Tell("c", grandchild)])
    await seen(parent)
    stopping = await begun(parent.stop())
    assert not stopping.done()
    cleanup.open()
    await stopping
    assert await running(rt) == set()


async def test_a_child_stopped_as_it_spawns_a_grandchild_is_refused(rt, signals):
    parent = await rt.spawn(Puppet)
    await parent.ask([Spawn(Puppet, id="c"), Tell("c", [Spawn(Puppet, id="late")])])
    await parent.stop()
    assert await running(rt) == set()
    assert "starts no more children" in (await signals.wait_for("agent.error")).data.message
    assert "late" not in [signal.source for signal in signals.signals]


async def test_a_kill_reaches_children_that_still_have_mail(rt, signals):
    parent = await rt.spawn(Puppet)
    await parent.ask([Spawn(Puppet, id="c"), Tell("c", 1)])
    await parent.stop(now=True)
    assert (await signals.wait_for("agent.stopped")).data == Exit("c", "killed")


async def test_endless_spawning_is_refused_at_a_stated_depth(rt, signals):
    class Fractal(Puppet):
        def on_start(self, state):
            return state, [Spawn(Fractal)]

    root = await rt.spawn(Fractal)
    changed = await signals.wait_for("agent.state_changed")
    assert "at most 32 levels" in str(changed.data.state.seen)
    assert len(await running(rt)) == 33
    await root.stop()
    assert await running(rt) == set()


async def test_another_loop_can_spawn_and_stop(rt):
    async def elsewhere():
        agent = await rt.spawn(Puppet)
        return (await agent.ask(1)).state.seen, (await agent.stop()).reason

    assert await asyncio.to_thread(asyncio.run, elsewhere()) == ((1,), "stopped")
