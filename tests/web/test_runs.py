import json

import pytest

from greenroom import Agent, State
from greenroom.testing import SignalRecorder, call, fail, stall, wait_until_idle
from greenroom.web.tails import KEPT_SIGNALS, LINGER_SECONDS
from tests.web.rig import HOST_SECRET, all_events, listening, ok, refused, until

pytestmark = pytest.mark.slow

DELEGATING = {
    "lead": [call("task", subagent_type="clerk", prompt="Order 7?"), "It shipped."],
    "clerk": ["On Monday."],
}


async def run(api, wait=True, **fields):
    body = {"agent": "lead", "prompt": "Go.", **fields}
    return ok(await api.post("runs", params={"wait": wait}, json=body), 200 if wait else 202)


async def test_a_run_shows_its_tree_messages_calls_and_tokens(serve):
    api = (await serve(DELEGATING)).client()
    ended = await run(api)
    assert (ended["status"], ended["output"]) == ("completed", "It shipped.")
    shown = ok(await api.get(f"runs/{ended['id']}"))
    lead, clerk = shown["tree"]
    (task,) = lead["messages"][1]["toolCalls"]
    assert (task["outcome"], task["result"], clerk["callId"]) == ("ok", "On Monday.", task["id"])
    assert [each["text"] for each in clerk["messages"]] == ["Order 7?", "On Monday."]
    tokens = [each["usage"]["totalTokens"] for each in (shown, lead, clerk)]
    assert tokens[0] == tokens[1] + tokens[2] > 0
    assert HOST_SECRET not in json.dumps(shown)


async def test_a_runs_events_resume_after_any_id_and_hold_no_definition(serve):
    api = (await serve(DELEGATING)).client()
    path = f"runs/{(await run(api))['id']}/events"
    events = await all_events(api, path)
    assert (events[0]["type"], events[-1]["data"]["output"]) == ("run.started", "It shipped.")
    assert HOST_SECRET not in json.dumps(events)
    for at, event in enumerate(events[:-1]):
        rest = await all_events(api, f"{path}?after=0", headers={"Last-Event-ID": event["eventId"]})
        assert rest == events[at + 1 :]
    ok(await api.get(path, headers={"Last-Event-ID": events[-1]["eventId"]}), 204)
    refused(await api.get(path, headers={"Last-Event-ID": "soon"}), 400)


async def test_a_run_at_work_holds_a_worker_until_it_is_cancelled(serve):
    api = (await serve([stall("Hm")])).client()
    id = (await run(api, wait=False))["id"]
    async with listening(api, f"runs/{id}/events") as events:
        await until(events, "model.delta")
        assert len(ok(await api.get("pool"))["busy"]) == 1
        assert ok(await api.get("supervision"))["items"]
        assert ok(await api.post(f"runs/{id}/cancel"))["status"] == "cancelled"
        assert (await until(events, "run.finished"))[-1]["data"]["status"] == "cancelled"


async def test_only_an_admin_approves_and_the_answer_is_taken_once(serve):
    rig = await serve([call("refund", amount=500), "Paid."])
    ada, root = await rig.as_user("ada"), await rig.as_user("root", "admin")
    waiting = await run(ada)
    (pause,) = ok(await ada.get("pauses"))["items"]
    assert waiting["pauses"] == [pause]
    path = f"runs/{waiting['id']}/answer?wait=true"
    answer = {"pauseId": pause["id"], "approve": True, "arguments": {"amount": 250}}
    refused(await ada.post(path, json=answer), 403)
    refused(await root.post(path, json={**answer, "arguments": {"amount": "all"}}), 400)
    assert ok(await root.post(path, json=answer))["output"] == "Paid."
    assert "Refunded 250." in rig.model.requests[-1].messages[-1].text
    refused(await root.post(path, json=answer), 409)


async def test_a_runs_artifact_cannot_run_a_script(serve):
    api = (await serve([[call("draw", name="a.png"), call("draw", name="b.svg")], "."])).client()
    path = f"runs/{(await run(api))['id']}/artifacts"
    assert ok(await api.get(path))["total"] == 2
    png, svg = await api.get(f"{path}/a.png"), await api.get(f"{path}/b.svg")
    assert png.headers["content-type"] == "image/png"
    assert png.headers["content-disposition"].startswith("inline")
    assert svg.headers["content-disposition"].startswith("attachment")
    assert "sandbox" in svg.headers["content-security-policy"]
    refused(await api.get(f"{path}/..%5Cstore.db"), 404)


async def test_a_member_sees_only_its_own_runs_and_those_of_conversations(serve):
    rig = await serve()
    ada, root = await rig.as_user("ada"), await rig.as_user("root", "admin")
    own, hidden = [], [(await rig.runtime.run("clerk", "Host.", tenant="acme", session="s")).run_id]
    for _ in range(3):
        own.append((await run(ada))["id"])
        hidden.append((await run(root))["id"])
    own.append(ok(await root.post("ai/orchestrate", json={"message": "Hi"}))["runId"])
    listed, page = [], {"nextCursor": ""}
    while page["nextCursor"] is not None:
        page = ok(await ada.get("runs", params={"limit": 2, "cursor": page["nextCursor"]}))
        listed += [each["id"] for each in page["items"]]
    assert listed == own[::-1]
    assert len(ok(await root.get("runs"))["items"]) == 8
    for id in hidden[:2]:
        for tail in ("", "/events", "/artifacts"):
            refused(await ada.get(f"runs/{id}{tail}"), 404)
        refused(await ada.post(f"runs/{id}/cancel"), 404)


async def test_a_session_is_shown_and_found_by_the_name_that_its_owner_gave(serve):
    rig = await serve()
    ada, bo = await rig.as_user("ada"), await rig.as_user("bo")
    first = await run(ada, session="a:b")
    second = await run(ada, session=first["session"])
    await run(bo, session="a:b")
    assert first["session"] == "a:b"
    assert ok(await ada.get("runs?session=a:b"))["items"] == [second, first]


async def test_a_run_cannot_join_a_conversation_by_naming_it_as_its_session(serve):
    rig = await serve()
    ada, bo = await rig.as_user("ada"), await rig.as_user("bo")
    chat = ok(await ada.post("ai/orchestrate", json={"message": "Hi"}))
    id = chat["conversationId"]
    private = await run(ada, session=id)
    assert [i.id for i in await rig.runtime.list_runs(tenant="acme", session=id)] == [chat["runId"]]
    refused(await bo.get(f"runs/{private['id']}"), 404)


async def test_nobody_reaches_anothers_session_key_or_metadata(serve):
    rig = await serve()
    ada, root = await rig.as_user("ada"), await rig.as_user("root", "admin")
    hosts = await rig.runtime.run("clerk", "Salaries.", tenant="acme", session="s")
    theirs = await run(root, prompt="Salaries.", session="s", idempotencyKey="k")
    stored = await (await rig.runtime.get_run(theirs["id"], tenant="acme")).info()
    for session in ("s", stored.session):
        assert (await run(ada, session=session, idempotencyKey=session))["id"] != theirs["id"]
        ok(await ada.post("ai/orchestrate", json={"message": "Hi", "conversationId": session}))
    assert (await run(ada, idempotencyKey="k"))["id"] != theirs["id"]
    assert not any("Salaries." in str(request.messages) for request in rig.model.requests[2:])
    refused(await ada.get(f"runs/{hosts.run_id}"), 404)
    await run(root, session="s")
    assert "Salaries." in str(rig.model.requests[-1].messages)
    forged = {"agent": "lead", "prompt": "Go.", "metadata": {"greenroom.org": {}}}
    assert "metadata" in refused(await ada.post("runs", json=forged), 400)["message"]


async def test_only_the_listed_agents_can_be_started(serve):
    api = (await serve(agents=["cl*"])).client()
    assert ok(await api.get("definitions"))["items"] == [{"name": "clerk", "description": "Helps."}]
    refused(await api.post("runs", json={"agent": "lead", "prompt": "Go."}), 404)


class Idle(Agent[State, int]):
    def cmd(self, state, action):
        return state, []


async def test_the_tree_and_the_pool_show_nothing_of_another_organization(serve):
    rig = await serve()
    shared = await rig.runtime.supervisor.start_supervisor(id="shared")
    await shared.spawn(Idle, id="ours", tenant="acme")
    await shared.spawn(Idle, id="theirs", tenant="globex")
    await rig.runtime.pools["desk"].allocate("theirs", "w", 1, "engineer", tenant="globex")
    (top,) = ok(await rig.client().get("supervision"))["items"]
    assert (top["id"], [each["id"] for each in top["children"]]) == ("shared", ["ours"])
    assert ok(await rig.client("default").get("supervision"))["items"] == []
    pool = await rig.client().get("pool")
    assert len(ok(pool)["allocated"]) == 1
    assert "theirs" not in pool.text


async def test_the_tail_filters_resumes_and_admits_a_gap(serve, clock):
    rig = await serve(clock=clock)
    api, publish = rig.client(), rig.runtime.bus.publish
    subscriptions = rig.runtime.statistics().subscriptions
    async with listening(api, "signals?pattern=order.*") as events:
        publish("order.theirs", tenant="globex")
        publish("stock.low", tenant="acme")
        publish("order.paid", {"card": "4242"}, tenant="acme")
        first = await anext(events)
    assert (first["type"], first["data"]) == ("order.paid", {})
    publish("order.sent", tenant="acme")
    again = {"headers": {"Last-Event-ID": first["eventId"]}}
    async with listening(api, "signals?pattern=order.*", **again) as events:
        assert (await anext(events))["type"] == "order.sent"
    for _ in range(KEPT_SIGNALS):
        publish("order.late", tenant="acme")
    await wait_until_idle()
    async with listening(api, "signals?pattern=order.*", **again) as events:
        assert [(await anext(events))["type"] for _ in "12"] == ["tail.gap", "order.late"]
    refused(await api.get("signals?pattern=a..b"), 400)
    await clock.advance(LINGER_SECONDS + 1)
    assert rig.runtime.statistics().subscriptions == subscriptions


async def test_a_call_that_was_refused_has_its_arguments_in_the_runs_signals(serve):
    api = (await serve([call("nonesuch", order=7), "Done."])).client()
    run = ok(await api.post("runs?wait=true", json={"agent": "lead", "prompt": "Go."}))
    events = await all_events(api, f"runs/{run['id']}/events")
    [asked] = next(each for each in events if each["type"] == "model.replied")["data"]["toolCalls"]
    refusal = next(each for each in events if each["type"] == "tool.finished")["data"]
    assert asked == {"callId": refusal["callId"], "tool": "nonesuch", "arguments": {"order": 7}}


async def test_a_call_that_was_approved_while_a_sibling_works_is_no_longer_offered(serve):
    calls = [call("refund", amount=5), call("task", subagent_type="clerk", prompt="Look.")]
    api = (await serve({"lead": [calls], "clerk": [stall()]})).client()
    path = f"runs/{ok(await api.post('runs', json={'agent': 'lead', 'prompt': 'Go.'}), 202)['id']}"
    async with listening(api, f"{path}/events") as events:
        pause = (await until(events, "pause.opened"))[-1]["data"]["pause"]
    assert ok(await api.get(path))["pauses"] == [pause]
    ok(await api.post(f"{path}/answer", json={"pauseId": pause["id"], "approve": True}), 202)
    run = ok(await api.get(path))
    assert (run["status"], run["pauses"], ok(await api.get("pauses"))["items"]) == (
        "running",
        [],
        [],
    )
    assert run["tree"][0]["messages"][1]["toolCalls"][0]["outcome"] != "waiting"


async def test_runs_are_found_by_their_prompt_and_queued_while_they_have_no_worker(serve):
    rig = await serve()
    api = rig.client()

    async def prompts(**query):
        return [run["prompt"] for run in ok(await api.get("runs", params=query))["items"]]

    ok(await api.post("runs?wait=true", json={"agent": "clerk", "prompt": "Zoë's " + "x" * 300}))
    await rig.runtime.pools["desk"].allocate("s", "w", 4)
    heard = SignalRecorder(rig.runtime.bus)
    run = ok(await api.post("runs", json={"agent": "clerk", "prompt": "Order 7"}), 202)
    await heard.wait_for("conversation.started")
    assert (await prompts(status="queued"), await prompts(status="running")) == (["Order 7"], [])
    assert ok(await api.get(f"runs/{run['id']}"))["status"] == "queued"
    assert await prompts(q="ZOË") == ["Zoë's " + "x" * 194]
    assert (await prompts(q="7 order"), await prompts(q="order 8x")) == (["Order 7"], [])


async def test_a_waiting_run_takes_messages_and_a_failed_one_is_retried(serve):
    script = [call("ask_user_question", question="Which?"), "One.", fail(503), "Two."]
    api = (await serve(script)).client()
    id = (await run(api, session="s"))["id"]
    steered = await run(api, session="s", whenBusy="steer")
    assert (steered["id"], steered["output"], steered["answeredBy"]) == (id, "One.", "lead")
    failed = ok(await api.post(f"runs/{id}/messages?wait=true", json={"text": "And?"}))
    assert failed["status"] == "failed"
    refused(await api.post(f"runs/{id}/messages", json={"text": "Hello?"}), 409)
    again = ok(await api.post(f"runs/{id}/retry?wait=true"))
    assert (again["status"], again["output"]) == ("waiting", "Two.")
    (lead,) = ok(await api.get(f"runs/{again['id']}"))["tree"]
    assert [each["text"] for each in lead["messages"]][-2:] == ["And?", "Two."]


async def test_a_run_started_from_a_form_is_shown_its_files(serve):
    api = (await serve(lambda request: request.messages[-1].attachments[0].name)).client()
    form = {"agent": "lead", "prompt": "Total?"}

    def post(name, fields=form):
        return api.post("runs/with-files?wait=true", data=fields, files={"files": (name, b"%PDF")})

    assert ok(await post("invoice.pdf"))["output"] == "invoice.pdf"
    refused(await post("setup.exe"), 400)
    refused(await post("invoice.pdf", {"agent": "lead"}), 400)


async def test_usage_is_listed_for_admins_by_day_model_and_agent(serve, clock):
    rig = await serve(DELEGATING, clock=clock)
    ada, root = await rig.as_user("ada"), await rig.as_user("root", "admin")
    ended = await run(ada)
    rows, day = ok(await root.get("usage"))["items"], ended["createdAt"][:10]
    assert [(row["day"], row["agent"]) for row in rows] == [(day, "clerk"), (day, "lead")]
    assert sum(row["usage"]["totalTokens"] for row in rows) == ended["usage"]["totalTokens"]
    assert ok(await root.get("usage?until=1999-01-01"))["items"] == []
    refused(await root.get("usage?since=soon"), 400)
    refused(await ada.get("usage"), 403)


async def test_an_admin_who_has_become_a_member_no_longer_sees_its_runs_that_saw_pay(serve):
    rig = await serve()
    admin, member = await rig.as_user("ada", "admin"), await rig.as_user("ada")
    asked = {"specialistKey": "people", "query": "Who earns most?"}
    with_pay, without = [
        ok(await api.post("ai/consult-specialist", json=asked))["runId"] for api in (admin, member)
    ]
    ok(await admin.get(f"runs/{with_pay}"))
    assert [each["id"] for each in ok(await member.get("runs"))["items"]] == [without]
    refused(await member.get(f"runs/{with_pay}"), 404)
    refused(await member.post(f"runs/{with_pay}/retry"), 404)
