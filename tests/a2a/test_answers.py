"""A follow-up message answers what it names, and nothing by accident."""

from contextlib import asynccontextmanager

import pytest
from a2a.client.errors import A2AClientError
from a2a.utils.errors import InvalidParamsError

from greenroom import Definition, Deny, Runtime, tool
from greenroom.testing import ScriptedModel, call
from tests.a2a.support import State, ours, peer, text

WAITING = State.TASK_STATE_INPUT_REQUIRED


@tool(approval=True)
async def refund(amount: int) -> str:
    """Pay back."""
    return f"paid {amount}"


def ask(question):
    return call("ask_user_question", question=question)


def results(request):
    return " | ".join(each.text for each in request.messages if each.role == "tool")


@asynccontextmanager
async def waiting(*replies, who="ann"):
    clerk = Definition(name="clerk", tools=["refund", "ask_user_question"])
    model = ScriptedModel([*replies, results])
    async with (
        Runtime(model=model, tools=[refund], definitions=[clerk]) as rt,
        ours(rt) as url,
        peer(url, who) as client,
    ):
        client.rt = rt
        yield client, await client.send("Go")


def ids(task):
    return [each["pauseId"] for each in task.status.message.metadata["pauses"]]


async def test_only_a_plain_approve_approves():
    async with waiting(call("refund", amount=5)) as (client, task):
        assert 'May refund be called with {"amount": 5}?' in text(task.status.message)
        for unclear in ("yes", "don't approve", "approve?", "approve 3", " ", {"approve": True}):
            again = await client.send(unclear, task=task.id)
            assert (again.status.state, ids(again)) == (WAITING, ids(task))
        assert text((await client.send(" Approve.\n", task=task.id)).artifacts[0]) == "paid 5"


async def test_a_denial_gives_its_reason():
    async with waiting(call("refund", amount=5)) as (client, task):
        done = await client.send("deny: too much", task=task.id)
    assert text(done.artifacts[0]) == "Error: a person declined. too much"


async def test_parallel_pauses_are_answered_only_by_id():
    async with waiting([ask("Day?"), ask("Place?"), call("refund", amount=5)]) as (client, task):
        day, place, payment = ids(task)
        for unclear in ("approve", f"Oslo\n{day}: Monday", f"{day}: a\n{day}: b", "pause_0: x"):
            assert ids(await client.send(unclear, task=task.id)) == [day, place, payment]
        rest = await client.send(f"{place}: Oslo,\nNorway\n{day}: Monday", task=task.id)
        assert ids(rest) == [payment]
        edited = {"pauseId": payment, "approve": True, "arguments": {"amount": 3}}
        done = await client.send(edited, task=task.id)
    assert text(done.artifacts[0]) == (
        'Monday | Oslo,\nNorway | [A person changed the arguments to {"amount":3}]\npaid 3'
    )


async def test_one_bad_answer_refuses_the_whole_message():
    async with waiting([ask("Day?"), call("refund", amount=5)]) as (client, task):
        day, payment = ids(task)
        for bad in ({"text": "approve"}, {"approve": "true"}, {"approve": True, "text": "no"}):
            with pytest.raises(InvalidParamsError):
                await client.send(
                    {"pauseId": day, "text": "Monday"}, {"pauseId": payment, **bad}, task=task.id
                )
        assert len(await client.rt.list_pauses(tenant="acme")) == 2


async def test_a_repeated_answer_does_not_answer_the_next_pause():
    async with waiting(call("refund", amount=5), call("refund", amount=500)) as (client, task):
        second = await client.send("approve", id="m2", task=task.id)
        again = await client.send("approve", id="m2", task=task.id)
    assert (again.status.state, ids(again)) == (WAITING, ids(second))


async def test_a_client_that_reuses_its_message_id_can_answer_each_question():
    async with waiting(ask("Who?"), ask("When?")) as (client, task):
        await client.send("Ann", id="m2", task=task.id)
        done = await client.send("Monday", id="m2", task=task.id)
    assert text(done.artifacts[0]) == "Ann | Monday"


async def test_an_answer_meant_for_a_pause_that_another_closed_does_not_reach_the_next():
    async with waiting(call("refund", amount=5), call("refund", amount=500)) as (client, task):
        run = await client.rt.get_run(task.id, tenant="acme")
        await run.answer(ids(task)[0], Deny())
        await run.result()
        again = await client.send("approve", task=task.id)
        assert again.status.state == WAITING
        done = await client.send(f"{ids(again)[0]}: approve", task=task.id)
    assert text(done.artifacts[0]).endswith("paid 500")


async def test_a_member_may_deny_but_not_approve():
    async with waiting(call("refund", amount=5), who="max") as (client, task):
        with pytest.raises(A2AClientError, match="403"):
            await client.send("approve", task=task.id)
        assert "declined" in text((await client.send("deny", task=task.id)).artifacts[0])
