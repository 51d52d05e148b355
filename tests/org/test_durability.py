import asyncio

import pytest

from greenroom import Conflict, StoreError
from greenroom.teams.org.chat.recovery import SWEEP_INTERVAL
from greenroom.testing import call
from tests.org.helpers import DAY, Held, add_agent, ask, echo, new_conversation


async def pair(org):
    return await new_conversation(org, await add_agent(org, "Ann"), await add_agent(org, "Bo"))


async def said_once_idle(org, at, clock):
    """Only reads, so that the orchestrator must finish the turn by itself."""
    while (await org.chat.get(*at)).status != "idle":
        await clock.advance(0.05)
    return [each.message for each in (await org.chat.messages(*at)).items]


async def test_of_racing_messages_one_begins_a_turn(start):
    stacks = [await start(Held()), await start(Held())]
    at = await pair(stacks[0])
    posts = (org.chat.post(*at, "Hi") for org in stacks * 3)
    outcomes = await asyncio.gather(*posts, return_exceptions=True)
    assert sum(isinstance(each, Conflict) for each in outcomes) == 5
    assert len(await stacks[0].runtime.list_runs(tenant="acme")) == 1


async def test_a_message_sent_to_many_processes_with_one_key_is_answered_once(start, clock):
    stacks = [await start(lambda request: request.agent) for _ in range(3)]
    at = await pair(stacks[0])
    message = {"message": "@all", "idempotencyKey": "k"}
    turns = await asyncio.gather(*(org.chat.post(*at, message) for org in stacks * 2))
    assert len({turn.id for turn in turns}) == 1
    assert await said_once_idle(stacks[0], at, clock) == ["@all", "ann", "bo"]
    assert sum(len(org.model.requests) for org in stacks) == 2


async def test_a_reply_that_a_restart_interrupts_reaches_the_history_once(start, clock):
    held = Held()
    first = await start({"assistant": [ask("people-expert")], "people-expert": [held]})
    at = await new_conversation(first)
    await first.chat.post(*at, "Who?")
    await held.reached.wait()
    await first.leave()

    scripts = {"assistant": echo, "people-expert": ["Priya."]}
    second, _ = await start(scripts), await start(scripts)
    assert await said_once_idle(second, at, clock) == ["Who?", "Priya."]
    assert (await second.chat.messages(*at)).items[1].agents_consulted == ("People Expert",)


async def test_an_answer_days_later_in_another_process_continues_the_turn(start, clock):
    first = await start([call("ask_user_question", question="Which year?")])
    at = await pair(first)
    reply = (await first.chat.send(*at, "@Ann @Bo")).messages[1]
    await first.leave()
    await clock.advance(3 * DAY)

    second = await start({"ann": echo, "bo": ["Agreed."]})
    run = await second.runtime.get_run(reply.run_id, tenant="acme")
    await run.answer(reply.pauses[0].id, "Last.")
    assert await said_once_idle(second, at, clock) == ["@Ann @Bo", "Last.", "Agreed."]
    asked = "(Asked: Which year? User answered: Last.)"
    assert echo(second.model.requests[-1]) == f"User: @Ann @Bo\n\nAnn: {asked}\nLast."


async def test_a_run_that_ends_while_no_orchestrator_is_open_is_picked_up(start, clock):
    held = Held()
    first = await start([held])
    at = await pair(first)
    reply = (await first.chat.post(*at, "@all")).messages[1]
    await first.close()
    held.released.set()
    await (await first.runtime.get_run(reply.run_id, tenant="acme")).result()
    assert await said_once_idle(await start(["Next."]), at, clock) == ["@all", "Late.", "Next."]


@pytest.mark.parametrize("is_recorded", [False, True])
async def test_a_failure_around_the_start_of_a_run_delays_the_reply(start, clock, is_recorded):
    org = await start(["Once."])
    at, real = await new_conversation(org), org.runtime.start

    async def break_once(*arguments, **options):
        org.runtime.start = real
        if is_recorded:
            await real(*arguments, **options)
        raise StoreError("the connection dropped")

    org.runtime.start = break_once
    assert (await org.chat.post(*at, "Hi")).status == "working"
    await clock.advance(SWEEP_INTERVAL)
    assert await said_once_idle(org, at, clock) == ["Hi", "Once."]


async def test_a_stop_that_overtakes_the_start_of_a_run_still_cancels_it(start):
    org, slow = await start(Held()), Held()
    at, real = await new_conversation(org), org.runtime.start

    async def start_late(*arguments, **options):
        await slow(None)
        return await real(*arguments, **options)

    org.runtime.start = start_late
    posting = asyncio.create_task(org.chat.post(*at, "Hi"))
    await slow.reached.wait()
    await org.chat.stop(*at)
    slow.released.set()
    assert (await posting).messages[1].status == "cancelled"
    assert [run.status for run in await org.runtime.list_runs(tenant="acme")] == ["cancelled"]


async def test_another_process_can_stop_a_turn(start, clock):
    owner, other = await start(Held()), await start()
    at = await pair(owner)
    await owner.chat.post(*at, "@all")
    stopping = asyncio.create_task(other.chat.stop(*at))
    assert await said_once_idle(other, at, clock) == ["@all", ""]
    while not stopping.done():
        await clock.advance(0.05)
    assert stopping.result().status == "idle"
