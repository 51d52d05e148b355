import asyncio
import gc
import pickle
import subprocess
import sys
import weakref
from typing import Any

import pytest
from pydantic import SecretStr

from greenroom import (
    Agent,
    AgentDied,
    BlockingRuntime,
    Conflict,
    InvalidInput,
    MailboxFull,
    NotFound,
    Receipt,
    Refused,
    Runtime,
    State,
    Subscribe,
    TimedOut,
)
from greenroom.testing import SignalRecorder
from tests.durable_agents.cast import (
    Close,
    Diary,
    Note,
    Notes,
    Open,
    Question,
    Remind,
    diary,
    fragile,
)


async def test_messages_are_applied_in_order_and_once(world):
    rt, texts = await world.start(), [str(number) for number in range(70)]
    receipts = await asyncio.gather(*(rt.send(Diary, "d", Note(text=text)) for text in texts))
    assert await rt.durable.result(pickle.loads(pickle.dumps(receipts[-1]))) == 70
    assert await world.notes(rt) == texts


async def test_an_idempotency_key_gives_one_message_for_each_agent_and_tenant(world):
    rt = await world.start()
    assert [await world.ask(rt, text, idempotency_key="k") for text in "ab"] == [1, 1]
    await world.ask(rt, "c", idempotency_key="k", tenant="other")
    assert await rt.durable.result(Receipt("d", "k")) == 1
    assert (await world.notes(rt), await world.notes(rt, tenant="other")) == (["a"], ["c"])
    with pytest.raises(NotFound):
        await rt.durable.result(Receipt("d", "k", "third"))


class Reopen(Open):
    pass


async def test_fieldless_actions_and_subclasses_come_back_as_themselves(world):
    rt = await world.start()
    for action in (Close(), Open(), Reopen()):
        await world.ask(rt, action)
    assert await world.notes(rt) == ["Close", "Open", "Reopen"]


async def test_a_refusal_reaches_the_sender_and_uses_up_the_message(world):
    rt = await world.start()
    with pytest.raises(Conflict, match="that is taken"):
        await world.ask(rt, "taken")
    assert await world.ask(rt, "next") == 1


async def test_a_request_is_answered_by_a_later_step_after_hibernating(world):
    rt = await world.start()
    receipt = await rt.send(Diary, "d", Question(delay=3600))
    await world.ask(rt, "a")
    with pytest.raises(TimedOut):
        await world.until(rt.durable.result(receipt, timeout=1))
    await world.clock.advance(3600)
    assert await world.until(rt.durable.result(receipt)) == {"notes": ["a"]}


async def test_an_idle_agent_leaves_memory_and_wakes_with_its_state(world):
    rt = await world.start(diary(on_start=lambda self, state: (state.plus("born"), [])))
    signals = SignalRecorder(rt.bus, "agent.*")
    await world.ask(rt, "a")
    assert [child.name for child in await rt.supervisor.which_children()] == ["Diary"]
    state = weakref.ref(rt.lookup("d").state)
    await world.clock.advance(30)
    assert (await world.until(signals.wait_for("agent.stopped"))).data.detail == "hibernating"
    signals.signals.clear()

    async def is_gone():
        return rt.statistics().tasks == rt.statistics().agents == 0

    async def is_freed():  # A poll that began earlier holds the agent until it ends.
        gc.collect()
        return state() is None

    await world.eventually(is_gone)
    await world.eventually(is_freed)
    await world.ask(rt, "b")
    assert await world.notes(rt) == ["born", "a", "b"]
    assert signals.types == ["agent.started", "agent.state_changed"]


async def test_a_message_that_crashes_is_kept_and_tried_again_later_and_later(world):
    rt = await world.start(fragile(poison := {"bad"}))
    began = world.clock.now()
    bad, after = [await rt.send("Diary", "d", Note(text=text)) for text in ("bad", "after")]
    with pytest.raises(AgentDied, match=r"choked on bad.*is kept"):
        await world.until(rt.durable.result(bad))

    async def fifth_failure():
        return [info for info in await rt.durable.list(failing=True) if info.failures >= 5]

    [info] = await world.eventually(fifth_failure)
    assert (info.stuck_on, info.waiting) == (bad, 2)
    assert info.retry_at - began >= 1 + 2 + 4 + 8 + 16
    poison.clear()
    await world.clock.advance(16)
    assert await world.until(rt.durable.result(after)) == 2
    assert await world.notes(rt) == ["bad", "after"]
    assert await rt.durable.list(failing=True) == []


async def test_only_the_message_that_an_agent_is_stuck_on_can_be_discarded(world):
    rt = await world.start(fragile({"bad"}))
    bad, after = [await rt.send("Diary", "d", Note(text=text)) for text in ("bad", "after")]
    with pytest.raises(AgentDied):
        await world.until(rt.durable.result(bad))
    with pytest.raises(Conflict):
        await rt.durable.discard(after)
    await rt.durable.discard(bad)
    assert await world.until(rt.durable.result(after)) == 1
    with pytest.raises(Refused, match="discarded"):
        await rt.durable.result(bad)


@pytest.mark.parametrize("ending", ["fail", "commit"])
async def test_a_discard_during_a_retry_puts_no_blame_on_the_next_message(world, ending):
    rt = await world.start(fragile(poison := {"bad"}))
    bad, after = [await rt.send("Diary", "d", Note(text=text)) for text in ("bad", "after")]
    with pytest.raises(AgentDied):
        await world.until(rt.durable.result(bad))
    ledger = rt._durable.activator.ledger

    async def discard_first(*arguments):
        delattr(ledger, ending)
        await rt.durable.discard(bad)
        await getattr(ledger, ending)(*arguments)

    setattr(ledger, ending, discard_first)
    if ending == "commit":
        poison.clear()
    assert await world.until(rt.durable.result(after)) == 1


async def test_a_timer_whose_action_crashes_is_kept_as_a_message(world):
    rt = await world.start(fragile(poison := {"ring"}))
    await world.ask(rt, Remind(text="ring", delay=1))
    [info] = await world.eventually(lambda: rt.durable.list(failing=True))
    assert info.stuck_on is not None
    poison.clear()
    assert await world.notes(rt, 1) == ["ring"]


async def test_a_full_mailbox_refuses(world):
    rt = await world.start(fragile({"bad"}, mailbox_size=1))
    await rt.send("Diary", "d", Note(text="bad"))
    with pytest.raises(MailboxFull):
        await rt.send("Diary", "d", Note(text="more"))


async def test_an_id_has_one_kind(world):
    rt = await world.start(Diary, other := diary(name="Other"))
    await world.ask(rt, "a")
    await rt.spawn(Diary, id="plain")
    with pytest.raises(Conflict, match="belongs to a Diary"):
        await rt.send(other, "d", Open())
    with pytest.raises(Conflict, match="not durable"):
        await rt.send(Diary, "plain", Open())


async def test_a_full_supervisor_only_delays_an_agent(world):
    rt = await world.start(diary(hibernate_after=1), max_agents=1)
    assert [await world.ask(rt, "a", id=id) for id in "xy"] == [1, 1]


async def test_deleting_and_erasing_leave_nothing_of_theirs_and_all_of_others(world):
    rt = await world.start()
    for tenant, id in [("acme", "d"), ("acme", "e"), ("other", "d")]:
        await world.ask(rt, "a", id=id, tenant=tenant, idempotency_key="k")
    assert [info.id for info in await rt.durable.list(tenant="acme", after="d")] == ["e"]
    await rt.durable.delete("d", tenant="acme")
    assert [info.id for info in await rt.durable.list(tenant="acme")] == ["e"]
    await rt.erase_tenant("acme")
    assert await rt.durable.list(tenant="acme") == []
    await world.ask(rt, "b", id="e", tenant="acme", idempotency_key="k")
    assert await world.notes(rt, id="e", tenant="acme") == ["b"]
    assert await world.notes(rt, tenant="other") == ["a"]


async def test_handled_messages_are_pruned_and_the_state_stays(world):
    rt = await world.start(retention=60)
    await world.ask(rt, "a", idempotency_key="k")
    await world.clock.advance(601)

    async def is_pruned():
        try:
            await rt.durable.result(Receipt("d", "k"))
        except NotFound:
            return True

    await world.eventually(is_pruned)
    assert await world.ask(rt, "b") == 2


class Vague(State):
    door: Open | Close = Open()
    secret: SecretStr | None = None
    anything: Any = None


class Keeper(Agent[Vague, Vague | int]):
    def cmd(self, state, action):
        return state.evolve(anything=object()), []


@pytest.mark.parametrize(
    "action", [Vague(door=Close()), Vague(secret="hunter2"), Vague(anything=print), "text"]
)
async def test_an_action_that_would_not_come_back_the_same_is_refused(action):
    async with Runtime(durable=[Keeper]) as rt:
        with pytest.raises(InvalidInput, match=r"cannot be stored|this agent takes") as refusal:
            await rt.send(Keeper, "k", action)
        assert "hunter2" not in str(refusal.value)
        assert await rt.durable.list() == []


async def test_a_state_that_cannot_be_stored_is_a_crash_that_says_so(world):
    rt = await world.start(Keeper)
    with pytest.raises(AgentDied, match="the state of Keeper cannot be stored"):
        await rt.durable.result(await rt.send(Keeper, "k", 1))
    assert await rt.durable.state(Keeper, "k") == Vague()


@pytest.mark.parametrize(
    "durable",
    [
        Diary,
        [Notes],
        [Diary, diary()],
        [diary(state_version=0)],
        [diary(subscriptions=[Subscribe("a")])],
    ],
)
def test_what_cannot_be_durable_is_refused_when_the_runtime_is_made(durable):
    with pytest.raises(InvalidInput):
        Runtime(durable=durable)


@pytest.mark.slow
def test_a_runtime_without_durable_agents_says_so_and_loads_no_database():
    script = (
        "import sys, greenroom\n"
        "with greenroom.BlockingRuntime() as rt:\n"
        "    assert 'sqlalchemy' not in sys.modules\n"
        "    rt.send('Diary', 'd', 1)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "add it to Runtime(durable=[...])" in done.stderr


def test_threads_can_send_and_wait(any_store):
    with BlockingRuntime(durable=[Diary], store=any_store) as rt:
        assert rt.durable.result(rt.send(Diary, "d", Note(text="a"))) == 1
        assert rt.durable.state(Diary, "d").notes == ("a",)
