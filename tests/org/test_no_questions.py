async def test_a_small_model_can_be_kept_from_asking_questions_back(start):
    org = await start(lambda _: "Priya.", questions=False)
    [people, *_] = await org.agents.list("acme")
    for participants in ([], [people.id]):
        room = await org.chat.create("acme", {"participant_ids": participants})
        await org.chat.send("acme", room.id, "Hello")
    offered = {tool.name for request in org.model.requests for tool in request.tools}
    assert {"task", "org_query"} <= offered
    assert "ask_user_question" not in offered
