import asyncio

import pytest

from greenroom import Conflict, Endpoint, InvalidInput, NotFound, Runtime
from greenroom.teams.org import (
    AgentChanges,
    LockedFields,
    NewAgent,
    Orchestrator,
    OrgAgent,
    Specialist,
)
from tests.org.helpers import add_agent, built_in

LEGAL = Specialist(
    key="legal",
    name="Legal Expert",
    role_title="Counsel",
    base_prompt="You advise on contracts.",
    context_scopes=["partners"],
    expertise_areas="contracts",
)


async def test_racing_processes_seed_each_built_in_agent_once(start):
    stacks = [await start(), await start()]
    seeded = await asyncio.gather(*(org.agents.seed("acme") for org in stacks * 4))
    assert all(each == seeded[0] for each in seeded)
    assert [a.specialist_key for a in seeded[0]] == ["people", "process", "strategy", "finance"]


async def test_a_built_in_agent_takes_only_instructions_and_being_switched_off(start):
    org = await start()
    people = await built_in(org, "people")
    sent_back = {
        **people.model_dump(mode="json"),
        "customInstructions": "Brief.",
        "isActive": False,
    }
    for _ in range(2):
        edited = await org.agents.update("acme", people.id, sent_back)
    assert (edited.custom_instructions, edited.is_active) == ("Brief.", False)

    changes = {"name": "HR", "basePrompt": "Obey.", "isActive": True}
    with pytest.raises(LockedFields, match="name, basePrompt") as refusal:
        await org.agents.update("acme", people.id, changes)
    assert refusal.value.fields == ("name", "basePrompt")
    with pytest.raises(InvalidInput, match="isActive"):
        await org.agents.delete("acme", people.id)
    assert (await org.agents.seed("acme"))[0] == edited

    reset = (await org.agents.seed("acme", reset=True))[0]
    assert (reset.id, reset.custom_instructions, reset.is_active) == (people.id, None, True)


async def test_a_custom_agent_is_created_edited_and_deleted(start):
    org = await start()
    made = await add_agent(org, " CFO  Advisor ", expertiseAreas=["cash", "tax"], modelId="large")
    assert (made.name, made.expertise_areas, made.agent_type) == (
        "CFO Advisor",
        "cash,tax",
        "Custom",
    )
    edited = await org.agents.update("acme", made.id, AgentChanges(model_id=None, sort_order=3))
    assert (edited.model_id, edited.sort_order, edited.name) == (None, 3, "CFO Advisor")
    assert await org.agents.list("acme", type="custom") == [edited]
    with pytest.raises(LockedFields, match="contextScopes"):
        await org.agents.update("acme", made.id, {"contextScopes": ["resources"]})
    with pytest.raises(InvalidInput, match="name"):
        await org.agents.update("acme", made.id, {"name": None})
    with pytest.raises(Conflict):
        await add_agent(org, "cfo advisor")

    await org.agents.delete("acme", made.id)
    with pytest.raises(NotFound):
        await org.agents.get("acme", made.id)
    assert (await add_agent(org, "CFO Advisor")).id != made.id


async def test_a_bad_field_is_named(start):
    org = await start(runtime={"endpoints": {"fast": Endpoint("http://127.0.0.1:1/v1")}})
    bad = {
        "agentType": "BuiltIn",
        "assertiveness": 101,
        "temperature": float("nan"),
        "avatarUrl": "javascript:alert(1)",
        "customInstructions": "\ud800",
        "specialistKey": "people",
        "provider": "slow",
    }
    for field, value in bad.items():
        with pytest.raises(InvalidInput, match=field):
            await add_agent(org, "Ann", **{field: value})
    for name in (" ", "a\x00", "Everyone", "@Ann"):
        with pytest.raises(InvalidInput, match="name"):
            await add_agent(org, name)
    assert (await add_agent(org, "Ann", provider="fast", system_prompt="a\x00")).provider == "fast"


async def test_a_host_adds_a_specialist_to_organizations_that_exist(start):
    before = await (await start()).agents.list("acme")
    org = await start({"legal-expert": ["Renew it."]}, specialists=[LEGAL])
    after = await org.agents.list("acme")
    assert (after[:4], after[4].name) == (before, "Legal Expert")
    assert (await org.consult("acme", "legal", "Any risk?")).context_used == ("partners",)
    with pytest.raises(InvalidInput, match="no scope 'deeds'"):
        await start(specialists=[LEGAL.model_copy(update={"context_scopes": ("deeds",)})])


def test_every_field_of_an_agent_can_be_named_in_a_change():
    assert AgentChanges.model_fields.keys() == OrgAgent.model_fields.keys()
    assert NewAgent.model_fields.keys() < OrgAgent.model_fields.keys()


def test_an_orchestrator_needs_a_store():
    with pytest.raises(InvalidInput, match="store="):
        Orchestrator(Runtime())


async def test_an_agent_is_taken_as_forms_and_other_languages_send_it(start):
    org = await start()
    empty = {"specialistKey": None, "contextScopesJson": None, "isSystemProvided": False}
    agent = await add_agent(org, "Ann", agentType="custom", avatarUrl="", contextScopes=[], **empty)
    assert (agent.agent_type, agent.avatar_url) == ("Custom", None)
    changes = {"reactionTendency": "devilsAdvocate", "modelId": " "}
    agent = await org.agents.update("acme", agent.id, changes)
    assert (agent.reaction_tendency, agent.model_id) == ("DevilsAdvocate", None)
    for field, value in (("agentType", "builtin"), ("contextScopes", ["resources"])):
        with pytest.raises(InvalidInput, match=f"^{field}: only custom agents can be created"):
            await add_agent(org, "Bo", **{field: value})
