"""OTP's contract, on the virtual clock."""

import pytest

from greenroom import (
    AgentDied,
    Conflict,
    InvalidInput,
    LimitReached,
    NotFound,
    Refused,
    RestartPolicy,
    Stop,
)
from greenroom.testing import wait_until_idle
from tests.actors.support import Puppet, SlowJournal, begun, crash, puppet, seen


def fail(*_):
    raise OSError("no database")


async def phases(supervisor):
    return {child.id: child.phase for child in await supervisor.which_children()}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"restart": "always"}, "'always'"),
        ({"shutdown_timeout": -1}, "-1"),
        ({"id": ""}, "''"),
        ({"tenant": 7}, "7"),
        ({"channels": [3]}, "3"),
        ({"state": {"colour": 1}}, "colour"),
        ({"restrat": "permanent"}, "'restrat'"),
    ],
)
async def test_a_bad_child_spec_is_refused_naming_the_value(rt, options, named):
    with pytest.raises(InvalidInput, match=named):
        await rt.spawn(Puppet, **options)
    assert await phases(rt.supervisor) == {}


async def test_a_bad_option_is_refused_naming_the_value(rt):
    with pytest.raises(InvalidInput, match="max_restarts must be 0 or more, not -1"):
        RestartPolicy(max_restarts=-1)
    with pytest.raises(InvalidInput, match="'many'"):
        await rt.supervisor.start_supervisor(max_children="many")
    with pytest.raises(InvalidInput, match="dict"):
        await rt.spawn(dict)


async def test_a_failed_first_start_goes_to_the_caller_and_costs_nothing(rt, clock):
    policy = RestartPolicy(max_restarts=0, escalate=True)
    supervisor = await rt.supervisor.start_supervisor(policy=policy, max_children=1)
    with pytest.raises(OSError, match="no database"):
        await supervisor.spawn(puppet(on_start=fail), id="p", restart="permanent")
    assert clock.pending_timers == 0
    await supervisor.spawn(Puppet, id="p")
    assert await phases(supervisor) == {"p": "running"}


async def test_an_id_is_unique_within_its_tenant_across_supervisors(rt):
    nested = await rt.supervisor.start_supervisor()
    first = await rt.spawn(Puppet, id="p")
    for supervisor in (rt.supervisor, nested):
        with pytest.raises(Conflict, match="'p'"):
            await supervisor.spawn(Puppet, id="p")
    assert await rt.spawn(Puppet, id="p", tenant="other") != first
    await first.stop()
    assert (await nested.spawn(Puppet, id="p")).is_alive()


async def test_a_restarting_child_holds_its_slot_and_is_listed_but_not_active(rt):
    supervisor = await rt.supervisor.start_supervisor(max_children=2)
    await supervisor.spawn(Puppet, id="well")
    await crash(await supervisor.spawn(Puppet, id="ill"))
    with pytest.raises(LimitReached, match="its 2 children"):
        await supervisor.spawn(Puppet)
    counts = await supervisor.count_children()
    assert (counts.total, counts.active, counts.restarting) == (2, 1, 1)
    assert await phases(supervisor) == {"well": "running", "ill": "restarting"}


@pytest.mark.parametrize(
    ("restart", "after_crash", "after_stop"),
    [("permanent", True, True), ("transient", True, False), ("temporary", False, False)],
)
async def test_the_restart_type_decides_and_siblings_are_untouched(
    rt, clock, restart, after_crash, after_stop
):
    crashed, stopped, sibling = [await rt.spawn(Puppet, restart=restart) for _ in range(3)]
    await crash(crashed)
    await stopped.ask([Stop()])
    await clock.advance(1)
    restarts = {child.id: child.restarts for child in await rt.supervisor.which_children()}
    assert (crashed.is_alive(), stopped.is_alive()) == (after_crash, after_stop)
    assert restarts.pop(sibling.id) == 0
    assert list(restarts.values()) == [1] * (after_crash + after_stop)


async def test_three_restarts_pass_the_fourth_trips_and_old_ones_expire(rt, clock):
    agent, sibling = await rt.spawn(Puppet), await rt.spawn(Puppet)
    for pause in (1, 1, 5, 1, 1, 1):
        await crash(agent)
        await clock.advance(pause)
        assert agent.is_alive()
    await crash(agent)
    assert (await agent.wait()).detail == "RuntimeError: boom (gave up after 3 restarts in 5 s)"
    await crash(sibling)
    await clock.advance(1)
    assert (await sibling.ask(1)).state.seen == (1,)


async def test_a_failed_restart_is_retried_with_a_growing_wait_and_costs_budget(rt, clock):
    times = [clock.now()]
    agent = await rt.spawn(puppet(on_restart=lambda *_: fail(times.append(clock.now()))))
    await crash(agent)
    queued = await begun(agent.ask(1))
    await clock.advance(1)
    assert len(times) == 4
    for n, longest in enumerate([0.05, 0.1, 0.2]):
        assert longest / 2 - 1e-6 <= times[n + 1] - times[n] <= longest + 1e-6
    with pytest.raises(AgentDied, match=r"no database \(gave up"):
        await queued


def test_the_wait_has_jitter_and_a_ceiling():
    delays = {RestartPolicy().delay(10_000) for _ in range(20)}
    assert len(delays) > 1
    assert max(delays) <= 2


async def test_with_escalation_a_tripped_supervisor_fails_to_its_own(rt, clock):
    policy = RestartPolicy(max_restarts=0, escalate=True)
    nested = await rt.supervisor.start_supervisor(id="nested", policy=policy)
    culprit, sibling = await nested.spawn(Puppet), await nested.spawn(Puppet, restart="permanent")
    [listed] = await rt.supervisor.which_children()
    assert [child.id for child in listed.children] == [culprit.id, sibling.id]
    await crash(culprit)
    assert not sibling.is_alive()
    assert await phases(rt.supervisor) == {"nested": "restarting"}
    await clock.advance(1)
    assert await phases(nested) == {}
    assert (await nested.spawn(Puppet)).is_alive()


@pytest.mark.parametrize("restarting", [False, True])
async def test_terminate_child_removes_even_a_permanent_child_once(rt, clock, restarting):
    agent = await rt.spawn(Puppet, id="p", tenant="acme", restart="permanent")
    if restarting:
        await crash(agent)
    with pytest.raises(NotFound):
        await rt.supervisor.terminate_child("p", tenant="other")
    assert (await rt.supervisor.terminate_child("p", tenant="acme")).reason == "stopped"
    assert (agent.is_alive(), clock.pending_timers) == (False, 0)
    with pytest.raises(NotFound, match="no child 'p'"):
        await rt.supervisor.terminate_child("p", tenant="acme")


async def test_shutdown_tells_all_kills_only_the_late_and_restarts_none(rt, clock, signals):
    supervisor = await rt.supervisor.start_supervisor()
    journals = {id: SlowJournal() for id in ("stuck", "slow", "crashing")}
    agents = [
        await supervisor.spawn(Puppet, journal=journal, restart="permanent", shutdown_timeout=3)
        for journal in journals.values()
    ]
    for agent in agents:
        agent.tell(1)
    stopping = await begun(supervisor.stop())
    assert not any(agent.is_alive() for agent in agents)
    with pytest.raises(Refused, match="starts no"):
        await supervisor.spawn(Puppet)
    journals["crashing"].writes[0].set_exception(OSError())
    await clock.advance(2)
    journals["slow"].writes[0].set_result(None)
    assert await seen(agents[1]) == [1]
    assert not stopping.done()
    await clock.advance(1)
    assert stopping.done()
    assert [(await agent.wait()).reason for agent in agents] == ["killed", "stopped", "crashed"]
    assert not signals.matching("agent.restarted")


async def test_an_immediate_stop_cuts_a_gentle_one_short(rt):
    supervisor = await rt.supervisor.start_supervisor()
    agent = await supervisor.spawn(Puppet, journal=SlowJournal())
    agent.tell(1)
    gentle = await begun(supervisor.stop())
    await supervisor.stop(now=True)
    await gentle
    assert (await agent.wait()).reason == "killed"


async def test_monitoring_reports_the_end_and_at_once_for_a_dead_agent(rt):
    agent = await rt.spawn(Puppet, restart="temporary")
    early = await begun(agent.wait())
    await crash(agent)
    late = await begun(agent.wait())
    await wait_until_idle()
    assert early.result() == late.result() == await agent.stop()
    assert late.result().reason == "crashed"
