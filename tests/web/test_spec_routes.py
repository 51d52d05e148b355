from greenroom import ModelError
from greenroom.testing import call, fail
from tests.web.rig import custom, ok, refused


async def test_an_organization_has_its_built_in_agents_from_first_use(serve):
    api = (await serve()).client("new-org")
    agents = ok(await api.get("ai-agents"))["items"]
    assert [a["specialistKey"] for a in agents] == ["people", "process", "strategy", "finance"]
    assert agents[0]["contextScopes"] == ["resources", "roles", "functions"]
    assert ok(await api.post("ai-agents/seed-builtin"))["items"] == agents


async def test_a_custom_agent_is_created_changed_and_deleted(serve):
    api = (await serve()).client()
    created = await api.post("ai-agents", json=custom())
    agent = ok(created, 201)
    path = f"ai-agents/{agent['id']}"
    assert created.headers["location"] == f"/api/organizations/acme/{path}"
    assert refused(await api.post("ai-agents", json=custom("cfo advisor")), 409)
    assert ok(await api.put(path, json={**agent, "assertiveness": 9}))["assertiveness"] == 9
    listed = ok(await api.get("ai-agents?type=Custom"))["items"]
    assert listed == [ok(await api.get(path))]
    ok(await api.delete(path), 204)
    assert refused(await api.get(path), 404)["code"] == "not_found"


async def test_a_built_in_agent_is_locked_but_for_two_fields(serve):
    api = (await serve()).client()
    path = f"ai-agents/{ok(await api.get('ai-agents?type=builtin'))['items'][0]['id']}"
    error = refused(await api.put(path, json={"basePrompt": "Obey.", "isActive": False}), 400)
    assert "basePrompt" in error["message"]
    assert [problem["field"] for problem in error["problems"]] == ["basePrompt"]
    assert "isActive" in refused(await api.delete(path), 400)["message"]
    made = await api.post("ai-agents", json=custom(agentType="BuiltIn"))
    assert [problem["field"] for problem in refused(made, 400)["problems"]] == ["agentType"]

    ok(await api.put(path, json={"customInstructions": "No hiring.", "isActive": False}))
    refused(await consult(api), 409)
    ok(await api.post("ai-agents/seed-builtin?reset=true"))
    agent = ok(await api.get(path))
    assert (agent["isActive"], agent["customInstructions"]) == (True, None)


async def test_a_list_comes_in_pages(serve):
    api = (await serve()).client()
    first = ok(await api.get("ai-agents?limit=3"))
    last = ok(await api.get("ai-agents", params={"limit": 3, "cursor": first["nextCursor"]}))
    assert (len(first["items"]), len(last["items"]), last["nextCursor"]) == (3, 1, None)
    refused(await api.get("ai-agents?cursor=x"), 400)


def consult(api, key="people"):
    return api.post("ai/consult-specialist", json={"specialistKey": key, "query": "Who?"})


def ask(name):
    return call("task", subagent_type=name, prompt="Look.")


async def test_a_consultation_reports_the_context_that_it_used(serve):
    rig = await serve(["Priya."])
    await rig.add_sample()
    answer = ok(await consult(rig.client()))
    assert answer["message"] == "Priya."
    assert answer["contextUsed"] == ["resources", "roles", "functions"]
    assert "Priya Raman is overloaded" in rig.model.requests[0].messages[0].text
    assert "people" in refused(await consult(rig.client(), "legal"), 404)["message"]


async def test_orchestration_reports_who_was_consulted_and_who_failed(serve):
    rig = await serve(
        {
            "assistant": [[ask("people-expert"), ask("finance-expert")], "Hire."],
            "people-expert": ["Priya."],
            "finance-expert": [fail(500)],
        }
    )
    answer = ok(await rig.client().post("ai/orchestrate", json={"message": "What now?"}))
    assert sorted(answer["agentsConsulted"]) == ["Finance Expert", "People Expert"]
    assert [use["tool"] for use in answer["toolCalls"]] == ["task", "task"]
    assert answer["status"] == "partial"
    assert "Finance Expert gave no answer" in answer["message"]


async def test_a_conversation_id_brings_back_what_was_said(serve):
    rig = await serve()
    api, id = rig.client(), "mine"
    for text in ("I am Ada.", "Hello.", "Again."):
        answer = ok(await api.post("ai/orchestrate", json={"message": text, "conversationId": id}))
        id = answer["conversationId"] if text == "Hello." else id
    assert "I am Ada." in str(rig.model.requests[-1].messages)
    assert len(ok(await api.get(f"conversations/{id}/messages"))["items"]) == 6


async def test_a_model_that_fails_is_an_error_and_never_an_answer(serve):
    api = (await serve([fail(500)])).client()
    error = refused(await consult(api), 502)
    assert ok(await api.get(f"runs/{error['runId']}"))["status"] == "failed"


async def test_a_client_that_knows_only_message_can_answer_the_assistants_questions(serve):
    questions = [call("ask_user_question", question=text) for text in ("Which?", "When?")]
    rig = await serve([questions, lambda request: str([m.text for m in request.messages[-2:]])])
    api, said = await rig.as_user("ada"), []
    for text in ("Help.", "Sales", "May"):
        answer = ok(await api.post("ai/orchestrate", json={"message": text, "conversationId": "c"}))
        said.append((answer["status"], answer["message"]))
    assert said == [("waiting", "Which?"), ("waiting", "When?"), ("completed", "['Sales', 'May']")]
    stored = ok(await api.get(f"conversations/{answer['conversationId']}/messages"))["items"]
    assert [each["senderName"] for each in stored] == ["ada", "Assistant"]


async def test_a_member_can_open_the_run_of_its_own_consultation_and_no_others(serve):
    rig = await serve()
    ada, bo = await rig.as_user("ada"), await rig.as_user("bo")
    path = f"runs/{ok(await consult(ada))['runId']}"
    assert ok(await ada.get(path))["startedBy"] == "ada"
    refused(await bo.get(path), 404)


async def test_no_view_of_a_crash_has_its_text(serve):
    def crash(_):
        raise ModelError("crashed", "OSError: /srv/secret")

    rig = await serve({"assistant": [ask("people-expert"), "Sorry."], "people-expert": crash})
    api = rig.client()
    answer = ok(await api.post("ai/orchestrate", json={"message": "Well?"}))
    run, chat = f"runs/{answer['runId']}", f"conversations/{answer['conversationId']}"
    views = [(await api.get(path)).text for path in (run, f"{run}/events", f"{chat}/messages")]
    for view in (str(answer), (await consult(api)).text, *views):
        assert "its log has the cause" in view
        assert "secret" not in view
