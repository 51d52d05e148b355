import asyncio

import pytest

from greenroom import Approve, Conflict, InvalidInput, NotFound, tool
from greenroom.teams.bi import BiTeam
from greenroom.testing import call, fail
from tests.org.helpers import (
    Held,
    add_agent,
    ask,
    built_in,
    echo,
    heard,
    new_conversation,
    speakers,
)


async def test_both_kinds_answer_in_order_and_hear_only_what_was_said(start):
    people_script = [call("org_query", scope="resources"), "Hire one."]
    org = await start({"people-expert": people_script, "cfo-advisor": ["Too dear."]})
    cfo = await add_agent(org, "CFO Advisor", reactionTendency="Critical", seniorityLevel=5)
    people = await built_in(org, "people")
    at = await new_conversation(org, cfo, people)
    question = {"message": "@people expert, @CFO Advisor?", "senderName": "Ann"}
    turn = await org.chat.send(*at, question)

    assert turn.status == "finished"
    assert turn.messages[0].mentions == (people.id, cfo.id)
    assert [message.agent_type for message in turn.messages] == [None, "BuiltIn", "Custom"]
    [request] = org.model.requests_from("cfo-advisor")
    said = "Ann: @people expert, @CFO Advisor?\n\nPeople Expert: Hire one."
    assert heard(request) == [("user", said)]
    for trait in ("an executive", "flaws and risks", "@People Expert"):
        assert trait in request.messages[0].text
    assert (await org.chat.messages(*at)).items == turn.messages


async def test_agents_that_keep_mentioning_each_other_stop_at_the_limit(start):
    org = await start({"ann": lambda _: "@Bo? @Ann?", "bo": lambda _: "@Ann? @People Expert?"})
    at = await new_conversation(
        org, await add_agent(org, "Ann"), await add_agent(org, "Bo"), maxAgentTurns=3
    )
    for _ in range(2):
        assert speakers(await org.chat.send(*at, "@Ann")) == ["Ann", "Bo", "Ann"]


async def test_a_failed_or_removed_speaker_does_not_silence_the_next(start):
    held = Held(fail(500))
    org = await start({"ann": [held], "cy": ["Here."]})
    ann, bo, cy = [await add_agent(org, name) for name in ("Ann", "Bo", "Cy")]
    at = await new_conversation(org, ann, bo, cy)
    turn = await org.chat.post(*at, "@all")
    await org.agents.delete("acme", bo.id)
    held.released.set()
    turn = await org.chat.wait(*at, turn.id)
    assert [(m.sender_name, m.status) for m in turn.messages[1:]] == [
        ("Ann", "failed"),
        ("Cy", "completed"),
    ]
    await org.chat.update(*at, {"participantIds": [ann.id]})
    await org.agents.update("acme", ann.id, {"isActive": False})
    with pytest.raises(Conflict, match="disabled or deleted"):
        await org.chat.post(*at, "Anyone?")


async def test_with_no_participants_the_assistant_answers_unless_an_agent_is_mentioned(start):
    org = await start(echo)
    at = await new_conversation(org)
    assert speakers(await org.chat.send(*at, "Hello  there")) == ["Assistant"]
    assert speakers(await org.chat.send(*at, "@Finance Expert hi")) == ["Finance Expert"]
    assert (await org.chat.get(*at)).title == "Hello there"


async def test_a_reply_streams_from_its_run_and_following_resumes(start):
    held = Held("One two.")
    org = await start({"ann": [held], "bo": ["Three."]})
    at = await new_conversation(org, await add_agent(org, "Ann"), await add_agent(org, "Bo"))
    await org.chat.post(*at, "@all")
    deltas, seen = [], []
    async for message in org.chat.follow(*at):
        seen.append(message)
        if message.run_id and not held.released.is_set():
            run = await org.runtime.get_run(message.run_id, tenant="acme")
            async for signal in run.signals():
                held.released.set()  # Only now, since a run that has ended keeps no deltas.
                deltas += [signal.data.text] if signal.type == "model.delta" else []
    assert deltas == ["One ", "two."]
    assert [each.message for each in seen if not each.is_open] == ["@all", "One two.", "Three."]
    rest = [each async for each in org.chat.follow(*at, after=seen[-2].revision)]
    assert rest == seen[-1:]


async def test_stop_ends_the_whole_tree_and_the_turn(start):
    held = Held()
    org = await start({"cfo": [ask("people-expert"), "Again."], "people-expert": [held]})
    cfo = await add_agent(org, "CFO", canCallBuiltInAgents=True)
    at = await new_conversation(org, cfo, await add_agent(org, "Bo"))
    turn = await org.chat.post(*at, "@CFO @Bo")
    await held.reached.wait()
    assert (await org.chat.stop(*at)).status == "idle"
    [reply] = (await org.chat.wait(*at, turn.id)).messages[1:]
    assert (reply.status, reply.agents_consulted) == ("cancelled", ("People Expert",))
    assert (await org.chat.send(*at, "@CFO")).messages[1].message == "Again."


async def test_questions_and_approvals_are_answered_in_place(start):
    @tool(approval=True)
    async def pay(amount: int) -> str:
        """Pay."""
        return f"Paid {amount}."

    both = [call("ask_user_question", question="Whom?"), call("pay", amount=9)]
    org = await start(
        {"ann": [both, echo], "bo": ["Good."]}, runtime={"tools": [pay]}, tools=["pay"]
    )
    at = await new_conversation(org, await add_agent(org, "Ann"), await add_agent(org, "Bo"))
    turn = await org.chat.send(*at, "@all")
    question, approval = turn.messages[1].pauses
    assert (turn.status, question.agent, approval.kind) == ("waiting", "Ann", "approval")
    with pytest.raises(Conflict, match="waits for an answer"):
        await org.chat.post(*at, "Hello?")

    await org.chat.answer(*at, question.id, "Cy")
    assert (await org.chat.wait(*at, turn.id)).messages[1].pauses == (approval,)
    await org.chat.answer(*at, approval.id, Approve({"amount": 5}))
    _, paid, agreed = (await org.chat.wait(*at, turn.id)).messages
    assert paid.message.endswith("Paid 5.")
    assert paid.tool_calls[1].arguments == {"amount": 5}
    assert agreed.message == "Good."


async def test_an_attachment_reaches_the_bi_team_and_its_chart_the_reply(start, tmp_path):
    team = BiTeam(artifacts=tmp_path / "artifacts")
    chart = call("draw_chart", handle="result-1", kind="bar", x="tea", y="sold", title="Tea")
    read = call("artifact_reader", name="sales.csv", sql="SELECT * FROM sales")
    scripts = {
        "assistant": [ask("bi-lead"), "Here."],
        "bi-lead": [ask("excel-analyst"), chart, echo],
        "excel-analyst": [read, echo],
    }
    org = await start(scripts, artifacts=team.artifacts)
    team.install(org.runtime)
    at = await new_conversation(org)
    with pytest.raises(InvalidInput, match="attachments"):
        await org.chat.post(*at, {"message": "Chart it", "attachments": ["sales.csv"]})
    file = await org.files.attach(*at, "sales.csv", b"tea,sold\nGreen,3\nBlack,5\n")
    turn = await org.chat.send(*at, {"message": "Chart it", "attachments": [file.name]})

    assert heard(org.model.requests[0]) == [("user", "Chart it\n(Files: sales.csv)")]
    assert [each.name for each in turn.messages[1].artifacts] == ["result-1", "tea.png", "tea.svg"]
    png = (await org.files.get(*at, "tea.png")).path
    await org.chat.delete(*at)
    assert not png.exists()
    assert (await org.chat.list("acme")).items == ()


async def test_histories_and_conversations_page_without_gaps(start):
    org = await start(echo)
    made = [await new_conversation(org) for _ in range(3)]
    for text in "abc":
        await org.chat.send(*made[0], text)
    latest = await org.chat.messages(*made[0], limit=4)
    before = await org.chat.messages(*made[0], limit=4, cursor=latest.next_cursor)
    assert "".join(each.message for each in before.items + latest.items) == "aabbcc"
    first = await org.chat.list("acme", limit=2)
    last = await org.chat.list("acme", cursor=first.next_cursor)
    assert sorted(("acme", each.id) for each in first.items + last.items) == sorted(made)
    assert before.next_cursor is last.next_cursor is None
    for bad in ({"cursor": "nan_\x00"}, {"cursor": "9" * 400}, {"limit": 0}):
        with pytest.raises(InvalidInput):
            await org.chat.messages(*made[0], **bad)
        with pytest.raises(InvalidInput):
            await org.chat.list("acme", **bad)


async def test_one_organization_reaches_nothing_of_anothers(start, tmp_path):
    scripts = [call("ask_user_question", question="Secret?"), "Hi."]
    org = await start(scripts, artifacts=BiTeam(artifacts=tmp_path / "files").artifacts)
    chat, files, ann = org.chat, org.files, await add_agent(org, "Ann")
    at = await new_conversation(org, ann)
    await files.attach(*at, "a.csv", b"a")
    turn = await chat.send(*at, "Our secret")
    theirs = "other", at[1]
    attempts = [
        org.agents.get("other", ann.id),
        org.agents.update("other", ann.id, {"name": "Mine"}),
        org.agents.delete("other", ann.id),
        *(method(*theirs) for method in (chat.get, chat.messages, chat.stop, chat.delete)),
        chat.update(*theirs, {"title": "Mine"}),
        chat.post(*theirs, "Hi"),
        chat.wait(*theirs, turn.id),
        chat.answer(*theirs, turn.messages[1].pauses[0].id, "Yes"),
        anext(chat.follow(*theirs)),
        files.list(*theirs),
        files.get(*theirs, "a.csv"),
        files.attach(*theirs, "b.csv", b"b"),
    ]
    assert set(map(type, await asyncio.gather(*attempts, return_exceptions=True))) == {NotFound}
    with pytest.raises(InvalidInput, match="participantIds"):
        await chat.create("other", {"participantIds": [ann.id]})
    await org.orchestrate("other", "Hello", conversation_id=at[1])
    assert heard(org.model.requests[-1]) == [("user", "Hello")]

    kept = (await files.get(*at, "a.csv")).path
    await org.runtime.erase_tenant("acme")
    assert (await chat.list("acme")).items == ()
    assert not kept.exists()
    assert await org.agents.list("acme", type="custom") == []
    assert (await chat.get(*theirs)).message_count == 2


async def test_an_attached_pdf_is_shown_with_its_message_and_in_later_turns(start, tmp_path):
    org = await start(
        {"assistant": ["Nine.", "Euros."]}, artifacts=BiTeam(artifacts=tmp_path).artifacts
    )
    at = await new_conversation(org)
    file = await org.files.attach(*at, "invoice.pdf", b"%PDF-1")
    await org.chat.send(*at, {"message": "Total?", "attachments": [file.name]})
    await org.chat.send(*at, "In what?")
    shown = [[f.name for m in each.messages for f in m.attachments] for each in org.model.requests]
    assert shown == [["invoice.pdf"], ["invoice.pdf"]]
