import asyncio
import gc
import pickle
import threading

import pytest

from greenroom import (
    Budget,
    Conflict,
    Definition,
    InvalidInput,
    NotFound,
    Refused,
    Signal,
    TimedOut,
)
from greenroom.cluster import ClusterRuntime
from greenroom.testing import wait_until_idle
from tests.cluster.team import CLERK, Adder, Delivery, lookup, until_alive

STORE = "postgresql://nobody:secret-word@127.0.0.1:1/none"


def signals_from(rt):
    items = [pickle.loads(r[2]) for p in rt.processes for r in p.collected if r[1] == "item"]
    return [item[0] for item in items if isinstance(item, tuple) and isinstance(item[0], Signal)]


async def runs_by_shard(rt):
    return [each.runs for each in (await rt.shard_statistics()).values()]


async def until(pool, *, waiting):
    while (summary := await pool.summary()).waiting < waiting:
        pass
    assert summary.waiting == waiting
    return summary


@pytest.mark.parametrize("address", ["local", "auto", "", None, "host", "ray://a:1", "a:99999"])
def test_only_a_host_and_port_is_an_address_so_ray_is_never_started(address):
    with pytest.raises(InvalidInput, match="host and port"):
        ClusterRuntime(address, store=STORE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"store": None}, "PostgreSQL"),
        ({"store": "runs.db"}, "PostgreSQL"),
        ({"shards": 0}, "shards"),
        ({"setup": "module:function"}, "setup"),
        ({"max_model_requests": 0}, "max_model_requests"),
        ({"timeout": 0}, "timeout"),
        ({"modle": "x"}, "not an option"),
        ({"base_url": 8000}, "base_url"),
    ],
)
def test_a_bad_option_is_refused_before_anything_connects(options, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        ClusterRuntime("127.0.0.1:1", **{"store": STORE, **options})
    assert "secret-word" not in str(refusal.value)


async def test_a_run_goes_as_it_does_in_one_process(build):
    rt = build()
    with pytest.raises(Refused, match="async with"):
        await rt.run("lead", "7")
    async with rt:
        result = await rt.run("lead", "7", tenant="acme", tools=["task", lookup])
        assert (result.output, result.usage.requests) == ("7 has shipped", 4)
        assert (await rt.run("talker", "When?", output_type=Delivery)).output.day == "Monday"
        assert [each.id for each in await rt.list_runs(tenant="acme")] == [result.run_id]
        assert await (await rt.get_run(result.run_id, tenant="acme")).result() == result
        with pytest.raises(NotFound):
            await rt.get_run(result.run_id, tenant="other")
        with pytest.raises(NotFound, match="nobody"):
            await rt.start("nobody", "7")
        with pytest.raises(InvalidInput, match="not an option"):
            await rt.run("lead", "7", sesion="s")
        with pytest.raises(InvalidInput, match="pool must be"):
            await rt.run("lead", "7", pool=["default"])
        with pytest.raises(InvalidInput, match="tools must hold"):
            await rt.run("lead", "7", tools=[CLERK])
        await rt.erase_tenant("acme")
        assert await rt.list_runs(tenant="acme") == []
    with pytest.raises(Refused, match="shut down"):
        await rt.run("lead", "7")


async def test_each_shard_is_set_up_and_a_failure_there_reaches_the_caller(build):
    def add_agent(runtime):
        runtime.registry.register(Definition(name="extra", prompt="You talk."))

    async def fail(_):
        raise InvalidInput("no warehouse")

    async with build(setup=add_agent) as rt:
        results = await asyncio.gather(*(rt.run("extra", "This") for _ in range(8)))
        assert {result.output for result in results} == {"This is number 1"}
    with pytest.raises(InvalidInput, match="no warehouse"):
        await build(setup=fail).open()


async def test_a_session_stays_on_one_shard_in_order_and_other_runs_spread(build, script):
    async with build() as rt:
        script.gate.clear()
        runs = await asyncio.gather(*(rt.start("talker", f"{n}", session="s") for n in range(1, 6)))
        assert sorted(await runs_by_shard(rt)) == [0, 5]
        await asyncio.gather(*(rt.start("talker", "x", idempotency_key=f"{n}") for n in range(20)))
        assert min(await runs_by_shard(rt)) > 0
        script.gate.set()
        outputs = [(await run.result()).output for run in runs]
        assert outputs == [f"{n} is number {n}" for n in range(1, 6)]


async def test_a_late_reader_gets_every_signal_and_a_dropped_handle_frees_the_buffer(build):
    async with build(shards=1) as rt:
        run = await rt.start("talker", "This")
        await run.result()
        signals = [each async for each in run.signals()]
        assert (
            "".join(s.data.text for s in signals if s.type == "model.delta") == "This is number 1"
        )
        assert [each async for each in run.signals(signals[2].sequence)] == signals[3:]
        del run
        await wait_until_idle()
        gc.collect()
        assert not rt.processes[0].server._service._started


async def test_a_question_is_answered_through_any_handle(build):
    async with build() as rt:
        waiting = await rt.run("asker", "Go")
        [pause] = await rt.list_pauses()
        run = await rt.get_run(waiting.run_id)
        await run.answer(pause.id, "The red one", by="ann")
        assert (await run.result()).output == "The red one"
        assert rt.statistics().runs == 0


async def test_cancelling_the_call_cancels_the_run_unless_it_has_a_key(build, script):
    async with build() as rt:
        script.gate.clear()
        calls = [asyncio.create_task(rt.run("talker", "x", idempotency_key=k)) for k in (None, "k")]
        await script.holding(2)
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        statuses = {each.idempotency_key == "k": each.status for each in await rt.list_runs()}
        assert statuses == {False: "cancelled", True: "running"}


async def test_signals_cross_only_while_subscribed_to(build):
    async with build() as rt:
        await rt.run("lead", "7")
        assert signals_from(rt) == []
        with rt.bus.subscribe("run.finished", tenant="acme") as heard:
            await rt.run("lead", "7", tenant="other")
            result = await rt.run("lead", "7", tenant="acme")
            assert (await anext(heard)).data.result == result
        await rt.run("lead", "7", tenant="acme")
        assert [each.run_id for each in signals_from(rt)] == [result.run_id]


async def test_a_subscription_outlasts_a_lost_link_and_an_unpicklable_payload(build):
    rt = build(shards=1)
    heard = rt.bus.subscribe("order.*")
    async with rt:
        [shard] = rt.processes
        shard.kill()
        await until_alive(rt, 0)
        shard.mend()
        await until_alive(rt, 1)
        await rt.shard_statistics()
        shard.runtime.bus.publish("order.paid", {"id": 7, "lock": threading.Lock()})
        assert (await anext(heard)).data["id"] == 7


async def test_a_start_that_is_retried_after_a_loss_makes_one_run(build, script):
    async with build() as rt:
        script.gate.clear()
        calls = [asyncio.create_task(rt.run("talker", f"{n}")) for n in range(20)]
        await script.holding(20)
        rt.processes[0].kill()
        await until_alive(rt, 1)
        script.gate.set()
        assert {result.status for result in await asyncio.gather(*calls)} == {"completed"}
        assert len(await rt.list_runs()) == script.asked.total() == 20


async def test_with_no_shard_alive_a_call_times_out(build):
    async with build(shards=1) as rt:
        rt.processes[0].kill()
        await until_alive(rt, 0)
        rt._fleet._timeout = 0.01
        with pytest.raises(TimedOut, match="no shard"):
            await rt.run("talker", "x")


async def test_closing_hands_runs_back_for_the_next_cluster(build, script):
    script.gate.clear()
    async with build() as rt:
        call = asyncio.create_task(rt.run("talker", "This"))
        await script.holding(1)
    assert (await call).error.kind == "interrupted"
    script.gate.set()
    async with build() as rt:
        run = await rt.get_run(call.result().run_id)
        assert (await run.result()).output == "This is number 1"


async def test_durable_messages_are_handled_once_in_order_on_a_shard(build):
    async with build(durable=[Adder]) as rt:
        receipts = await asyncio.gather(*(rt.send(Adder, "till", n) for n in (1, 2, 3)))
        again = [await rt.send(Adder, "till", 10, idempotency_key="k") for _ in range(2)]
        assert [await rt.durable.result(each) for each in [*receipts, *again]] == [1, 3, 6, 16, 16]
        assert rt.statistics().agents == 0


async def test_another_threads_loop_may_use_it(build):
    async def use(rt):
        run = await rt.start("talker", "This")
        return [each.type async for each in run.signals()][-1], (await run.info()).status

    async with build() as rt:
        assert await asyncio.to_thread(asyncio.run, use(rt)) == ("run.finished", "completed")


async def test_a_tenants_budget_holds_across_shards(build):
    async with build(tenant_budget=Budget(requests=5)) as rt:
        results = await asyncio.gather(*(rt.run("talker", "x") for _ in range(12)))
        assert sum(result.status == "completed" for result in results) == 5


async def test_the_model_limit_holds_across_shards_and_a_restart_of_the_hub(build, script):
    async with build(max_model_requests=3) as rt:
        script.gate.clear()
        runs = [await rt.start("talker", "x", idempotency_key=f"{n}") for n in range(3)]
        await script.holding(3)
        rt.hub_process.restart()
        await rt.start_pool()  # Which waits for the new hub.
        while (await rt.shard_statistics()) and rt.hub_process.server._service._permits.held < 3:
            pass
        runs += await asyncio.gather(*(rt.start("talker", "x") for _ in range(12)))
        while sum(s.model_requests_waiting for s in (await rt.shard_statistics()).values()) < 12:
            pass
        script.gate.set()
        assert {(await run.result()).status for run in runs} == {"completed"}
        assert script.most_held == 3


async def test_a_pool_bounds_all_shards_and_is_there_after_a_restart_of_the_hub(build, script):
    async with build() as rt:
        pool = await rt.start_pool(2, cooldown=0)
        await pool.resize(3)
        script.gate.clear()
        runs = await asyncio.gather(*(rt.start("lead", f"{n}", pool=pool) for n in range(10)))
        await script.holding(3)
        for _ in range(2):
            summary = await until(pool, waiting=7)
            assert (summary.total, summary.busy) == (3, 3)
            if len(rt.hub_process.servers) == 1:
                rt.hub_process.restart()
        script.gate.set()
        assert {(await run.result()).status for run in runs} == {"completed"}
        assert (await pool.summary()).available == 3


async def test_a_pools_own_calls_work_through_the_hub(build, script):
    async with build() as rt:
        pool = await rt.start_pool(2, cooldown=0)
        for size in (3, 2):  # A process that joins later knows nothing of a resize.
            await pool.resize(size)
            assert await rt.start_pool(2, cooldown=0, name="default") is pool
        with pytest.raises(Conflict):
            await rt.start_pool(3)
        pool.roles.register(Definition(name="editor", prompt="You talk."), ["review"])
        async with pool.lease(role="editor") as worker:
            assert (await worker.run("This")).output == "This is number 1"
            assert await pool.allocate("s", "w", 5) == ["Betty"]
            with pytest.raises(TimedOut):
                await pool.allocate("s", "w", timeout=0)
        script.gate.clear()
        run = await rt.start("talker", "x", pool=pool)
        await script.holding(1)
        await pool.force_release("Alex")
        assert (await run.result()).status == "cancelled"
        await pool.stop()
        assert rt.pools == {}
        assert (await (await rt.start_pool(5)).summary()).available == 5


async def test_workers_that_a_lost_member_allocated_come_back(build):
    async with build(shards=1) as rt:
        pool = await rt.start_pool(2, cooldown=0)
        await rt.run("talker", "x", pool=pool)
        [shard] = rt.processes
        assert len(await shard.runtime.pools["default"].allocate("s", "w", 2)) == 2
        link = shard.server._service._hub
        await link.close()
        rt.hub_process.server._drop(link._peer)  # As the end of its lease would.
        assert len(await pool.allocate("s", "w", 2, wait=True)) == 2


async def test_shards_use_the_endpoint_that_the_callers_environment_names(
    build, server, monkeypatch
):
    with monkeypatch.context() as here:
        here.setenv("OPENAI_BASE_URL", server.base_url)
        here.setenv("OPENAI_API_KEY", "sk-from-here")
        rt = build(base_url=None, shards=1)
    async with rt:
        assert (await rt.run("talker", "x")).status == "completed"
    assert server.headers[0]["authorization"] == "Bearer sk-from-here"


async def test_the_callers_model_is_used_with_a_key_that_only_the_nodes_have(
    build, server, monkeypatch
):
    with monkeypatch.context() as here:
        here.setenv("GREENROOM_MODEL", "from-here")
        rt = build(base_url=None, model=None, shards=1)
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-node")
    async with rt:
        assert list((await rt.run("talker", "x")).usage.by_model) == ["from-here"]
    assert server.headers[0]["authorization"] == "Bearer sk-from-the-node"


async def test_a_relative_path_starts_from_the_callers_folder(build, tmp_path, monkeypatch):
    (tmp_path / "filed.md").write_text("---\nname: filed\ndescription: Talks.\n---\nYou talk.")
    (tmp_path / ".mcp.json").write_text('{"mcpServers": {}}')
    with monkeypatch.context() as here:
        here.chdir(tmp_path)
        rt = build(agents=["filed.md"], mcp=".mcp.json", shards=1)
    async with rt:
        assert (await rt.run("filed", "x")).status == "completed"


async def test_parents_that_lose_their_workers_with_a_link_still_finish(build, script):
    async with build(shards=1) as rt:
        pool = await rt.start_pool(2, cooldown=0)
        script.gate.clear()
        runs = [await rt.start("lead", f"{n}", pool=pool) for n in range(2)]
        await script.holding(2)
        bench = asyncio.create_task(pool.allocate("s", "w", 2, wait=True))
        await until(pool, waiting=1)
        rt.hub_process.server._drop(rt.processes[0].server._service._hub._peer)
        names = await bench
        await until(pool, waiting=2)  # The parents, and not their children ahead of their turn.
        await pool.release(names)
        script.gate.set()
        assert {(await run.result()).status for run in runs} == {"completed"}
        assert (await pool.summary()).available == 2


async def test_deleting_a_session_reaches_what_setup_installed_on_the_shards(build, tmp_path):
    def setup(runtime):
        async def erase(tenant, session):
            (tmp_path / session).unlink(missing_ok=True)

        runtime.sessions.add_eraser(erase)

    (tmp_path / "s").touch()
    async with build(setup=setup) as rt:
        await rt.run("clerk", "Hello.", session="s")
        assert (await rt.sessions.messages("s"))[0].text == "Hello."
        await rt.sessions.delete("s")
        assert (await rt.list_runs(), (tmp_path / "s").exists()) == ([], False)


async def test_a_run_on_a_shard_is_steered_and_retried(build, script):
    async with build() as rt:
        script.gate.clear()
        run = await rt.start("talker", "one", session="s", budget=Budget(requests=1))
        await script.holding(1)
        await run.send("two")
        assert (await rt.start("talker", "three", session="s", when_busy="steer")).id == run.id
        script.gate.set()
        assert (await run.result()).error.kind == "budget"
        again = await run.retry(budget=Budget(requests=2))
        assert (await again.result()).output == "three is number 3"
