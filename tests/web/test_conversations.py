import asyncio

import pytest

from greenroom.testing import call, fail, stall
from tests.org.helpers import Held
from tests.web.rig import all_events, custom, listening, ok, refused, until

pytestmark = pytest.mark.slow


async def room(api, *agents):
    ids = [ok(await api.post("ai-agents", json=custom(name)), 201)["id"] for name in agents]
    made = ok(await api.post("conversations", json={"participantIds": ids}), 201)
    return f"conversations/{made['id']}"


async def test_a_mention_picks_who_answers_and_the_history_is_kept(serve):
    rig = await serve({"cfo-advisor": ["Too dear."]})
    path = await room(await rig.as_user("root", "admin"), "CFO Advisor", "Critic")
    api = await rig.as_user("ada")
    turn = ok(await api.post(f"{path}/messages?wait=true", json={"message": "@CFO Advisor hi"}))
    said = [(each["senderName"], each["message"]) for each in turn["messages"]]
    assert said == [("ada", "@CFO Advisor hi"), ("CFO Advisor", "Too dear.")]
    assert ok(await api.get(f"{path}/messages"))["items"] == turn["messages"]
    refused(await api.post(f"{path}/messages", json={"message": "x", "senderName": "root"}), 400)


async def test_participants_change_and_a_conversation_is_deleted(serve):
    api = (await serve()).client()
    path = await room(api, "Critic")
    people = ok(await api.get("ai-agents"))["items"][0]
    changed = ok(await api.put(path, json={"title": "Plans", "participantIds": [people["id"]]}))
    assert [each["agentType"] for each in changed["participants"]] == ["BuiltIn"]
    assert ok(await api.get("conversations"))["items"] == [changed]
    refused(await api.put(path, json={"participantIds": ["nobody"]}), 400)
    ok(await api.delete(path), 204)
    refused(await api.get(f"{path}/events"), 404)


async def test_a_reply_streams_and_a_reader_that_resumes_gets_its_whole_draft(serve):
    api = (await serve([stall("Thinking")])).client()
    path = await room(api, "Critic")
    ok(await api.post(f"{path}/messages", json={"message": "Well?"}), 202)
    refused(await api.post(f"{path}/messages", json={"message": "And?"}), 409)
    async with listening(api, f"{path}/events") as events:
        seen = await until(events, "delta")
    last = [event["eventId"] for event in seen if event["eventId"]][-1]

    async with listening(api, f"{path}/events", headers={"Last-Event-ID": last}) as events:
        resumed = await until(events, "delta")
        assert {event["type"] for event in resumed} == {"reset", "delta"}
        assert resumed[-1]["text"] == seen[-1]["text"] == "Thinking"
        assert ok(await api.post(f"{path}/stop"))["status"] == "idle"
        assert [event async for event in events][-1]["message"]["status"] == "cancelled"


async def test_a_stream_that_stays_open_shows_later_turns_and_who_is_consulted(serve):
    release = asyncio.Event()

    async def expert(_):
        await release.wait()
        return "Private working."

    task = call("task", subagent_type="people-expert", prompt="Look.")
    api = (await serve({"assistant": [task, "Done."], "people-expert": expert})).client()
    path = await room(api)
    async with listening(api, f"{path}/events?forever=true") as events:
        ok(await api.post(f"{path}/messages", json={"message": "Well?"}), 202)
        assert (await until(events, "consulting"))[-1]["text"] == "People Expert"
        release.set()
        assert (await until(events, "delta"))[-1]["text"] == "Done."


async def test_a_question_is_answered_in_place(serve):
    api = (await serve([call("ask_user_question", question="Which?"), "Thanks."])).client()
    path = await room(api, "Critic")
    turn = ok(await api.post(f"{path}/messages?wait=true", json={"message": "Go."}))
    (pause,) = turn["messages"][-1]["pauses"]
    answer = {"pauseId": pause["id"], "text": "Blue."}
    turn = ok(await api.post(f"{path}/answer?wait=true", json=answer))
    assert (turn["status"], turn["messages"][-1]["message"]) == ("finished", "Thanks.")
    assert (await all_events(api, f"{path}/events"))[-1]["message"] == turn["messages"][-1]


async def test_a_stream_says_which_pause_was_answered_while_the_reply_goes_on(serve):
    api = (await serve([call("ask_user_question", question="Which?"), stall()])).client()
    path = await room(api, "Critic")
    reply = ok(await api.post(f"{path}/messages?wait=true", json={"message": "Go."}))["messages"][1]
    answer = {"pauseId": reply["pauses"][0]["id"], "text": "Blue."}
    async with listening(api, f"{path}/events?forever=true") as events:
        ok(await api.post(f"{path}/answer", json=answer), 202)
        event = (await until(events, "answered"))[-1]
    assert (event["messageId"], event["pauseId"]) == (reply["id"], answer["pauseId"])


async def test_an_attachment_comes_back_only_as_a_download(serve):
    api = (await serve()).client()
    path, page = await room(api), b"<script>alert(1)</script>"
    sent = await api.post(f"{path}/attachments", files={"files": ("../résumé.html", page)})
    (file,) = ok(sent, 201)["items"]
    assert ok(await api.get(f"{path}/artifacts"))["items"] == [file]
    got = await api.get(f"{path}/artifacts/résumé.html")
    assert (got.content, got.headers["content-type"]) == (page, "application/octet-stream")
    assert got.headers["content-disposition"].startswith("attachment")
    assert got.headers["x-content-type-options"] == "nosniff"
    message = {"message": "Read it.", "attachments": [file["name"]]}
    assert ok(await api.post(f"{path}/messages?wait=1", json=message))["messages"][0]["artifacts"]


async def test_an_idempotency_key_repeats_a_senders_own_turn_and_swallows_nobody_elses(serve):
    rig = await serve()
    ada, bo = await rig.as_user("ada"), await rig.as_user("bo")
    path = f"conversations/{ok(await ada.post('conversations'), 201)['id']}/messages"
    for api in (ada, bo, ada):
        ok(await api.post(f"{path}?wait=true", json={"message": "Hi", "idempotencyKey": "1"}))
    senders = [each["senderName"] for each in ok(await ada.get(path))["items"]]
    assert senders == ["ada", "Assistant", "bo", "Assistant"]


async def test_a_private_conversation_is_only_its_owners_until_shared(serve):
    rig = await serve()
    ada, bob, root = [await rig.as_user(*who) for who in (["ada"], ["bob"], ["root", "admin"])]
    talk, spare = [ok(await ada.post("conversations", json={"private": True}), 201) for _ in "ab"]
    path = f"conversations/{talk['id']}"
    turn = ok(await ada.post(f"{path}/messages?wait=true", json={"message": "Confidential"}))
    run = f"runs/{turn['messages'][1]['runId']}"
    ok(await ada.get(run))
    for other in (bob, root):
        for listed in ("conversations", "runs", f"runs?session={talk['id']}"):
            assert ok(await other.get(listed))["items"] == []
        for route in ("", "/events", "/artifacts"):
            refused(await other.get(run + route), 404)
        for route in ("", "/messages", "/events", "/artifacts"):
            refused(await other.get(path + route), 404)
        refused(await other.post(f"{path}/share"), 404)
        refused(await other.delete(path), 404)
    asked = {"message": "Repeat it", "conversationId": talk["id"]}
    assert ok(await bob.post("ai/orchestrate", json=asked))["conversationId"] != talk["id"]
    ok(await ada.delete(f"conversations/{spare['id']}"), 204)
    assert ok(await ada.post(f"{path}/share"))["owner"] is None
    assert ok(await bob.get(f"{path}/messages"))["items"][0]["message"] == "Confidential"
    ok(await root.get(run))
    refused(await ada.delete(path), 403)


async def test_an_admin_hears_nothing_of_a_private_conversation_even_once_it_is_deleted(serve):
    held = Held(call("ask_user_question", question="Which secret?"))
    rig = await serve([held])
    ada, root = await rig.as_user("ada"), await rig.as_user("root", "admin")
    id = ok(await ada.post("conversations", json={"private": True}), 201)["id"]
    async with listening(root, "signals") as signals:
        turn = ok(await ada.post(f"conversations/{id}/messages", json={"message": "A secret"}), 202)
        await held.reached.wait()
        pool, tree = ok(await root.get("pool")), ok(await root.get("supervision"))
        assert len(pool["busy"]) == 1
        held.released.set()
        await rig.orchestrator.chat.wait("acme", id, turn["id"])
        rig.runtime.bus.publish("last.one", tenant="acme")
        heard = str([pool, tree, await until(signals, "last.one")])
        assert [each for each in ("secret", id, "run_", "assistant") if each in heard] == []
    assert len(ok(await ada.get("pauses"))["items"]) == 1
    for listed in ("pauses", "sessions?all=true"):
        assert ok(await root.get(listed))["items"] == []
    refused(await root.delete(f"sessions/{id}"), 404)
    ok(await ada.delete(f"conversations/{id}"), 204)
    assert ok(await root.get("runs"))["items"] == []


async def test_a_follow_up_is_streamed_with_its_reply_and_a_failed_reply_is_retried(serve):
    held = Held(fail(503))
    api = (await serve([held, "Both."])).client()
    path = await room(api, "Critic")
    refused(await api.post(f"{path}/retry"), 409)
    ok(await api.post(f"{path}/messages", json={"message": "Well?"}), 202)
    await held.reached.wait()
    ok(await api.post(f"{path}/messages", json={"message": "And?", "whenBusy": "steer"}), 202)
    async with listening(api, f"{path}/events") as events:
        [sent] = (await until(events, "progress"))[-1]["followUps"]
        assert (sent["message"], sent["senderName"], sent["isRead"]) == ("And?", "local", False)
        held.released.set()
        assert [event async for event in events][-1]["message"]["status"] == "failed"
    _, reply = ok(await api.post(f"{path}/retry?wait=true"))["messages"]
    assert (reply["message"], len(reply["followUps"])) == ("Both.", 1)
