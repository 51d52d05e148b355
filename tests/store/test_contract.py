"""What every store promises."""

import asyncio
from dataclasses import replace

import pytest

from greenroom.base.budget import Budget
from greenroom.base.errors import Conflict, NotFound
from greenroom.base.results import Pause, RunResult
from greenroom.llm import facts
from greenroom.models.messages import Message
from greenroom.registry.definition import Definition
from greenroom.store import SqlStore, StorePolicy
from greenroom.store.memory import MemoryStore
from greenroom.store.records import Lease, LeaseLost, PendingInput, RunInfo, SessionChange

STARTED = facts.RunStarted(
    agent="a", prompt=Message.user("Go."), definitions=(Definition(name="a"),), budget=Budget()
)
YES = facts.PauseAnswered("p1", "approved", by="finance")


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def unopened(request, tmp_path):
    if request.param == "postgres":
        return SqlStore(request.getfixturevalue("postgres_url"))
    return MemoryStore() if request.param == "memory" else SqlStore(tmp_path / "store.db")


@pytest.fixture
async def store(unopened, clock):
    store = unopened
    await store.open(clock, StorePolicy(session_ttl=100, retention=1000))
    store.clock = clock
    yield store
    await store.close()


def entry(sequence, fact):
    return facts.Entry(sequence, 5.0, "a", fact)


def info(store, id, tenant="acme", **fields):
    now, status = store.clock.now(), "queued" if "session" in fields else "running"
    times = {"created_at": now, "updated_at": now}
    return RunInfo(id=id, tenant=tenant, agent="a", status=status, **times, **fields)


async def begin(store, id, tenant="acme", queue=True, **fields):
    await store.create(info(store, id, tenant, **fields), entry(1, STARTED), queue=queue)
    return Lease(id, tenant)


async def append(store, lease, sequence, fact):
    if saving := store.append(lease, entry(sequence, fact)):
        await saving


async def finish(store, lease, *said, replaces=False):
    last = facts.RunFinished(RunResult(lease.run_id, "completed", "done"))
    messages = [Message.user(each) for each in said]
    change = SessionChange(messages, messages if replaces else None)
    assert await store.settle(lease, entry(99, last), change)


async def pause(store, lease, id="p1", sequence=2, expires_at=None):
    opened = Pause(id, "approval", "pay", {"sum": 5}, "a", lease.run_id, expires_at)
    await append(store, lease, sequence, facts.PauseOpened("c1", opened))
    return opened


async def wait(store, lease):
    last = facts.RunWaiting(RunResult(lease.run_id, "waiting"))
    return await store.settle(lease, entry(9, last), None)


async def said(store, session="s", tenant="acme"):
    return [message.text for message in await store.history(tenant, session)]


async def listed(store, tenant="acme", **filters):
    return [run.id for run in await store.list_runs(tenant, **filters)]


async def test_a_run_reads_back_as_it_was_given(store):
    given = info(store, "r", metadata={"a": [1, None]}, requires=("tool:x",), idempotency_key="k")
    await store.create(given, entry(1, STARTED), queue=True)
    assert await store.get("acme", "r") == given
    await finish(store, Lease("r", "acme"))
    result = RunResult("r", "completed", "done")
    assert await store.get("acme", "r") == replace(given, status="completed", result=result)


async def test_a_run_is_retrying_until_its_next_fact(store):
    lease = await begin(store, "r")
    await append(store, lease, 2, facts.ModelRetry("default", "rate_limited", "slow down", 5))
    assert [each.retrying for each in await store.list_runs("acme")] == ["rate_limited"]
    await append(store, lease, 3, facts.OutputRejected("again"))
    assert (await store.get("acme", "r")).retrying is None


async def test_entries_keep_their_order_and_are_read_from_a_cursor(store):
    lease = await begin(store, "r")
    written = [entry(n, facts.OutputRejected(str(n))) for n in [*range(2, 200), 7 * 10**9]]
    await asyncio.gather(*filter(None, [store.append(lease, each) for each in written]))
    assert await store.entries("acme", "r") == [entry(1, STARTED), *written]
    assert await store.entries("acme", "r", after=199) == written[-1:]


@pytest.mark.parametrize("text", ["nul \0 \\u0000", "日本語 🎭 \u2028 %s ? :a '\"", "lone \ud800"])
async def test_any_text_survives(store, text):
    lease = await begin(store, "r", session="s", metadata={"note": text})
    fact = facts.ToolStarted("c", "t", {"k\0": [text, 10**30, float("inf")]})
    await append(store, lease, 2, fact)
    last = facts.RunFinished(RunResult("r", "completed", text))
    await store.settle(lease, entry(3, last), SessionChange([Message("user", text)]))
    assert [each.fact for each in await store.entries("acme", "r", 1)] == [fact, last]
    assert (await store.get("acme", "r")).metadata == {"note": text}
    assert await said(store) == [text]


@pytest.mark.parametrize(("tenant", "id"), [("other", "r"), ("acme", "none"), ("acme", "r\0")])
async def test_another_tenants_run_is_like_one_that_does_not_exist(store, tenant, id):
    await pause(store, await begin(store, "r"))
    for attempt in (store.get, store.entries, store.claim, store.request_cancel):
        with pytest.raises(NotFound):
            await attempt(tenant, id)
    with pytest.raises(NotFound):
        await store.answer(tenant, id, YES)
    assert await store.list_pauses(tenant, id) == []


async def test_runs_are_listed_newest_first_by_filter_and_page(store):
    leases = [await begin(store, "r1", session="s"), await begin(store, "r2")]
    await begin(store, "theirs", "other", session="s")
    await begin(store, "r3")
    await finish(store, leases[1])
    assert await listed(store, limit=2) == ["r3", "r2"]
    assert await listed(store, before="r2") == await listed(store, session="s") == ["r1"]
    assert await listed(store, None, statuses=["running"]) == ["r3"]
    assert await listed(store, None, statuses=["queued"]) == ["theirs", "r1"]
    assert await listed(store, before="theirs") == []


async def test_one_idempotency_key_gives_one_run_for_each_tenant(store):
    given = [info(store, f"r{n}", tenant, idempotency_key="k") for n, tenant in enumerate("aab")]
    kept = await asyncio.gather(*(store.create(i, entry(1, STARTED), queue=True) for i in given))
    assert [each.id for each in kept] == ["r0", "r0", "r2"]


async def test_a_claim_needs_a_free_run_and_fences_off_the_earlier_lease(store):
    old = await begin(store, "r")
    assert await store.claim("acme", "r") is None
    await store.release(old)
    claims = await asyncio.gather(store.claim("acme", "r"), store.claim("acme", "r"))
    assert claims == [Lease("r", "acme", 1), None]
    with pytest.raises(LeaseLost):
        await append(store, old, 2, facts.OutputRejected("late"))
    with pytest.raises(LeaseLost):
        await finish(store, old)
    await finish(store, claims[0])
    assert await store.claim("acme", "r") is None


async def test_runs_of_a_session_take_turns_and_see_what_came_before(store):
    first, second, third = [await begin(store, id, session="s") for id in "123"]
    with pytest.raises(Conflict, match="busy with run 1"):
        await begin(store, "4", session="s", queue=False)
    assert await store.take_turn(await begin(store, "5", "other", session="s")) == ()
    assert [await store.take_turn(each) for each in (second, first)] == [None, ()]
    await finish(store, first, "one", "two")
    assert [each.text for each in await store.take_turn(second)] == ["one", "two"]
    assert (await store.get("acme", "2")).status == "running"
    await finish(store, second, "summary", replaces=True)
    await finish(store, third, "three")
    assert await said(store) == ["summary", "three"]
    whole = await store.whole_history("acme", "s")
    assert [each.text for each in whole] == ["one", "two", "summary", "three"]


async def test_cutting_a_session_back_brings_back_what_was_shown_at_that_turn(store):
    for number in range(1, 6):
        lease = await begin(store, str(number), session="s")
        await finish(store, lease, f"t{number}", replaces=number % 2 == 0)
        assert (await said(store))[0] == f"t{max(number // 2 * 2, 1)}"
    for keep, shown in [(9, ["t4", "t5"]), (-2, ["t2", "t3"]), (1, ["t1"]), (0, [])]:
        await store.truncate_session("other", "s", 0)
        await store.truncate_session("acme", "s", keep)
        assert await said(store) == shown


async def test_sessions_are_listed_by_prefix_and_page_until_they_expire(store, clock):
    for name in ("a%1", "a%2", "A%3", "ab"):
        await finish(store, await begin(store, f"r{name}", session=name), "one")
    await begin(store, "open", session="a%2")

    async def page(prefix, after=None, limit=9, tenant="acme"):
        found = await store.list_sessions(tenant, prefix, after, limit)
        return [(each.name, each.turns) for each in found]

    assert await page("a%") == [("a%1", 1), ("a%2", 1)]
    assert await page("a%", limit=1) + await page("a%", "a%1") == await page("a%")
    assert await page("", tenant="other") == []
    await clock.advance(2 * 86_400)
    assert await page("") == [("a%2", 1)]


async def test_a_session_is_cut_or_deleted_only_when_its_runs_have_ended(store):
    await finish(store, await begin(store, "theirs", "other", session="s"), "theirs")
    await finish(store, await begin(store, "beside", session="t"), "beside")
    lease = await begin(store, "1", session="s", idempotency_key="k")
    with pytest.raises(Conflict, match="unfinished run 1"):
        await store.truncate_session("acme", "s", 0)
    assert not await store.delete_session("acme", "s")
    await finish(store, lease, "one")

    assert await store.delete_session("acme", "s")
    assert [run.id for run in await store.list_runs(None)] == ["beside", "theirs"]
    assert (await said(store), await said(store, tenant="other")) == ([], ["theirs"])


async def test_a_session_expires_only_when_unused_and_not_while_it_waits(store, clock):
    await finish(store, await begin(store, "1", session="s"), "one")
    lease = await begin(store, "2", session="s")
    await pause(store, lease)
    assert await wait(store, lease)
    with pytest.raises(Conflict, match="waits for a person"):
        await begin(store, "3", session="s")
    await clock.advance(5000)
    await store.prune()
    await store.answer("acme", "2", YES)
    await finish(store, await store.claim("acme", "2"), "two")
    await clock.advance(99)
    assert await said(store) == ["one", "two"]
    await clock.advance(1)
    assert await said(store) == []
    assert await store.take_turn(await begin(store, "4", session="s")) == ()


async def test_the_first_answer_wakes_a_run_and_is_news_until_it_is_recorded(store):
    lease = await begin(store, "r")
    opened = [await pause(store, lease), await pause(store, lease, "p2", 3)]
    assert await wait(store, lease)
    assert await store.list_pauses("acme") == opened
    assert await store.claim("acme", "r") is None
    await store.answer("acme", "r", YES)
    with pytest.raises(Conflict):
        await store.answer("acme", "r", replace(YES, decision="denied"))
    assert await store.list_pauses("acme", "r") == opened[1:]
    assert await store.get_pause("acme", "r", "p1") == opened[0]
    assert [run.id for run in (await store.poll()).unowned] == ["r"]
    assert (await store.get("acme", "r")).result is None
    lease = await store.claim("acme", "r")
    assert await store.pending_input(lease) == PendingInput([YES])
    assert not await wait(store, lease)
    await append(store, lease, 20, YES)
    assert await store.pending_input(lease) == PendingInput([])
    await finish(store, lease)
    assert await store.list_pauses("acme") == []


async def test_a_pause_expires_by_itself_and_then_takes_no_answer(store, clock):
    lease = await begin(store, "r")
    await pause(store, lease, expires_at=clock.now() + 60)
    await wait(store, lease)
    await clock.advance(60)
    with pytest.raises(Conflict):
        await store.answer("acme", "r", YES)
    assert [run.id for run in (await store.poll()).unowned] == ["r"]
    news = await store.pending_input(await store.claim("acme", "r"))
    assert news == PendingInput([facts.PauseAnswered("p1", "expired")])


async def test_a_cancel_wakes_a_waiting_run_and_closes_its_pauses(store):
    lease = await begin(store, "r")
    await pause(store, lease)
    await wait(store, lease)
    await store.request_cancel("acme", "r")
    assert await store.list_pauses("acme") == []
    assert await store.pending_input(await store.claim("acme", "r")) == PendingInput(
        [], cancelled=True
    )


async def test_spending_stops_at_the_exact_limit_and_renews_with_the_window(store):
    def spend(tenant, at):
        return store.spend(tenant, "requests", 1, at=at, since=at - 10, limits={"requests": 3})

    assert await asyncio.gather(*(spend("acme", 1) for _ in range(4))) == [*[None] * 3, "requests"]
    assert await spend("other", 2) is None
    assert [await spend("acme", at) for at in (10, 11)] == ["requests", None]


async def test_pruning_takes_only_runs_that_ended_long_ago(store, clock):
    leases = await asyncio.gather(*(begin(store, f"old{n}") for n in range(250)))
    await asyncio.gather(*(finish(store, lease) for lease in leases))
    recent = await begin(store, "recent")
    await begin(store, "unfinished")
    await clock.advance(999)
    await finish(store, recent)
    await clock.advance(1)
    await store.prune()
    assert await listed(store) == ["unfinished", "recent"]


async def test_erasing_takes_all_of_one_tenant_and_nothing_of_another(store):
    spend = {"at": 1, "since": 0, "limits": {"tokens": 5}}
    for tenant in ("acme", "other"):
        await finish(store, await begin(store, f"{tenant}1", tenant, session="s"), "hello")
        await pause(store, await begin(store, f"{tenant}2", tenant))
        await store.spend(tenant, "tokens", 5, **spend)
    await store.erase_tenant("acme")
    assert await listed(store, None) == ["other2", "other1"]
    assert [await said(store, "s", each) for each in ("acme", "other")] == [[], ["hello"]]
    spent = [await store.spend(each, "tokens", 1, **spend) for each in ("acme", "other")]
    assert spent == [None, "tokens"]
    with pytest.raises(LeaseLost):
        await append(store, Lease("acme2", "acme"), 5, facts.OutputRejected("late"))


async def test_pauses_are_listed_oldest_first_across_runs(store):
    one, two = await begin(store, "1"), await begin(store, "2")
    opened = [
        await pause(store, one),
        await pause(store, two, "p2"),
        await pause(store, one, "p3", 3),
    ]
    assert list(await store.list_pauses("acme")) == opened
