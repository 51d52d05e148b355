"""A reply takes messages while it is being written, and can be tried again when it fails."""

import asyncio

import pytest

from greenroom import Approve, Conflict, tool
from greenroom.testing import call, fail, stall
from tests.org.helpers import Held, add_agent, ask, built_in, echo, heard, new_conversation


async def test_a_follow_up_from_another_process_is_read_once_and_remembered_in_order(start):
    held = Held("March was good.")
    org, other = await start([held, "April too.", "Yes."]), await start()
    chat = await new_conversation(org, await add_agent(org, "Ann"))
    turn = await org.chat.post(*chat, "March?")
    await held.reached.wait()
    follow_up = {"message": "And April?", "idempotency_key": "k"}
    for _ in range(2):
        assert (await other.chat.post(*chat, follow_up, when_busy="steer")).id == turn.id
    held.released.set()
    _, reply = (await org.chat.wait(*chat, turn.id)).messages
    [kept] = reply.follow_ups
    assert (kept.after, kept.is_read, reply.message) == ("March was good.", True, "April too.")

    assert (await other.chat.post(*chat, follow_up, when_busy="steer")).id == turn.id
    await org.chat.wait(*chat, (await org.chat.post(*chat, "Sure?", when_busy="steer")).id)
    said = ["March?", "March was good.", "And April?", "April too.", "Sure?"]
    assert [text for _, text in heard(org.model.requests[-1])] == said


async def test_a_follow_up_that_a_stop_left_unread_is_kept_and_one_for_another_is_refused(start):
    org = await start([stall()])
    chat = await new_conversation(org, await add_agent(org, "Ann"), await add_agent(org, "Bo"))
    turn = await org.chat.post(*chat, "@Ann, March?")
    with pytest.raises(Conflict, match=r"Ann is still replying.*before you call on Bo"):
        await org.chat.post(*chat, "@Bo?", when_busy="steer")
    await org.chat.post(*chat, "@Ann, I meant April.", when_busy="steer")
    await org.chat.stop(*chat)
    [kept] = (await org.chat.wait(*chat, turn.id)).messages[1].follow_ups
    assert kept.message == "@Ann, I meant April."


async def test_a_follow_up_does_not_make_the_assistant_consult_the_same_expert_again(start):
    held = Held("Ann is.")
    org = await start({"assistant": [ask("people-expert"), "Ann."], "people-expert": [held]})
    chat = await new_conversation(org)
    turn = await org.chat.post(*chat, "Who is overloaded?")
    await held.reached.wait()
    await org.chat.post(*chat, "Be brief.", when_busy="steer")
    held.released.set()
    reply = (await org.chat.wait(*chat, turn.id)).messages[1]
    assert (reply.message, len(reply.tool_calls)) == ("Ann.", 1)


async def test_a_retry_repeats_no_tool_and_keeps_the_replys_place_and_approval(start):
    refunds = []

    @tool(approval=True)
    async def refund(order: int) -> str:
        """Pay an order back."""
        refunds.append(order)
        return "refunded"

    held = Held("Paid.")
    script = [call("refund", order=7), fail(503), held]
    org = await start(script, runtime={"tools": [refund]}, tools=["refund"])
    chat = await new_conversation(org, await add_agent(org, "Ann"))
    turn = await org.chat.send(*chat, "Refund it.")
    await org.chat.answer(*chat, turn.messages[1].pauses[0].id, Approve(), by="Ada")
    failed = (await org.chat.wait(*chat, turn.id)).messages[1]
    assert failed.status == "failed"

    await asyncio.gather(org.chat.retry(*chat), org.chat.retry(*chat))
    held.released.set()
    _, reply = (await org.chat.wait(*chat, turn.id)).messages
    assert (reply.id, reply.message, reply.error, refunds) == (failed.id, "Paid.", None, [7])
    assert echo(org.model.requests[-1]) == "refunded"
    assert reply.answered == failed.answered != ()
    with pytest.raises(Conflict, match="only if it is a failed reply"):
        await org.chat.retry(*chat)


async def test_a_retry_begins_again_with_the_agents_as_they_now_are(start):
    query = call("org_query", scope="resources")
    org = await start({"assistant": [query, fail(503), " ", "Hello."]})
    chat = await new_conversation(org)
    turn = await org.chat.send(*chat, "Hi")
    await org.agents.update("acme", (await built_in(org, "finance")).id, {"isActive": False})
    for status in ("failed", "completed"):  # An empty reply can be retried too.
        await org.chat.retry(*chat)
        assert (await org.chat.wait(*chat, turn.id)).messages[1].status == status
        assert heard(org.model.requests[-1]) == [("user", "Hi")]
        assert "finance-expert" not in str(org.model.requests[-1].tools)
