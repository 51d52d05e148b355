import asyncio

import pytest

from greenroom import Budget, Conflict, Endpoint, Message, ModelReply, NotFound, Usage, tool
from greenroom.teams.org.context import ContextLoader
from greenroom.teams.org.data import MemoryOrgData, sample_company
from greenroom.testing import ScriptedServer, call, fail
from tests.org.helpers import HOUR, add_agent, ask, built_in, echo, heard, new_conversation

BOTH = [ask("people-expert"), ask("finance-expert")]


def offered(request):
    task = next((spec for spec in request.tools if spec.name == "task"), None)
    return task and task.parameters["properties"]["subagent_type"]["enum"]


async def test_specialists_work_at_once_in_one_run_and_the_report_is_what_happened(start):
    together = asyncio.Barrier(2)

    async def meet(request):
        await together.wait()
        return call("org_query", scope="resources")

    org = await start(
        {
            "assistant": [BOTH, "I asked the Strategy Expert."],
            "people-expert": [meet, "Priya."],
            "finance-expert": [meet, "Costly."],
        }
    )
    answer = await org.orchestrate("acme", "Who needs help?")
    assert (answer.status, answer.routed_by) == ("completed", "model")
    assert answer.model_dump(mode="json")["agentsConsulted"] == ["People Expert", "Finance Expert"]
    assert sorted((use.agent, use.tool, use.outcome) for use in answer.tool_calls) == [
        ("Assistant", "task", "ok"),
        ("Assistant", "task", "ok"),
        ("Finance Expert", "org_query", "ok"),
        ("People Expert", "org_query", "ok"),
    ]
    assert answer.context_used == (
        *("resources", "roles", "functions"),
        *("revenue_streams", "goals", "budgets", "actuals"),
    )
    assert [run.id for run in await org.runtime.list_runs(tenant="acme")] == [answer.run_id]


async def test_only_active_agents_that_can_be_orchestrated_are_offered(start):
    org = await start({"assistant": [ask("process-expert"), "Hello."]})
    await org.agents.update("acme", (await built_in(org, "process")).id, {"isActive": False})
    await add_agent(org, "Private")
    await add_agent(org, "Devil's Advocate", canBeOrchestrated=True)
    answer = await org.orchestrate("acme", "Hi")
    expected = ["people-expert", "strategy-expert", "finance-expert", "devils-advocate"]
    assert offered(org.model.requests[0]) == expected
    assert (answer.agents_consulted, answer.tool_calls[0].outcome) == ((), "error")
    with pytest.raises(Conflict, match="disabled"):
        await org.consult("acme", "process", "Well?")
    with pytest.raises(NotFound, match="people, process"):
        await org.consult("acme", "legal", "Well?")


async def test_expertise_routes_when_the_model_does_not(start):
    lapses = [fail(500), "I guess Bob.", ask("nobody"), call("lookup")]
    script = [reply for lapse in lapses for reply in (lapse, echo)]
    org = await start({"assistant": script, "people-expert": echo})
    for _ in lapses:
        answer = await org.orchestrate("acme", "Is the team at capacity?")
        assert (answer.routed_by, answer.agents_consulted) == ("expertise", ("People Expert",))
        assert answer.message == "Is the team at capacity?"


async def test_a_delegate_that_is_written_as_a_tool_is_consulted(start):
    written = 'Task: {"name": "process-expert", "arguments": {"prompt": "What is slow?"}}'
    org = await start({"assistant": [written, echo], "process-expert": echo})
    answer = await org.orchestrate("acme", "Why do things take ages?")
    assert (answer.message, answer.agents_consulted) == ("What is slow?", ("Process Expert",))


@pytest.mark.parametrize(
    "message",
    [
        "Thanks, team!",
        "Hi team, how are you?",
        "Write a line to thank everyone for meeting our goals.",
        "What does ROI stand for?",
    ],
)
async def test_a_keyword_does_not_throw_a_finished_answer_away(start, message):
    org = await start({"assistant": ["Gladly."]})
    answer = await org.orchestrate("acme", message)
    assert (answer.message, answer.agents_consulted) == ("Gladly.", ())


@pytest.mark.parametrize(
    "excuse",
    [
        "I don't have access to that.",
        "I don't have the capability to access it.",
        "I cannot see your data.",
        "",
    ],
)
async def test_an_excuse_is_no_answer(start, excuse):
    org = await start({"assistant": [excuse, echo], "people-expert": ["Twelve."]})
    answer = await org.orchestrate("acme", "Tell me about the team.")
    assert (answer.message, answer.routed_by) == ("Twelve.", "expertise")


async def test_a_failed_specialist_makes_a_partial_answer_that_says_so(start):
    org = await start(
        {
            "assistant": [BOTH, "All is well."],
            "people-expert": ["Priya."],
            "finance-expert": [fail(500)],
        }
    )
    answer = await org.orchestrate("acme", "Well?")
    assert answer.status == "partial"
    assert answer.message == (
        "All is well.\n\nThis answer is partial: Finance Expert gave no answer (server_error)."
    )
    assert answer.context_used == ("resources", "roles", "functions")


async def test_a_specialist_that_answers_when_asked_again_has_not_failed(start):
    again = [ask("people-expert"), ask("people-expert"), "Priya."]
    org = await start({"assistant": again, "people-expert": [fail(500), "Priya."]})
    answer = await org.orchestrate("acme", "Well?")
    assert (answer.status, answer.agents_consulted) == ("completed", ("People Expert",))


async def test_one_budget_covers_the_specialists(start):
    scripts = {"assistant": [BOTH, "So."], "*": echo}
    org = await start(scripts, runtime={"budget": Budget(agents=2)})
    answer = await org.orchestrate("acme", "Well?")
    assert [(each.agent, each.kind) for each in answer.failures] == [
        ("Finance Expert", "not_started")
    ]


async def test_answers_survive_a_failure_to_combine_them(start):
    org = await start({"assistant": [BOTH, fail(500), fail(401)], "*": lambda r: r.agent})
    answer = await org.orchestrate("acme", "Well?")
    assert answer.message.startswith("People Expert: people-expert\n\nFinance Expert: finance")
    assert (answer.status, answer.error.kind) == ("partial", "server_error")
    nothing = await org.orchestrate("acme", "Well?")
    assert (nothing.status, nothing.message, nothing.error.kind) == ("failed", "", "unauthorized")


async def test_an_answer_that_runs_out_of_tokens_is_kept(start):
    org = await start([ModelReply(Message.assistant("Priya is"), "m", Usage(1), "length")])
    answer = await org.consult("acme", "people", "Who?")
    assert answer.status == "partial"
    assert answer.message.startswith("Priya is\n\nThis answer is")


async def test_data_that_cannot_be_loaded_fails_only_those_who_need_it(start):
    class Flaky(MemoryOrgData):
        async def load(self, organization, scopes):
            if any(scope.name == "goals" for scope in scopes):
                raise OSError("password=hunter2")
            return await super().load(organization, scopes)

    context = ContextLoader(Flaky({"acme": sample_company()}))
    org = await start({"assistant": [BOTH, "So."], "*": echo}, context=context)
    answer = await org.orchestrate("acme", "Well?")
    assert [(f.agent, f.kind) for f in answer.failures] == [("Finance Expert", "context_failed")]
    assert "hunter2" not in answer.model_dump_json()


async def test_a_specialist_reads_only_its_scopes_and_obeys_its_instructions(start):
    org = await start([call("org_query", scope="revenue_streams"), echo, "Nobody."])
    people = await built_in(org, "people")
    await org.agents.update("acme", people.id, {"customInstructions": "Mind the freeze."})
    answer = await org.consult("acme", "people", "Revenue?")
    assert "You cannot read 'revenue_streams'" in answer.message
    assert answer.context_used == ("resources", "roles", "functions")
    prompt = org.model.requests[0].messages[0].text
    assert f"{people.base_prompt}\n\nMind the freeze." in prompt
    assert "Priya Raman is overloaded" in prompt
    assert "## goals" not in prompt

    assert (await org.consult("other", "people", "Who?")).context_used == ()
    elsewhere = org.model.requests[-1].messages[0].text
    assert "Priya" not in elsewhere
    assert "freeze" not in elsewhere


async def test_a_custom_agent_gets_a_summary_and_consults_only_if_allowed(start):
    snoop = [call("org_query", scope="resources"), ask("people-expert")]
    scripts = {"people-expert-2": [snoop, "No."], "cfo": [ask("people-expert"), echo]}
    org = await start({**scripts, "people-expert": ["Priya."]})
    impostor = await add_agent(org, "People-Expert")
    cfo = await add_agent(org, "CFO", canCallBuiltInAgents=True)
    turn = await org.chat.send(*await new_conversation(org, impostor, cfo), "@People-Expert @CFO")
    refused, consulted = turn.messages[1:]
    assert [use.outcome for use in refused.tool_calls] == ["error", "error"]
    first = org.model.requests[0]
    assert [spec.name for spec in first.tools] == ["ask_user_question"]
    assert "overloaded_people" in first.messages[0].text
    assert "Priya" not in first.messages[0].text
    assert (consulted.message, consulted.agents_consulted) == ("Priya.", ("People Expert",))


async def test_each_agent_of_one_run_uses_its_own_endpoint_and_model(start):
    scripts = {"assistant": [ask("cfo"), echo], "people-expert": ["Priya."]}
    with ScriptedServer(scripts) as main, ScriptedServer([ask("people-expert"), echo]) as own:
        endpoints = {
            "default": Endpoint(main.base_url, model="large"),
            "own": Endpoint(own.base_url, model="unused"),
        }
        org = await start(runtime={"model": None, "endpoints": endpoints})
        reach = {"canBeOrchestrated": True, "canCallBuiltInAgents": True}
        await add_agent(org, "CFO", provider="own", modelId="sonnet", temperature=0.1, **reach)
        answer = await org.orchestrate("acme", "Well?")
    assert (answer.message, answer.agents_consulted) == ("Priya.", ("CFO", "People Expert"))
    assert {(r.agent, r.model) for r in own.model.requests} == {("cfo", "sonnet")}
    assert {r.model for r in main.model.requests} == {"large"}


async def test_memory_lasts_a_day_and_history_for_good(start, clock):
    org = await start(lambda request: "Yes.")
    for text, hours in (("one", 23), ("two", 2), ("three", 25), ("four", 0)):
        await org.orchestrate("acme", text, conversation_id="mine")
        await clock.advance(hours * HOUR)
    asked = [[text for role, text in heard(r) if role == "user"] for r in org.model.requests]
    assert asked == [["one"], ["one", "two"], ["two", "three"], ["four"]]
    assert (await org.chat.get("acme", "mine")).message_count == 8


async def test_a_refused_message_is_forgotten_but_one_that_met_an_outage_is_not(
    start,
):
    org = await start([fail(400), fail(500), "Yes."])
    for text in ("refused", "missed", "Try again"):
        await org.orchestrate("acme", text, conversation_id="mine")
    assert [text for _, text in heard(org.model.requests[-1])] == [
        "missed",
        "(No reply: this request failed.)",
        "Try again",
    ]


async def test_a_small_model_can_be_spared_the_query_tools(start):
    org = await start(["Priya."], query_tools=False, context_tokens=500)
    await org.consult("acme", "people", "Who?")
    [request] = org.model.requests
    assert request.tools == ()
    assert "Priya Raman is overloaded" in request.messages[0].text


async def test_a_model_that_only_writes_text_still_gets_each_finding_to_its_specialist(start):
    org = await start(lambda _: "Text.")
    for question, expected in {
        "Who is overloaded?": ("People Expert",),
        "Any single points of failure?": ("People Expert",),
        "What should we automate?": ("Process Expert",),
        "What is off track?": ("Strategy Expert",),
        "Can we afford to hire?": ("People Expert", "Finance Expert"),
        "Good morning.": (),
    }.items():
        assert (await org.orchestrate("acme", question)).agents_consulted == expected


async def test_every_kind_of_run_takes_a_worker_from_the_pool(start):
    async def busy(_):
        return str((await pool.summary()).busy)

    org = await start(busy, pool="desk")
    pool = await org.runtime.start_pool(2, name="desk", cooldown=0)
    room = await new_conversation(org, await add_agent(org, "Ann"))
    assert (await org.orchestrate("acme", "Hi")).message == "1"
    assert (await org.consult("acme", "people", "Hi")).message == "1"
    assert (await org.chat.send(*room, "Hi")).messages[1].message == "1"


async def test_a_message_never_approves_a_call(start):
    @tool(approval=True)
    async def pay() -> str:
        """Pay."""
        return "Paid."

    org = await start([call("pay")], runtime={"tools": [pay]}, tools=["pay"])
    answer = await org.orchestrate("acme", "Pay.", conversation_id="c")
    assert answer.message == "Assistant waits for approval to call pay."
    with pytest.raises(Conflict, match="waits"):
        await org.orchestrate("acme", "approve", conversation_id="c")
