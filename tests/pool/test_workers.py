import pickle

import pytest

from greenroom import Conflict, Definition, InvalidInput, NotFound, Pool
from greenroom.pool import actions, manager
from greenroom.testing import SignalRecorder, wait_until_idle


async def counts(pool):
    summary = await pool.summary()
    return summary.available, summary.allocated, summary.busy, summary.resting


async def test_a_worker_goes_round_the_four_states(rt, clock):
    pool = await rt.start_pool()
    names = await pool.allocate("s", "w", 2, "engineer")
    assert names == ["Alex", "Betty"]
    assert await counts(pool) == (18, 2, 0, 0)
    await pool.promote("Alex", "w", "combo system")
    assert await counts(pool) == (18, 1, 1, 0)
    await pool.release(names)
    await clock.advance(4.5)
    assert await counts(pool) == (18, 0, 0, 2)
    assert (await pool.worker("Alex")).rest_left == 0.5
    await clock.advance(0.5)
    assert await counts(pool) == (20, 0, 0, 0)


async def test_names_are_generated_past_twenty(rt):
    names = (await (await rt.start_pool(size=45)).status()).available
    assert len(set(names)) == 45
    assert names[19:22] == ["Tina", "Alex-2", "Betty-2"]


async def test_allocate_gives_what_is_free_and_does_not_wait(rt):
    pool = await rt.start_pool(size=3)
    assert len(await pool.allocate("s", "w", 2)) == 2
    assert await pool.allocate("s", "w", 2) == ["Cleo"]
    assert await pool.allocate("s", "w", 2) == []


async def test_queries_find_workers_by_state_role_and_workflow(rt, clock):
    pool = await rt.start_pool(size=5)
    await pool.allocate("s1", "w1", 2, "engineer")
    await pool.allocate("s2", "w2", 2, "planner")
    await clock.advance(1)
    await pool.promote("Alex", "w1", "build")
    await pool.release("Dany")

    status = await pool.status()
    columns = status.available, status.allocated, status.busy, status.resting
    assert columns == (["Echo"], ["Betty", "Cleo"], ["Alex"], ["Dany"])
    assert (await pool.summary()).by_role == {"engineer": 2, "planner": 1}
    [busy] = await pool.workers("busy")
    assert (busy.name, busy.session, busy.task, busy.since) == ("Alex", "s1", "build", clock.now())
    assert [w.name for w in await pool.workers(role="engineer")] == ["Alex", "Betty"]
    assert [w.name for w in await pool.workers("allocated", workflow="w2")] == ["Cleo"]


@pytest.mark.parametrize(
    ("move", "error", "says"),
    [
        (lambda p: p.promote("Betty", "other", "t"), Conflict, "not held by workflow 'other'"),
        (lambda p: p.promote("Betty", "w", "t", tenant="acme"), Conflict, "tenant 'acme'"),
        (lambda p: p.promote("Alex", "w", "t"), Conflict, "already busy"),
        (lambda p: p.promote("Cleo", "w", "t"), Conflict, "is resting"),
        (lambda p: p.promote("Zed", "w", "t"), NotFound, "no worker 'Zed'"),
        (lambda p: p.promote("Betty", "w", 7), InvalidInput, "a task must be text"),
        (lambda p: p.release(["Alex", "Zed"]), NotFound, "no worker 'Zed'"),
        (lambda p: p.release(["Alex", "Dany"]), Conflict, "is available"),
        (lambda p: p.release("Alex", workflow="other"), Conflict, "not held by"),
        (lambda p: p.release("Alex", tenant="acme"), Conflict, "not held by"),
        (lambda p: p.release(None), InvalidInput, "worker's name"),
        (lambda p: p.force_release("Zed"), NotFound, "no worker 'Zed'"),
        (lambda p: p.worker("Zed"), NotFound, "no worker 'Zed'"),
        (lambda p: p.workers("idle"), InvalidInput, "state must be one of"),
        (lambda p: p.allocate("s", "w", 1, "cook"), NotFound, "engineer, planner, analyst"),
        (lambda p: p.allocate("s", "w", -1), InvalidInput, "count"),
        (lambda p: p.allocate("", "w"), InvalidInput, "session"),
        (lambda p: p.allocate("s", "w", timeout=float("nan")), InvalidInput, "timeout"),
        (lambda p: p.resize(0), InvalidInput, "size"),
    ],
)
async def test_an_illegal_move_is_a_clear_error_that_changes_nothing(rt, move, error, says):
    pool = await rt.start_pool(size=4)
    await pool.allocate("s", "w", 3)
    await pool.promote("Alex", "w", "t")
    await pool.release("Cleo")
    before = await pool.status()
    await wait_until_idle()
    heard = SignalRecorder(rt.bus, "pool.*")
    with pytest.raises(error, match=says):
        await move(pool)
    await wait_until_idle()
    assert await pool.status() == before
    assert heard.signals == []


@pytest.mark.parametrize(
    "option",
    [{"size": 0}, {"size": 10**9}, {"size": "3"}, {"cooldown": -1}, {"max_per_session": 0}],
)
async def test_a_bad_option_is_refused_by_name(rt, option):
    with pytest.raises(InvalidInput, match=next(iter(option))):
        await rt.start_pool(**option)


async def test_resize_adds_new_names_and_removes_only_available_ones(rt):
    pool = await rt.start_pool(size=2)
    assert (await pool.resize(4)).added == ["Cleo", "Dany"]
    await pool.allocate("s", "w", 2)
    assert (await pool.resize(1)).removed == ["Dany", "Cleo"]
    assert (await pool.summary()).total == 2


async def test_a_session_belongs_to_its_tenant(rt):
    pool = await rt.start_pool(size=6, max_per_session=2)
    assert await pool.allocate("s", "w", 3, tenant="acme") == ["Alex", "Betty"]
    assert await pool.allocate("s", "w2", 1, tenant="acme") == []
    assert await pool.allocate("s", "w", 3, tenant="globex") == ["Cleo", "Dany"]
    assert await pool.release_session("s", tenant="acme") == ["Alex", "Betty"]
    assert (await pool.status()).allocated == ["Cleo", "Dany"]


async def test_a_stale_timer_never_frees_a_worker_that_was_taken_again(rt, clock):
    pool = await rt.start_pool(size=1)
    await pool.release(await pool.allocate("s", "w"))
    await clock.advance(3)
    assert await pool.force_release("Alex")
    assert not await pool.force_release("Alex")
    await pool.release(await pool.allocate("s", "w"))
    await clock.advance(4)
    assert (await pool.worker("Alex")).state == "resting"
    await clock.advance(1)
    assert (await pool.worker("Alex")).state == "available"


async def test_process_resting_frees_only_those_whose_time_is_up(rt, clock, monkeypatch):
    pool = await rt.start_pool(size=2)
    await pool.allocate("s", "w", 2)
    await pool.release("Alex")
    await clock.advance(3)
    await pool.release("Betty")
    later = clock.now() + 2
    monkeypatch.setattr(clock, "now", lambda: later)  # As when timers are late.
    assert await pool.process_resting() == ["Alex"]


@pytest.mark.parametrize("crashes_on", [actions.Resize, actions.RestEnded])
async def test_a_restarted_manager_keeps_its_state_and_timers(rt, clock, monkeypatch, crashes_on):
    pool = await rt.start_pool(size=2)
    await pool.allocate("s", "w", 2)
    await pool.release("Betty")
    heard = SignalRecorder(rt.bus, "agent.restarted")

    def crash_once(moves, action):
        monkeypatch.setitem(manager._HANDLERS, crashes_on, handler)
        raise RuntimeError("a bug")

    handler = manager._HANDLERS[crashes_on]
    monkeypatch.setitem(manager._HANDLERS, crashes_on, crash_once)
    if crashes_on is actions.Resize:
        with pytest.raises(Exception, match="a bug"):
            await pool.resize(3)
    await clock.advance(4)
    assert await counts(pool) == (0, 1, 0, 1)
    await clock.advance(2)
    assert await counts(pool) == (1, 1, 0, 0)
    assert len(heard.signals) == 1


async def test_a_tenant_hears_of_its_own_workers_and_nothing_else(rt, clock):
    host = SignalRecorder(rt.bus)
    acme, default = (SignalRecorder(rt.bus, tenant=name) for name in ("acme", "default"))
    pool = await rt.start_pool(size=2)
    await pool.allocate("secret", "w", 1, "planner", tenant="acme")
    await pool.release("Alex", tenant="acme")
    await clock.advance(5)

    assert default.signals == []
    assert acme.types == ["agent.allocated", "agent.released"]
    moved = acme.signals[0].data
    assert (moved.name, moved.session, moved.role) == ("Alex", "secret", "planner")
    changes = [signal.data for signal in host.matching("pool.changed")]
    assert [(each.allocated, each.resting) for each in changes] == [(1, 0), (0, 1), (0, 0)]


async def test_a_tenants_status_hides_the_work_of_others(rt):
    pool = await rt.start_pool(size=2)
    await pool.allocate("secret", "secret", tenant="acme")
    await pool.promote("Alex", "secret", "secret", tenant="acme")
    status = await pool.status(tenant="globex")
    assert status.busy == ["Alex"]
    assert "secret" not in repr(status)
    assert "acme" not in repr(status)
    assert (await pool.worker("Alex", tenant="acme")).task == "secret"


async def test_roles_have_capabilities_and_a_name_is_not_taken_by_accident(rt):
    pool = await rt.start_pool()
    assert [role.name for role in pool.roles.able_to("analysis")] == ["planner", "analyst"]
    with pytest.raises(Conflict, match="replace=True"):
        pool.roles.register(Definition(name="planner"))
    pool.roles.register(Definition(name="planner"), "roadmaps", replace=True)
    assert pool.roles.get("planner").capabilities == ("roadmaps",)


async def test_a_second_handle_needs_only_an_ask_that_carries_plain_data(rt):
    pool = await rt.start_pool(size=1, cooldown=0)

    async def remote(action):
        return pickle.loads(pickle.dumps(await pool.ask(pickle.loads(pickle.dumps(action)))))

    other = Pool("default", remote, rt)
    async with other.lease(task="far away") as worker:
        assert (await worker.run("hi")).output == "engineer: hi"
        assert await other.status() == await pool.status()
        assert (await other.summary()).busy == 1
    assert (await pool.summary()).available == 1
