import pytest

from greenroom import Approve, Budget, Conflict, Definition, Deny, InvalidInput, NotFound, tool
from greenroom.testing import call, wait_until_idle
from tests.runs.cast import Gate, echo, task

ASKER = Definition(name="asker", tools=["ask_user_question", "refund", "slow"])
WEEK = 7 * 86_400


def ask(question):
    return call("ask_user_question", question=question)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(approval=lambda arguments: arguments["amount"] > 10, expires_after=2 * WEEK)
    async def refund(amount: int) -> str:
        paid.append(amount)
        return f"paid {amount}"

    return refund


async def test_parallel_questions_each_get_their_own_answer_once(stage):
    rt, _ = await stage([[ask("Who?"), ask("When?")], echo], ASKER)
    run = await rt.start("asker", "go")
    who, when = (await run.result()).pauses
    assert (who.kind, who.arguments) == ("question", {"question": "Who?"})
    await run.answer(when.id, "today")
    assert (await run.result()).pauses == (who,)
    with pytest.raises(Conflict):
        await run.answer(when.id, "tomorrow")
    await run.answer(who.id, "me")
    assert (await run.result()).output == "me | today"


@pytest.mark.parametrize(
    ("answer", "seen", "amounts"),
    [
        (Approve(), "paid 50", [50]),
        (Deny("Too much."), "Error: a person declined. Too much.", []),
        (
            Approve({"amount": 20}),
            '[A person changed the arguments to {"amount":20}]\npaid 20',
            [20],
        ),
    ],
)
async def test_a_person_approves_denies_or_edits(stage, refund, paid, answer, seen, amounts):
    rt, _ = await stage([call("refund", amount=5), call("refund", amount=50), echo], tools=[refund])
    run = await rt.start("clerk", "go")
    (pause,) = (await run.result()).pauses
    await run.answer(pause.id, answer, by="ops")
    assert (await run.result()).output == f"paid 5 | {seen}"
    assert paid == [5, *amounts]
    assert [s.data.by async for s in run.signals() if s.type == "pause.answered"] == ["ops"]


async def test_a_bad_answer_is_refused_and_the_pause_stays_open(stage, refund):
    rt, _ = await stage([call("refund", amount=50)], tools=[refund])
    run = await rt.start("clerk", "go", tenant="acme")
    (pause,) = (await run.result()).pauses
    with pytest.raises(InvalidInput, match="amount"):
        await run.answer(pause.id, Approve({"amount": "lots"}))
    with pytest.raises(InvalidInput, match="takes Approve"):
        await run.answer(pause.id, "no")
    with pytest.raises(NotFound):
        await run.answer("pause_unknown", Approve())
    assert (await rt.list_pauses(tenant="acme"), await rt.list_pauses()) == ([pause], [])


async def test_a_grandchilds_pause_surfaces_at_the_root_and_waiting_is_free(
    stage, clock, refund, paid
):
    scripts = {
        "lead": [task("lead"), echo, lambda request: str(len(request.messages))],
        "lead/lead": [task(), echo],
        "clerk": [call("refund", amount=50), echo],
    }
    rt, _ = await stage(scripts, tools=[refund])
    baseline = rt.statistics()
    waiting = await rt.run("lead", "go", session="s", budget=Budget(seconds=1, requests=6))
    await wait_until_idle()
    assert (waiting.status, waiting.pauses[0].agent_path) == ("waiting", "lead/lead/clerk")
    assert rt.statistics() == baseline
    with pytest.raises(Conflict, match="answer or cancel"):
        await rt.run("lead", "again", session="s")
    await clock.advance(WEEK)
    run = await rt.get_run(waiting.run_id)
    await run.answer(waiting.pauses[0].id, Approve())
    result = await run.result()
    assert (result.output, result.usage.requests, paid) == ("paid 50", 6, [50])
    assert (await rt.run("lead", "again", session="s")).output == "6"


async def test_time_worked_before_a_pause_still_counts(stage, clock):
    gate = Gate(timeout=6)
    rt, _ = await stage([call("slow"), ask("Go on?"), call("slow")], ASKER, tools=[gate.tool])
    run = await rt.start("asker", "go", budget=Budget(seconds=10))
    await clock.advance(100)
    await run.answer((await run.result()).pauses[0].id, "yes")
    await clock.advance(4)
    assert (await run.info()).result.error.kind == "budget"


async def test_a_pause_that_expires_counts_as_denied(stage, clock, refund, paid):
    rt, _ = await stage([call("refund", amount=50), echo], tools=[refund])
    run = await rt.start("clerk", "go")
    (pause,) = (await run.result()).pauses
    await clock.advance(2 * WEEK)
    assert ((await run.result()).output, paid) == ("Error: nobody answered in time.", [])
    with pytest.raises(Conflict):
        await run.answer(pause.id, Approve())


async def test_an_answer_given_while_a_sibling_works_is_not_lost(stage):
    gate = Gate()
    rt, _ = await stage([[ask("Who?"), call("slow")], echo], ASKER, tools=[gate.tool])
    run = await rt.start("asker", "go")
    async for signal in run.signals():
        if signal.type == "pause.opened":
            await run.answer(signal.data.pause.id, "me")
            gate.opened.set()
    assert (await run.result()).output == "me | done"


async def test_cancelling_a_waiting_run_closes_its_children_and_frees_its_session(stage):
    rt, _ = await stage({"lead": [task("asker"), echo], "asker": [ask("Who?")]}, ASKER)
    run = await rt.start("lead", "go", session="s")
    await run.result()
    assert (await run.cancel()).status == "cancelled"
    closed = [s.agent_path async for s in run.signals() if s.type == "conversation.finished"]
    assert (closed, await rt.list_pauses()) == (["lead/asker", "lead"], [])
    assert (await rt.run("lead", "again", session="s")).output == "Error: cancelled."


async def test_a_resumed_run_keeps_the_definitions_it_started_with(stage):
    boss = Definition(name="boss", prompt="Old.", tools=["ask_user_question", "Agent(clerk)"])
    rt, model = await stage({"boss": [ask("Go?"), task(), "ok"], "clerk": ["hi"]}, boss)
    run = await rt.start("boss", "go")
    (pause,) = (await run.result()).pauses
    rt.registry.register(Definition(name="boss", prompt="New."), replace=True)
    rt.registry.unregister("clerk")
    await run.answer(pause.id, "yes")
    await run.result()
    assert {request.messages[0].text for request in model.requests} == {"Old.", "You look up."}
