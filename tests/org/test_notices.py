"""A conversation says what happened, to people and to its agents."""

from greenroom import Scope
from greenroom.teams.bi import ArtifactStore
from greenroom.testing import call, stall
from tests.org.helpers import DAY, add_agent, heard, new_conversation, speakers


async def test_a_question_and_its_answer_stay_in_the_thread_and_in_memory(start):
    org = await start([call("ask_user_question", question="Which year?"), "Up 4%.", "Yes."])
    chat = await new_conversation(org)
    [pause] = (await org.chat.send(*chat, "Sales?")).messages[1].pauses
    turn = await org.chat.answer(*chat, pause.id, "2025", by="Ada")
    [kept] = (await org.chat.wait(*chat, turn.id)).messages[1].answered
    assert (kept.arguments["question"], kept.text, kept.by) == ("Which year?", "2025", "Ada")
    await org.chat.send(*chat, "Sure?")
    reply = "(Asked: Which year? Ada answered: 2025)\nUp 4%."
    assert heard(org.model.requests[-1])[1] == ("assistant", reply)


async def test_a_stopped_reply_is_remembered_as_stopped_and_an_empty_one_has_failed(start):
    org = await start(lambda request: stall() if request.messages[-1].text == "one" else " ")
    chat = await new_conversation(org)
    await org.chat.post(*chat, "one")
    await org.chat.stop(*chat)
    empty = (await org.chat.send(*chat, "two")).messages[1]
    assert heard(org.model.requests[-1])[1][1] == "(No reply: a person stopped this request.)"
    assert (empty.status, empty.error.kind, empty.message) == ("failed", "empty_reply", "")


async def test_a_message_says_who_will_not_answer_and_why(start):
    org = await start(lambda _: "Yes.")
    ann, bob, _, dan = [await add_agent(org, name) for name in ("Ann", "Bob", "Cy", "Dan")]
    await org.agents.update("acme", dan.id, {"isActive": False})
    chat = await new_conversation(org, ann, bob, dan, max_agent_turns=1)
    turn = await org.chat.send(*chat, "@Cy, @Dan and @all: well?")
    assert speakers(turn) == ["Ann"]
    assert [message.notices for message in turn.messages] == [
        (
            "Cy is not in this conversation, and will not answer.",
            "Dan is disabled, and will not answer.",
        ),
        ("Bob did not get to speak: the limit of replies to one message is 1.",),
    ]


async def test_a_file_lasts_as_long_as_its_chat_which_says_who_cannot_read_it(
    start, tmp_path, clock
):
    store = ArtifactStore(tmp_path / "files", clock=clock)
    org = await start(lambda _: "Yes.", artifacts=store)
    chat = await new_conversation(org, await add_agent(org, "Ann"), await add_agent(org, "Bo"))
    file = await org.files.attach(*chat, "a.csv", b"a")
    turn = await org.chat.send(*chat, {"message": "@all, see", "attachments": [file.name]})
    assert turn.messages[0].notices == (
        "Ann, Bo can read only images and PDFs. The assistant reads the rest.",
    )
    store.save(Scope("acme", "no chat"), "b.csv", b"b")
    later = clock.now() + 40 * DAY
    clock.now = lambda: later  # Advancing would fire weeks of the store's timers.
    store.prune()
    assert (len(store.of_session(Scope(*chat))), store.of_session(Scope("acme", "no chat"))) == (
        1,
        [],
    )
